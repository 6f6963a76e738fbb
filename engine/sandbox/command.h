/* How init starts a command. */
#ifndef SBX_COMMAND_H
#define SBX_COMMAND_H

#include <stdbool.h>
#include <sys/types.h>

#include "sandbox/cgroup.h"

struct sbx_process {
    pid_t pid; /* 0 for a free slot */
    int id;
    int channel; /* on which it was asked for, and is reported; -1 if that has closed */
    bool last, late;
    int64_t group;
    int64_t deadline; /* or 0 */
    int terminal;     /* if it is a job of its own; or the other side of a new one */
    int input, shown; /* the caller's standard input, and the reopened file that stands for it */
};

struct sbx_limits {
    struct sbx_cgroups cgroups;
    int64_t max_processes;
};

/* FDS has the launcher's descriptors. On failure FAILURE gets the error and the exit status. */
int sbx_command_start(struct sbx_process *process, const struct sbx_command *command,
                      const int *fds, const struct sbx_limits *limits, struct sbx_event *failure);

/* Starts a process that reads PIPE to its end. */
void sbx_command_drain(int pipe);

/* Frees the slot of a command that has ended. */
void sbx_command_finish(struct sbx_process *process);

#endif
