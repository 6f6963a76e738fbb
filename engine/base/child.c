#include "base/child.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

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

pid_t sbx_clone(int (*function)(void *), void *argument, int flags, char *stack_top)
{
    sigset_t before;
    block_signals(&before);
    pid_t pid = clone(function, stack_top, CLONE_VM | flags, argument);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

pid_t sbx_vfork(int (*function)(void *), void *argument, int flags)
{
    _Alignas(16) char stack[64 * 1024];
    pid_t pid = sbx_clone(function, argument, CLONE_VFORK | flags, stack + sizeof stack);
#ifdef __SANITIZE_ADDRESS__
    ASAN_UNPOISON_MEMORY_REGION(stack, sizeof stack); /* an exec has left the child's frames */
#endif
    return pid;
}

/* A new process tends to queue behind its parent. */
void sbx_send_to_other_cpu(pid_t pid)
{
    cpu_set_t allowed;
    int current = sched_getcpu();
    if (current < 0 || sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(current, &others);
    if (sched_setaffinity(pid, sizeof others, &others) == 0)
        (void)sched_setaffinity(pid, sizeof allowed, &allowed);
}

int sbx_reap(pid_t pid)
{
    int status = 0;
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) < 0 ? -1 : status;
}
