/*
 * A program that works for a service on the host while the service goes on. It has no input and no
 * terminal, its output is bounded, and it dies with the process that started it.
 */
#ifndef SBX_WORKER_H
#define SBX_WORKER_H

#include <sys/types.h>

#include "base/error.h"

struct sbx_worker {
    pid_t pid;      /* 0 when stopped */
    int exited;     /* readable once it has */
    int outputs[2]; /* files with its stdout and stderr, up to their offsets */
};

/* ARGV[0] is a path. Stop the worker even if this fails. */
int sbx_worker_start(struct sbx_worker *worker, const char **argv, const char **env,
                     const char *directory, struct sbx_error *err);

/* Kills its process group and releases everything. Returns its wait status, or -1. */
int sbx_worker_stop(struct sbx_worker *worker);

#endif
