/* What init gives up once the view is built. Every command inherits the result. */
#ifndef SBX_PRIVILEGES_H
#define SBX_PRIVILEGES_H

#include "sandbox/plan.h"

/* The version of Landlock that this kernel offers, or 0. */
int sbx_landlock_abi(void);

/* Whether the caller may make namespaces and mounts without a new user namespace. */
int sbx_may_administer(void);

/*
 * Sets no_new_privs and the filter that every sandbox has. Init can still build the view. Unless
 * LISTENER is NULL, the filter also holds up renames, and *LISTENER is where they are heard; or it
 * is -1, if an outer sandbox has the one listener that a process can have.
 */
int sbx_privileges_filter(int *listener, struct sbx_error *err);

/*
 * Applies the plan's guards, and drops every capability that it does not name. If the plan carries
 * renames, those that a renamer needs are kept as spares, which are not in effect.
 */
int sbx_privileges_drop(const struct sbx_plan *plan, struct sbx_error *err);

/* Puts in effect just those of our capabilities that are in the mask WANTED. -1 sets errno. */
int sbx_privileges_wield(uint64_t wanted);

/* Gives up the spares for good, as a command must before exec. -1 sets errno. */
int sbx_privileges_shed(void);

#endif
