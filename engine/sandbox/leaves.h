/* Overlays are half of init's work, so a second process on another CPU takes a share of them. */
#ifndef SBX_LEAVES_H
#define SBX_LEAVES_H

#include "sandbox/plan.h"

/*
 * Makes overlays that have no other below them, if there are several. MOUNTS gets an entry for
 * each step: as from sbx_overlay_mount, or negative if it is left to the caller, as any that fails
 * is.
 */
void sbx_overlays_mount_leaves(int scratch, const struct sbx_plan *plan, int *mounts);

#endif
