/*
 * Makes a directory one that an overlay will rename, and leaves it looking as it did.
 *
 * First every file in it is copied up, which takes long and can fail, but shows nothing. Then, from
 * the bottom up, each stuck directory (see stuck.h) is *swapped*: its entries move into a new twin
 * beside it, and the twin takes its name. Only during a swap is anything out of place, and each
 * file has one of its two names at every moment. One swap runs at a time, and is noted in shared
 * memory so that another process can take it back. Nothing here allocates. Failure is -1 with errno
 * set.
 */
#ifndef SBX_REBUILD_H
#define SBX_REBUILD_H

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

struct sbx_swap {
    _Atomic pid_t owner;    /* 0 if there is none */
    _Atomic bool closed;    /* no more may begin */
    _Atomic unsigned moved; /* counts entries, to show that it is getting on */
    char parent[PATH_MAX];  /* empty if nothing is out of place */
    char name[NAME_MAX + 1], twin[32];
};

struct sbx_rebuild {
    struct sbx_swap *swap;
    int proc;
    bool (*is_wanted)(const void *); /* asked between steps; if not, it fails with ECANCELED */
    const void *argument;
};

/* Does nothing unless NAME is stuck. EXDEV if there is a mount in it, or it is too deep. */
int sbx_rebuild(const struct sbx_rebuild *job, int parent, const char *name);

/* Takes back a swap whose process has died. */
void sbx_swap_mend(struct sbx_swap *swap);

#endif
