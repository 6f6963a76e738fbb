/*
 * The launcher's handle on a sandbox.
 *
 *     sbx_sandbox_start    makes the namespaces, with init waiting in them
 *     sbx_sandbox_build    sends the plan; SBX_EVENT_READY or SBX_EVENT_FAILED answers
 *     sbx_sandbox_spawn    starts a command, any number of times
 *     sbx_sandbox_event    takes the next event; poll `socket` to avoid waiting
 *     sbx_sandbox_close    ends every process
 *
 * The sandbox also ends when the launcher dies. A request to an init that has gone is no error:
 * the events that it left say why it went.
 */
#ifndef SBX_SANDBOX_H
#define SBX_SANDBOX_H

#include <stdbool.h>
#include <sys/types.h>

#include "sandbox/plan.h"

struct sbx_sandbox {
    int socket; /* -1 when closed */
    pid_t init;
    int namespaces;
    int carried; /* by an event: the door's handle, or for a guest its terminal; else -1 */
};

/* Among the namespaces, with CLONE_NEWUSER: the user appears as root. No CLONE_NEW* has this bit.
 */
enum {
    SBX_AS_ROOT = 1
};

/* NAMESPACES are CLONE_NEW* flags. A sandbox always has its own mounts and process ids. */
int sbx_sandbox_start(struct sbx_sandbox *sandbox, int namespaces, struct sbx_error *err);

/* Makes SANDBOX a guest's handle, for one command, which ends if the handle is closed first. */
int sbx_sandbox_connect(struct sbx_sandbox *sandbox, int door, struct sbx_error *err);

/* In place of a command: has init read and drop all that is still written to PIPE. */
int sbx_sandbox_drain(struct sbx_sandbox *sandbox, int pipe, struct sbx_error *err);

/* Init keeps the descriptors in HOLD, such as locks, open until every other process is dead. */
int sbx_sandbox_build(struct sbx_sandbox *sandbox, struct sbx_plan *plan, const int *hold,
                      int hold_count, struct sbx_error *err);

/* FDS has one descriptor of ours for each of the command's. */
int sbx_sandbox_spawn(struct sbx_sandbox *sandbox, struct sbx_command *command, const int *fds,
                      struct sbx_error *err);
int sbx_sandbox_signal(struct sbx_sandbox *sandbox, struct sbx_signal signal,
                       struct sbx_error *err);
int sbx_sandbox_event(struct sbx_sandbox *sandbox, struct sbx_event *event, struct sbx_error *err);

/*
 * Runs FUNCTION inside the built sandbox's mount and network namespaces, with every capability
 * there, in a child that shares our memory and descriptors and that no command can see. Paths are
 * the sandbox's, and so hostile. FUNCTION returns 0 or a negative errno, which is passed on.
 */
int sbx_sandbox_visit(struct sbx_sandbox *sandbox, int (*function)(void *, struct sbx_error *),
                      void *argument, struct sbx_error *err);

/*
 * Returns when every command is dead. With REAP it also waits for init, which first takes down the
 * mounts; a program that is about to exit can leave that to the system.
 */
void sbx_sandbox_close(struct sbx_sandbox *sandbox, bool reap);

#endif
