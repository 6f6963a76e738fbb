/* What init gives up once the view is built. Every command inherits the result. */
#ifndef SBX_PRIVILEGES_H
#define SBX_PRIVILEGES_H

#include "sandbox/plan.h"

/* The version of Landlock that this kernel offers, or 0. */
int sbx_landlock_abi(void);

/* Whether the caller may make namespaces and mounts without a new user namespace. */
int sbx_may_administer(void);

/* Sets no_new_privs and the filter that every sandbox has. Init can still build the view. */
int sbx_privileges_filter(struct sbx_error *err);

/* Applies the plan's guards, and drops every capability that it does not name. */
int sbx_privileges_drop(const struct sbx_plan *plan, struct sbx_error *err);

#endif
