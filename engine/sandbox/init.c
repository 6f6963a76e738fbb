#include "sandbox/init.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/command.h"
#include "sandbox/privileges.h"
#include "sandbox/view.h"
#include "sandbox/wire.h"

enum {
    MAX_COMMANDS = 1024
};

static const int64_t GRACE = 2 * SBX_SECOND;              /* between TERM and KILL */
static const int64_t SAME_SIGNAL = 500 * SBX_MILLISECOND; /* from our copy to the relayed one */

struct init {
    int launcher, signals;
    int namespaces; /* /proc/self/ns */
    struct sbx_limits limits;
    int64_t deadline; /* or 0 */
    enum sbx_limit reached;
    int64_t received[NSIG]; /* when each signal last came to init itself */
    int slots;              /* how many of `processes` were ever used */
    struct sbx_process *processes;
};

static void kill_all(void)
{
    (void)kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
}

/* EVENT is sent when nothing can write any more, but without waiting for the mounts to go. */
static _Noreturn void finish(const struct init *init, const struct sbx_event *event)
{
    kill_all();
    sbx_close_others(init->launcher);
    if (event)
        sbx_wire_report(init->launcher, event);
    (void)close(init->launcher);
    _exit(0);
}

static struct sbx_process *find_process(struct init *init, pid_t pid)
{
    for (int i = 0; i < init->slots; i++)
        if (init->processes[i].pid == pid)
            return &init->processes[i];
    return NULL;
}

static void check_memory(struct init *init)
{
    uint64_t count;
    int alarm = init->limits.cgroups.out_of_memory;
    if (alarm >= 0 && read(alarm, &count, sizeof count) > 0) {
        init->reached = SBX_LIMIT_MEMORY;
        (void)kill(-1, SIGKILL);
    }
}

static void check_deadline(struct init *init)
{
    int64_t now = sbx_now(CLOCK_MONOTONIC);
    if (!init->deadline || now < init->deadline)
        return;
    if (init->reached) {
        (void)kill(-1, SIGKILL);
        init->deadline = 0;
        return;
    }
    init->reached = SBX_LIMIT_TIME;
    init->deadline = now + GRACE;
    (void)kill(-1, SIGTERM);
    (void)kill(-1, SIGCONT);
}

static void report_status(struct init *init, struct sbx_process *process, int status)
{
    struct sbx_event event = { .kind = SBX_EVENT_CONTINUED, .id = process->id };
    if (WIFSTOPPED(status)) {
        event.kind = SBX_EVENT_STOPPED;
        event.signal = WSTOPSIG(status);
    } else if (!WIFCONTINUED(status)) {
        check_memory(init);
        event.kind = SBX_EVENT_EXITED;
        event.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        event.code = event.signal ? 128 + event.signal : WEXITSTATUS(status);
        event.limit = init->reached;
        sbx_command_finish(process);
        if (process->last)
            finish(init, &event);
    }
    sbx_wire_report(init->launcher, &event);
}

static void take_signals(struct init *init)
{
    struct signalfd_siginfo info;
    while (read(init->signals, &info, sizeof info) == sizeof info)
        init->received[info.ssi_signo] = sbx_now(CLOCK_MONOTONIC);
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL | WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        struct sbx_process *process = find_process(init, pid);
        if (process)
            report_status(init, process, status);
    }
}

/*
 * Init is in the launcher's process group. So if it got the same signal, that was sent to the
 * whole job: a command in that group has it already, and one with its own job gets it as a job.
 */
static void relay(struct init *init, pid_t pid, int number)
{
    int64_t received = init->received[number];
    bool to_job = received && sbx_now(CLOCK_MONOTONIC) - received < SAME_SIGNAL;
    pid_t group = getpgid(pid);
    init->received[number] = 0;
    if (!to_job || group != getpgid(0))
        (void)kill(to_job && group == pid ? -pid : pid, number);
}

static void deliver(struct init *init, const struct sbx_signal *request)
{
    take_signals(init);
    for (struct sbx_process *it = init->processes; it < init->processes + init->slots; it++) {
        if (!it->pid || it->id != request->id || request->number <= 0 || request->number >= NSIG)
            continue;
        if (request->delivery == SBX_RELAY) {
            relay(init, it->pid, (int)request->number);
        } else if (request->delivery == SBX_TO_FOREGROUND) {
            (void)tcsetpgrp(it->terminal, getpgid(it->pid));
            (void)kill(-it->pid, (int)request->number);
        } else {
            (void)kill(it->pid, (int)request->number);
        }
    }
}

