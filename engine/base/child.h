/*
 * Child processes that the host program never notices: they send no SIGCHLD, its wait() does not
 * see them, and none of its signal handlers runs in them.
 */
#ifndef SBX_CHILD_H
#define SBX_CHILD_H

#include <sys/types.h>

/* Like fork, with more clone FLAGS. The child starts with every signal blocked, and must
 * not touch Lua's memory. */
pid_t sbx_fork(unsigned long flags);

/*
 * Runs FUNCTION in a child that borrows our memory, with every signal blocked, and returns its pid
 * once it has exited or called exec. FLAGS are more clone flags and the signal to send at exit.
 */
pid_t sbx_vfork(int (*function)(void *), void *argument, int flags);

/* Like sbx_vfork, on a stack that the caller gives, and it waits only with CLONE_VFORK. */
pid_t sbx_clone(int (*function)(void *), void *argument, int flags, char *stack_top);

/* Nudges a new child away, and binds it to nothing. */
void sbx_send_to_other_cpu(pid_t pid);

/* Waits for any kind of child. Returns its wait status, or -1. */
int sbx_reap(pid_t pid);

#endif
