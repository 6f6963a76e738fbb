#include "base/child.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void block_signals(sigset_t *before)
{
    sigset_t all;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, before);
}

pid_t sbx_fork(unsigned long flags)
{
    sigset_t before;
    block_signals(&before);
    pid_t pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
    if (pid != 0)
        (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

pid_t sbx_vfork(int (*function)(void *), void *argument, int flags)
{
    _Alignas(16) char stack[64 * 1024];
    sigset_t before;
    block_signals(&before);
    pid_t pid = clone(function, stack + sizeof stack, CLONE_VM | CLONE_VFORK | flags, argument);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

int sbx_reap(pid_t pid)
{
    int status = 0;
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) < 0 ? -1 : status;
}
