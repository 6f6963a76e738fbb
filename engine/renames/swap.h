/*
 * A *swap* moves the entries of a directory into a new twin beside it, which then takes its place.
 * Only during a swap is anything out of place, and each file has one of its two names at every
 * moment. One runs at a time, and is noted in shared memory so that another process can take it
 * back. Nothing here allocates. Failure is -1 with errno set.
 */
#ifndef SBX_SWAP_H
#define SBX_SWAP_H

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

/* The work for one call. */
struct sbx_errand {
    struct sbx_swap *swap;
    int proc;
    bool (*is_wanted)(const void *); /* asked between steps; if not, they fail with ECANCELED */
    const void *argument;
};

/* A name in a directory, which is open for reading. */
struct sbx_name {
    int parent;
    const char *name;
};

/* Swaps the directory ORIGINAL, which is at FROM, for a twin at TO. FLAGS are renameat2's. */
int sbx_swap(const struct sbx_errand *errand, int original, struct sbx_name from,
             struct sbx_name to, unsigned flags);

/* Returns 1 if fuse-overlayfs is stuck with the directory, else 0. It takes a twin to find out. */
int sbx_swap_ask_fuse(const struct sbx_errand *errand, struct sbx_name directory);

/* Takes back a swap whose process has died. */
void sbx_swap_mend(struct sbx_swap *swap);

#endif
