#include "sandbox/init.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "renames/renamers.h"
#include "sandbox/command.h"
#include "sandbox/door.h"
#include "sandbox/overlay.h"
#include "sandbox/privileges.h"
#include "sandbox/view.h"
#include "sandbox/wire.h"

enum {
    MAX_COMMANDS = 1024,
    MAX_GUESTS = 256,
    OWN_SOURCES = 5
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
    struct sbx_view *view;
    struct sbx_door door;
    struct sbx_renamers renamers;
    int guests[MAX_GUESTS], guest_count;
    bool expects_renames; /* the filter that hears them was loaded before the plan came */
    bool door_jammed;     /* we are out of descriptors */
};

static void kill_all(struct sbx_view *view)
{
    (void)kill(-1, SIGKILL);
    sbx_view_end(view);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
}

/* EVENT is sent when nothing can write any more, but without waiting for the mounts to go. */
static _Noreturn void finish(struct init *init, const struct sbx_event *event)
{
    sbx_renamers_finish(&init->renamers);
    kill_all(init->view);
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

/* Sends TERM, and KILL if it has to a second time. Returns whether DEADLINE has passed. */
static bool enforce(int64_t *deadline, bool again, pid_t target)
{
    int64_t now = *deadline ? sbx_now(CLOCK_MONOTONIC) : 0;
    if (!*deadline || now < *deadline)
        return false;
    *deadline = again ? 0 : now + GRACE;
    (void)kill(target, again ? SIGKILL : SIGTERM);
    (void)kill(target, SIGCONT);
    return true;
}

/* Returns the next one, or 0. */
static int64_t check_deadlines(struct init *init)
{
    if (enforce(&init->deadline, init->reached, -1) && !init->reached)
        init->reached = SBX_LIMIT_TIME;
    int64_t next = init->deadline;
    for (struct sbx_process *it = init->processes; it < init->processes + init->slots; it++) {
        if (!it->pid)
            continue;
        it->late |= enforce(&it->deadline, it->late, -it->pid);
        next = it->deadline && (!next || it->deadline < next) ? it->deadline : next;
    }
    return next;
}

/* A command does not outlast the guest that asked for it. */
static void dismiss(struct init *init, int channel)
{
    for (struct sbx_process *it = init->processes; it < init->processes + init->slots; it++) {
        if (it->pid && it->channel == channel) {
            (void)kill(-it->pid, it->group == SBX_GROUP_TERMINAL ? SIGHUP : SIGKILL);
            it->channel = -1;
        }
    }
    for (int i = 0; i < init->guest_count; i++) {
        if (init->guests[i] == channel) {
            (void)close(channel);
            init->guests[i] = init->guests[--init->guest_count];
            init->door_jammed = false;
        }
    }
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
        event.limit = (int32_t)(process->late ? SBX_LIMIT_TIME : init->reached);
        if (process->late)
            (void)kill(-process->pid, SIGKILL);
        sbx_command_finish(process);
        if (process->last)
            finish(init, &event);
    }
    /* A guest hears only of the end, so one that does not read can never hold us up. */
    if (process->channel == init->launcher) {
        sbx_wire_report(init->launcher, &event);
    } else if (process->channel >= 0 && event.kind == SBX_EVENT_EXITED) {
        sbx_wire_report(process->channel, &event);
        dismiss(init, process->channel);
    }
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
        else
            sbx_renamers_notice(&init->renamers, pid, status);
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

static void deliver(struct init *init, int channel, const struct sbx_signal *request)
{
    take_signals(init);
    for (struct sbx_process *it = init->processes; it < init->processes + init->slots; it++) {
        if (!it->pid || it->channel != channel || it->id != request->id || request->number <= 0 ||
            request->number >= NSIG)
            continue;
        if (request->delivery == SBX_RELAY) {
            relay(init, it->pid, (int)request->number);
        } else if (request->delivery == SBX_TO_FOREGROUND) {
            (void)tcsetpgrp(it->terminal, getpgid(it->pid));
            (void)kill(-it->pid, (int)request->number);
        } else {
            (void)kill(request->delivery == SBX_TO_JOB ? -it->pid : it->pid, (int)request->number);
        }
    }
}

static void spawn(struct init *init, int channel, const struct sbx_command *command, const int *fds)
{
    struct sbx_event event = { .kind = SBX_EVENT_UNSTARTED, .id = (int)command->id, .code = 125 };
    struct sbx_process *process = find_process(init, 0);
    bool last = command->last && channel == init->launcher;
    if (!process && init->slots < MAX_COMMANDS)
        process = &init->processes[init->slots++];
    if (init->reached) {
        event.limit = init->reached;
        (void)sbx_fail(&event.error, ECANCELED, "run a command after a limit was reached");
    } else if (!process) {
        (void)sbx_fail(&event.error, EAGAIN, "run more than %d commands at once", MAX_COMMANDS);
    } else if (sbx_command_start(process, command, fds, &init->limits, &event) == 0) {
        process->channel = channel;
        process->last = last;
        process->deadline = command->timeout > 0 ? sbx_now(CLOCK_MONOTONIC) + command->timeout : 0;
        if (command->group == SBX_GROUP_TERMINAL) {
            event.kind = SBX_EVENT_TERMINAL;
            sbx_wire_report_with(channel, &event, process->terminal);
            sbx_close(&process->terminal);
        }
        return;
    }
    if (last)
        finish(init, &event);
    sbx_wire_report(channel, &event);
}

static void admit(struct init *init)
{
    int guest = accept4(init->door.listener, NULL, NULL, SOCK_CLOEXEC);
    init->door_jammed = guest < 0 && errno == EMFILE;
    if (guest >= 0 && init->guest_count < MAX_GUESTS) {
        init->guests[init->guest_count++] = guest;
    } else if (guest >= 0) {
        struct sbx_event refusal = { .kind = SBX_EVENT_UNSTARTED, .code = 125 };
        (void)sbx_fail(&refusal.error, EAGAIN, "run more than %d commands at once", MAX_GUESTS);
        sbx_wire_report(guest, &refusal);
        (void)close(guest);
    }
}

static void lend_namespaces(const struct init *init, int socket)
{
    sbx_autoclose int user = openat(init->namespaces, "user", O_RDONLY | O_CLOEXEC);
    sbx_autoclose int mounts = openat(init->namespaces, "mnt", O_RDONLY | O_CLOEXEC);
    sbx_autoclose int network = openat(init->namespaces, "net", O_RDONLY | O_CLOEXEC);
    struct sbx_wire answer = { .fds = { user, mounts, network }, .fd_count = 3 };
    (void)sbx_wire_send(socket, SBX_REQUEST_NAMESPACES, &answer);
}

static void serve_request(struct init *init, int channel)
{
    sbx_autorelease struct sbx_wire wire = { 0 };
    struct sbx_command command = { 0 };
    struct sbx_signal request = { 0 };
    int kind = sbx_wire_receive(channel, &wire);
    bool is_guest = channel != init->launcher;
    if (kind == SBX_REQUEST_SPAWN)
        sbx_wire_command(&wire, &command);
    else if (kind == SBX_REQUEST_SIGNAL)
        sbx_wire_signal(&wire, &request);

    if (kind == SBX_REQUEST_SPAWN && !wire.broken) {
        spawn(init, channel, &command, wire.fds);
    } else if (kind == SBX_REQUEST_SIGNAL && !wire.broken) {
        deliver(init, channel, &request);
    } else if (kind == SBX_REQUEST_NAMESPACES && wire.fd_count == 1 && !is_guest) {
        lend_namespaces(init, wire.fds[0]);
    } else if (kind == SBX_REQUEST_DRAIN && wire.fd_count == 1) {
        sbx_command_drain(wire.fds[0]);
    } else if (is_guest) {
        dismiss(init, channel);
    } else {
        struct sbx_event failure = { .kind = SBX_EVENT_FAILED, .id = -1 };
        (void)sbx_fail(&failure.error, EPROTO, "read the launcher's request");
        finish(init, wire.broken ? &failure : NULL);
    }
}

/* Serves one guest in each round, and that first, since any work may dismiss another. */
static void serve(struct init *init)
{
    struct pollfd sources[OWN_SOURCES + MAX_GUESTS] = {
        { init->signals, POLLIN, 0 },
        { init->launcher, POLLIN, 0 },
        { init->door_jammed ? -1 : init->door.listener, POLLIN, 0 },
        { init->limits.cgroups.out_of_memory, POLLIN, 0 },
        sbx_renamers_source(&init->renamers),
    };
    int count = OWN_SOURCES + init->guest_count;
    for (int i = OWN_SOURCES; i < count; i++)
        sources[i] = (struct pollfd){ init->guests[i - OWN_SOURCES], POLLIN, 0 };
    int64_t deadline = check_deadlines(init);
    int64_t left = deadline ? deadline - sbx_now(CLOCK_MONOTONIC) : 0;
    struct timespec pause = sbx_timespec(left > 0 ? left : 0);
    (void)ppoll(sources, (nfds_t)count, deadline ? &pause : NULL, NULL);
    check_memory(init);
    if (sources[4].revents)
        sbx_renamers_serve(&init->renamers);
    int guest = OWN_SOURCES;
    while (guest < count && !sources[guest].revents)
        guest++;
    if (guest < count)
        serve_request(init, sources[guest].fd);
    if (sources[0].revents)
        take_signals(init);
    if (sources[1].revents)
        serve_request(init, init->launcher);
    if (sources[2].revents)
        admit(init);
}

/*
 * A filter takes 0.1 ms to load, which costs nothing while the launcher plans. But FUSE may write
 * the layer where memory cannot hold one, and its server must not wait for init, which waits for
 * it.
 */
static int filter_early(struct init *init, const struct sbx_namespaces *namespaces,
                        struct sbx_error *err)
{
    init->expects_renames = (namespaces->flags & CLONE_NEWUSER) && sbx_overlay_fits(NULL);
    return sbx_privileges_filter(init->expects_renames ? &init->renamers.listener : NULL, err);
}

static int carry_renames(struct init *init, const struct sbx_plan *plan, struct sbx_error *err)
{
    struct sbx_renamers *renamers = &init->renamers;
    sbx_renamers_prepare(renamers, plan, &init->limits.cgroups);
    bool is_late = renamers->helping && !init->expects_renames;
    return is_late ? sbx_privileges_filter(&renamers->listener, err) : 0;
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
    if (init->expects_renames)
        plan.guards |= SBX_NO_UUIDS; /* both came with Linux 6.6 */
    if (sbx_cgroups_open(&init->limits.cgroups, &plan, err) < 0 ||
        sbx_view_build(view, &plan, err) < 0 || carry_renames(init, &plan, err) < 0 ||
        sbx_privileges_drop(&plan, err) < 0)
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

static int make_door(struct init *init, const struct sbx_view *view, struct sbx_error *err)
{
    if (sbx_door_make(&init->door, view->scratch) < 0)
        return sbx_fail(err, errno, "make the socket for more commands");
    return 0;
}

_Noreturn void sbx_init_main(int launcher, const struct sbx_namespaces *namespaces)
{
    struct sbx_process processes[MAX_COMMANDS];
    struct init init = { .launcher = launcher, .processes = processes, .renamers.listener = -1 };
    struct sbx_view view = { .launcher = launcher, .failed_step = -1 };
    struct sbx_event event = { .kind = SBX_EVENT_FAILED };
    struct sbx_error *err = &event.error;
    init.view = &view;

    sbx_close_others(launcher);
    init.namespaces = open("/proc/self/ns", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (sbx_namespaces_enter(namespaces, err) < 0 || sbx_conceal_launcher(err) < 0 ||
        sbx_view_prepare(&view, err) < 0 || filter_early(&init, namespaces, err) < 0 ||
        make_door(&init, &view, err) < 0 || watch_signals(&init, err) < 0 ||
        build(&init, &view, err) < 0) {
        event.id = view.failed_step;
        finish(&init, &event);
    }
    event.kind = SBX_EVENT_READY;
    sbx_wire_report_with(launcher, &event, init.door.handle);
    sbx_close(&init.door.handle);
    for (;;)
        serve(&init);
}