static void spawn(struct init *init, const struct sbx_command *command, const int *fds)
{
    struct sbx_event failure = { .kind = SBX_EVENT_UNSTARTED, .id = (int)command->id, .code = 125 };
    struct sbx_process *process = find_process(init, 0);
    if (!process && init->slots < MAX_COMMANDS)
        process = &init->processes[init->slots++];
    if (!process)
        (void)sbx_fail(&failure.error, EAGAIN, "run more than %d commands at once", MAX_COMMANDS);
    else if (sbx_command_start(process, command, fds, &init->limits, &failure) == 0)
        return;
    if (command->last)
        finish(init, &failure);
    sbx_wire_report(init->launcher, &failure);
}

static void lend_namespaces(const struct init *init, int socket)
{
    sbx_autoclose int user = openat(init->namespaces, "user", O_RDONLY | O_CLOEXEC);
    sbx_autoclose int mounts = openat(init->namespaces, "mnt", O_RDONLY | O_CLOEXEC);
    sbx_autoclose int network = openat(init->namespaces, "net", O_RDONLY | O_CLOEXEC);
    struct sbx_wire answer = { .fds = { user, mounts, network }, .fd_count = 3 };
    (void)sbx_wire_send(socket, SBX_REQUEST_NAMESPACES, &answer);
}

static void serve_request(struct init *init)
{
    sbx_autorelease struct sbx_wire wire = { 0 };
    struct sbx_command command = { 0 };
    struct sbx_signal request = { 0 };
    int kind = sbx_wire_receive(init->launcher, &wire);
    if (kind == SBX_REQUEST_NAMESPACES && wire.fd_count == 1) {
        lend_namespaces(init, wire.fds[0]);
        return;
    }
    if (kind == SBX_REQUEST_SPAWN)
        sbx_wire_command(&wire, &command);
    else if (kind == SBX_REQUEST_SIGNAL)
        sbx_wire_signal(&wire, &request);
    else
        finish(init, NULL);

    if (wire.broken) {
        struct sbx_event failure = { .kind = SBX_EVENT_FAILED, .id = -1 };
        (void)sbx_fail(&failure.error, EPROTO, "read the launcher's request");
        finish(init, &failure);
    }
    if (kind == SBX_REQUEST_SPAWN)
        spawn(init, &command, wire.fds);
    else
        deliver(init, &request);
}

static int build(struct init *init, struct sbx_view *view, struct sbx_error *err)
{
    sbx_autorelease struct sbx_wire wire = { 0 };
    struct sbx_plan plan = { 0 };
    if (sbx_wire_receive(init->launcher, &wire) != SBX_REQUEST_BUILD)
        return sbx_fail(err, EPROTO, "start a command before the sandbox is built");
    sbx_wire_plan(&wire, &plan);
    if (wire.broken)
        return sbx_fail(err, EPROTO, "read the plan");
    wire.fd_count = 0; /* these stay open to the end */
    if (sbx_cgroups_open(&init->limits.cgroups, &plan, err) < 0 ||
        sbx_view_build(view, &plan, err) < 0 || sbx_privileges_drop(&plan, err) < 0)
        return -err->code;
    init->limits.max_processes = plan.max_processes;
    init->deadline = plan.timeout < 0 ? 0 : sbx_now(CLOCK_MONOTONIC) + plan.timeout;
    return 0;
}

static int watch_signals(struct init *init, struct sbx_error *err)
{
    sigset_t all;
    (void)sigfillset(&all);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    init->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    return init->signals < 0 ? sbx_fail(err, errno, "watch for signals") : 0;
}

_Noreturn void sbx_init_main(int launcher, const struct sbx_namespaces *namespaces)
{
    struct sbx_process processes[MAX_COMMANDS];
    struct init init = { .launcher = launcher, .processes = processes };
    struct sbx_view view = { .launcher = launcher, .failed_step = -1 };
    struct sbx_event event = { .kind = SBX_EVENT_FAILED };
    struct sbx_error *err = &event.error;

    sbx_close_others(launcher);
    init.namespaces = open("/proc/self/ns", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (sbx_namespaces_enter(namespaces, err) < 0 || sbx_conceal_launcher(err) < 0 ||
        sbx_view_prepare(&view, err) < 0 || sbx_privileges_filter(err) < 0 ||
        watch_signals(&init, err) < 0 || build(&init, &view, err) < 0) {
        event.id = view.failed_step;
        finish(&init, &event);
    }
    event.kind = SBX_EVENT_READY;
    sbx_wire_report(launcher, &event);

    for (;;) {
        struct pollfd sources[] = { { launcher, POLLIN, 0 },
                                    { init.signals, POLLIN, 0 },
                                    { init.limits.cgroups.out_of_memory, POLLIN, 0 } };
        int64_t left = init.deadline - sbx_now(CLOCK_MONOTONIC);
        struct timespec pause = sbx_timespec(left > 0 ? left : 0);
        (void)ppoll(sources, SBX_COUNT(sources), init.deadline ? &pause : NULL, NULL);
        check_memory(&init);
        check_deadline(&init);
        if (sources[1].revents)
            take_signals(&init);
        if (sources[0].revents)
            serve_request(&init);
    }
}
