#include "renames/renamers.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "renames/verdict.h"
#include "sandbox/privileges.h"

/* From Linux 6.6: caller and listener take turns on one CPU, which is several times quicker. */
#define SET_LISTENER_FLAGS SECCOMP_IOW(4, __u64)
#define WAKE_ON_SAME_CPU 1UL

static const int64_t LONG_CALL = 5 * SBX_MILLISECOND;
static const int64_t STALLED_SWAP = SBX_SECOND;

enum state {
    IDLE,
    BUSY,
    RELIEVED
};

struct sbx_renamer {
    pid_t pid; /* 0 for a free slot */
    _Atomic int state;
    struct seccomp_notif notice; /* the latest, so that init can answer for one that is killed */
};

struct sbx_roster {
    struct sbx_swap swap;
    _Atomic bool alarm_is_set;
    _Atomic bool landlocked; /* some process here has limits that we cannot see */
    __u64 watched;           /* the call that was under way at the last alarm */
    struct sbx_renamer renamers[256];
};

struct caller {
    int listener;
    __u64 id;
};

static int receive(int listener, struct seccomp_notif *notice)
{
    memset(notice, 0, sizeof *notice);
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, notice);
}

/* OUTCOME is as from sbx_help. Answering twice or late is harmless. */
static void answer(const struct sbx_renamers *renamers, const struct seccomp_notif *notice,
                   int outcome)
{
    if (sbx_call_enters_landlock(notice) && renamers->roster)
        renamers->roster->landlocked = true;
    else if (sbx_call_enters_landlock(notice))
        outcome = ENOMEM;
    struct seccomp_notif_resp response = { .id = notice->id };
    if (outcome == SBX_GO_ON)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else
        response.error = -outcome;
    (void)ioctl(renamers->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static bool is_waiting(const void *argument)
{
    const struct caller *caller = argument;
    return ioctl(caller->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &caller->id) == 0;
}

static void set_alarm(int alarm, int64_t delay)
{
    (void)timerfd_settime(alarm, 0, &(struct itimerspec){ .it_value = sbx_timespec(delay) }, NULL);
}

static bool change_state(struct sbx_renamer *renamer, int from, int to)
{
    return atomic_compare_exchange_strong(&renamer->state, &from, to);
}

/* Init's other descriptors are locks, channels and pipes, which must close when init closes them.
 */
static void close_the_rest(const struct sbx_renamers *renamers)
{
    int kept[SBX_COUNT(renamers->cgroups->files) + 2] = { renamers->listener, renamers->alarm };
    int count = renamers->cgroups->count + 2;
    memcpy(kept + 2, renamers->cgroups->files, sizeof renamers->cgroups->files);
    for (unsigned first = 0, next = 0; next != ~0U; first = next + 1) {
        next = ~0U;
        for (int i = 0; i < count; i++)
            next =
                (unsigned)kept[i] >= first && (unsigned)kept[i] < next ? (unsigned)kept[i] : next;
        if (next > first)
            (void)syscall(SYS_close_range, first, next - 1, 0);
    }
}

/* Like fork. The child is out of reach of the terminal's signals, and holds the spare powers. */
static pid_t start(const struct sbx_renamers *renamers)
{
    struct rlimit files;
    pid_t pid = sbx_fork(SIGCHLD);
    if (pid != 0)
        return pid;
    close_the_rest(renamers);
    (void)setpgid(0, 0);
    (void)prctl(PR_SET_NAME, "renamer");
    (void)getrlimit(RLIMIT_NOFILE, &files);
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    (void)sbx_privileges_wield(UINT64_MAX);
    return 0;
}

/* Copies count against the sandbox's limits, as they would if the command had made them. */
static int help(const struct sbx_renamers *renamers, struct sbx_call *call, __u64 id)
{
    struct sbx_error err;
    struct caller caller = { renamers->listener, id };
    struct sbx_errand errand = { &renamers->roster->swap, call->vantage->proc, is_waiting,
                                 &caller };
    return sbx_cgroups_join(renamers->cgroups, &err) < 0
               ? SBX_GO_ON
               : sbx_help(call, &errand, renamers->roster->landlocked);
}

static _Noreturn void do_duty(const struct sbx_renamers *renamers, struct sbx_renamer *self)
{
    struct sbx_vantage vantage = { 0 };
    struct sbx_call call;
    struct sbx_mount_memory memory = { .built = renamers->built };
    bool helping = renamers->helping && sbx_vantage_open(&vantage) == 0;
    for (bool stays = true; stays;) {
        while (receive(renamers->listener, &self->notice) < 0)
            if (errno != EINTR && errno != ENOENT)
                _exit(1);
        int outcome = SBX_GO_ON;
        self->state = BUSY;
        if (!atomic_exchange(&renamers->roster->alarm_is_set, true))
            set_alarm(renamers->alarm, LONG_CALL);
        sbx_call_decode(&call, &vantage, &self->notice);
        if (helping && !sbx_call_enters_landlock(&self->notice) && sbx_needs_help(&call, &memory)) {
            if (atomic_exchange(&self->state, RELIEVED) == BUSY)
                set_alarm(renamers->alarm, 1);
            outcome = help(renamers, &call, self->notice.id);
        }
        stays = change_state(self, BUSY, IDLE);
        answer(renamers, &self->notice, outcome);
    }
    _exit(0);
}

static struct sbx_renamer *find_renamer(const struct sbx_renamers *renamers, pid_t pid)
{
    for (size_t i = 0; renamers->roster && i < SBX_COUNT(renamers->roster->renamers); i++)
        if (renamers->roster->renamers[i].pid == pid)
            return &renamers->roster->renamers[i];
    return NULL;
}

static void open_roster(struct sbx_renamers *renamers)
{
    renamers->alarm = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    void *memory = renamers->alarm < 0
                       ? MAP_FAILED
                       : mmap(NULL, sizeof *renamers->roster, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        sbx_close(&renamers->alarm);
    else
        renamers->roster = memory;
    (void)ioctl(renamers->listener, SET_LISTENER_FLAGS, WAKE_ON_SAME_CPU);
}

static void hire(struct sbx_renamers *renamers)
{
    if (!renamers->roster)
        open_roster(renamers);
    struct sbx_renamer *renamer = find_renamer(renamers, 0);
    if (renamer) {
        renamer->state = IDLE;
        renamers->roster->alarm_is_set = false;
    }
    pid_t pid = renamer ? start(renamers) : -1;
    if (pid == 0)
        do_duty(renamers, renamer);
    struct seccomp_notif notice;
    if (pid > 0) {
        renamer->pid = pid;
        renamers->on_duty = renamer;
    } else if (receive(renamers->listener, &notice) == 0) {
        answer(renamers, &notice, SBX_GO_ON);
    }
}

void sbx_renamers_prepare(struct sbx_renamers *renamers, const struct sbx_plan *plan,
                          const struct sbx_cgroups *cgroups)
{
    renamers->helping = plan->guards & SBX_CARRY_RENAMES;
    renamers->cgroups = cgroups;
    renamers->built = sbx_now(CLOCK_REALTIME);
    for (const struct sbx_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        /* A layer on disk is named, or else bound in the scratch area. */
        if ((step->upper && step->upper[0] == '/') ||
            (step->op == SBX_BIND && step->target[0] != '/'))
            renamers->built = 0;
}

struct pollfd sbx_renamers_source(const struct sbx_renamers *renamers)
{
    return (struct pollfd){ renamers->on_duty ? renamers->alarm : renamers->listener, POLLIN, 0 };
}

void sbx_renamers_serve(struct sbx_renamers *renamers)
{
    uint64_t count;
    if (!renamers->on_duty) {
        hire(renamers);
        return;
    }
    (void)!read(renamers->alarm, &count, sizeof count);
    struct sbx_roster *roster = renamers->roster;
    struct sbx_renamer *renamer = renamers->on_duty;
    roster->alarm_is_set = false;
    if (renamer->state == BUSY && renamer->notice.id != roster->watched) {
        roster->watched = renamer->notice.id;
        set_alarm(renamers->alarm, LONG_CALL);
    } else if (change_state(renamer, BUSY, RELIEVED) || renamer->state == RELIEVED) {
        renamers->on_duty = NULL;
    }
}

/* A new process takes over the swap, and then the call, of a renamer that was killed. */
static bool mend(struct sbx_renamers *renamers, struct sbx_renamer *renamer)
{
    struct sbx_swap *swap = &renamers->roster->swap;
    pid_t dead = renamer->pid;
    pid_t pid = start(renamers);
    if (pid == 0) {
        sbx_swap_mend(swap);
        _exit(0);
    }
    (void)atomic_compare_exchange_strong(&swap->owner, &dead, pid < 0 ? 0 : pid);
    renamer->pid = pid;
    return pid > 0;
}

void sbx_renamers_notice(struct sbx_renamers *renamers, pid_t pid, int status)
{
    struct sbx_renamer *renamer = find_renamer(renamers, pid);
    if (renamer && WIFSTOPPED(status))
        (void)kill(pid, SIGCONT);
    if (!renamer || WIFSTOPPED(status) || WIFCONTINUED(status))
        return;
    if (renamers->on_duty == renamer)
        renamers->on_duty = NULL;
    if (renamers->roster->swap.owner == pid && mend(renamers, renamer))
        return;
    answer(renamers, &renamer->notice, SBX_GO_ON);
    renamer->pid = 0;
}

void sbx_renamers_finish(struct sbx_renamers *renamers)
{
    if (!renamers->roster)
        return;
    struct sbx_swap *swap = &renamers->roster->swap;
    swap->closed = true;
    unsigned moved = swap->moved;
    int64_t deadline = sbx_now(CLOCK_MONOTONIC) + STALLED_SWAP;
    for (pid_t owner; (owner = swap->owner) != 0;) {
        int status;
        int64_t now = sbx_now(CLOCK_MONOTONIC);
        if (moved != swap->moved)
            deadline = now + STALLED_SWAP;
        moved = swap->moved;
        if (now > deadline)
            return;
        if (waitpid(owner, &status, WNOHANG | WUNTRACED) == owner)
            sbx_renamers_notice(renamers, owner, status);
        /* A FUSE daemon in the sandbox renames too, and the swap may be waiting for it. */
        struct pollfd source = sbx_renamers_source(renamers);
        if (poll(&source, 1, 1) > 0)
            sbx_renamers_serve(renamers);
    }
}
