/* Kernel overlayfs. */
#ifndef SBX_OVERLAY_H
#define SBX_OVERLAY_H

#include <stdbool.h>

#include "sandbox/plan.h"

/*
 * Returns the step's overlay as a mount that is not attached yet, or -1 with errno set.
 * The working directory must be /proc/self/fd: layers are named by descriptor, so that no
 * character in a path can be taken for part of a mount option.
 */
int sbx_overlay_mount(int scratch, const struct sbx_step *step, int64_t guards);

/* Whether an ordinary user can keep an upper layer in DIRECTORY, or in memory if that is NULL. */
bool sbx_overlay_fits(const char *directory);

/* Returns a new tmpfs for a layer that outlasts its sandbox, attached nowhere; or -1. */
int sbx_overlay_memory(bool privileged);

#endif
