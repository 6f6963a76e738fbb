/* Carries out the steps of a plan, in init, and makes the result its root directory. */
#ifndef SBX_VIEW_H
#define SBX_VIEW_H

#include "sandbox/mate.h"
#include "sandbox/plan.h"

struct sbx_view {
    struct sbx_mate mate;
    int scratch;     /* the private tmpfs */
    int descriptors; /* /proc/self/fd */
    int launcher;    /* where skipped steps are reported */
    int failed_step; /* or -1 */
    const int *held; /* the plan's */
    int leash;       /* see sbx_fuse_leash; or -1 */
};

/* Makes the scratch area, which covers the host's /proc from then on. */
int sbx_view_prepare(struct sbx_view *view, struct sbx_error *err);

/* Afterwards init has no way back to the host's files. */
int sbx_view_build(struct sbx_view *view, const struct sbx_plan *plan, struct sbx_error *err);

/* Ends the processes that serve the view. Call it when the commands have been killed. */
void sbx_view_end(struct sbx_view *view);

#endif
