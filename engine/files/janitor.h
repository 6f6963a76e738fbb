/*
 * A janitor is a small process that removes a path when its owner is done with it or dies, even
 * by SIGKILL. Start it before making the path, so that no moment is left uncovered.
 */
#ifndef SBX_JANITOR_H
#define SBX_JANITOR_H

#include <sys/types.h>

#include "base/error.h"

struct sbx_janitor {
    pid_t pid;
    int leash; /* the janitor acts when this closes; -1 from then on */
};

enum sbx_litter {
    SBX_LITTER_TREE,   /* a directory and all in it */
    SBX_LITTER_CGROUP, /* a group and the groups in it */
};

int sbx_janitor_start(struct sbx_janitor *janitor, const char *path, enum sbx_litter kind,
                      struct sbx_error *err);

/* Has the path removed now, and waits for that. Finishing twice is fine. */
void sbx_janitor_finish(struct sbx_janitor *janitor);

/* One try at what a janitor does. Returns 0, or -1 with errno set. */
int sbx_remove_litter(const char *path, enum sbx_litter kind);

#endif
