/*
 * Init's hold on the control groups that the launcher made. Init stays outside them, so it does
 * not count against a limit and survives to report that one was reached.
 */
#ifndef SBX_CGROUP_H
#define SBX_CGROUP_H

#include "sandbox/plan.h"

struct sbx_cgroups {
    int files[8];
    int count;
    int out_of_memory; /* readable when a v1 group runs out; else -1 */
};

/* Call this while the host's files are still in view. */
int sbx_cgroups_open(struct sbx_cgroups *cgroups, const struct sbx_plan *plan,
                     struct sbx_error *err);

/* Moves the calling process in. */
int sbx_cgroups_join(const struct sbx_cgroups *cgroups, struct sbx_error *err);

#endif
