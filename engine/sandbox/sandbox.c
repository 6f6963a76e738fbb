#include "sandbox/sandbox.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"
#include "sandbox/init.h"
#include "sandbox/wire.h"

enum {
    VISIT_STACK = 1 << 20
};

int sbx_sandbox_start(struct sbx_sandbox *sandbox, int namespaces, struct sbx_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return sbx_fail(err, errno, "make a socket pair");
    sbx_autoclose int ours = ends[0];
    sbx_autoclose int theirs = ends[1];
    struct sbx_namespaces wanted = { namespaces & ~SBX_AS_ROOT, geteuid(), getegid(),
                                     namespaces & SBX_AS_ROOT };

    /* Init makes the other namespaces itself, while the launcher goes on planning. */
    pid_t init = sbx_fork(CLONE_NEWPID | CLONE_NEWNS | (namespaces & CLONE_NEWUSER));
    if (init < 0)
        return sbx_fail(err, errno, "make a %s namespace",
                        namespaces & CLONE_NEWUSER ? "user" : "PID");
    if (init == 0)
        sbx_init_main(theirs, &wanted);
    sbx_send_to_other_cpu(init);
    sandbox->init = init;
    sandbox->namespaces = namespaces;
    sandbox->carried = -1;
    sandbox->socket = sbx_take_fd(&ours);
    return 0;
}

struct visit {
    int namespaces;
    const int *fds;
    int (*function)(void *, struct sbx_error *);
    void *argument;
    struct sbx_error *err;
    int result;
};

static int pay_visit(void *argument)
{
    struct visit *visit = argument;
    if (((visit->namespaces & CLONE_NEWUSER) && setns(visit->fds[0], CLONE_NEWUSER) < 0) ||
        setns(visit->fds[1], CLONE_NEWNS) < 0 ||
        ((visit->namespaces & CLONE_NEWNET) && setns(visit->fds[2], CLONE_NEWNET) < 0))
        visit->result = sbx_fail(visit->err, errno, "enter the sandbox");
    else
        visit->result = visit->function(visit->argument, visit->err);
    return 0;
}

int sbx_sandbox_visit(struct sbx_sandbox *sandbox, int (*function)(void *, struct sbx_error *),
                      void *argument, struct sbx_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return sbx_fail(err, errno, "make a socket pair");
    sbx_autoclose int ours = ends[0];
    struct sbx_wire question = { .fds = { ends[1] }, .fd_count = 1 };
    int asked = sbx_wire_send(sandbox->socket, SBX_REQUEST_NAMESPACES, &question);
    sbx_close(&ends[1]);
    if (asked < 0)
        return sbx_fail(err, errno == EPIPE || errno == ECONNRESET ? ESRCH : errno,
                        "enter the sandbox");

    sbx_autorelease struct sbx_wire answer = { 0 };
    struct visit visit = { sandbox->namespaces, answer.fds, function, argument, err, 0 };
    visit.result = sbx_fail(err, ESRCH, "enter the sandbox");
    if (sbx_wire_receive(ours, &answer) != SBX_REQUEST_NAMESPACES || answer.fd_count != 3)
        return visit.result;
    char *stack = mmap(NULL, VISIT_STACK, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return sbx_fail(err, errno, "enter the sandbox");
    pid_t pid = sbx_clone(pay_visit, &visit, CLONE_VFORK | CLONE_FILES, stack + VISIT_STACK);
    if (pid < 0)
        visit.result = sbx_fail(err, errno, "enter the sandbox");
    else
        (void)sbx_reap(pid);
    (void)munmap(stack, VISIT_STACK);
    return visit.result;
}

void sbx_sandbox_close(struct sbx_sandbox *sandbox, bool reap)
{
    if (sandbox->socket < 0)
        return;
    sbx_close(&sandbox->carried); /* the last to let go of the door would free the scratch area */
    /* Init takes the end of its input as the order to end, and closes its side when it has. */
    struct sbx_event event;
    (void)shutdown(sandbox->socket, SHUT_WR);
    while (sbx_read_all(sandbox->socket, &event, sizeof event) > 0)
        continue;
    sbx_close(&sandbox->socket);
    if (reap)
        (void)sbx_reap(sandbox->init);
}
