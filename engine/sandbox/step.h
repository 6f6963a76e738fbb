/* Carries out one step of a plan. view.c decides when, and on which thread. */
#ifndef SBX_STEP_H
#define SBX_STEP_H

#include "sandbox/place.h"
#include "sandbox/view.h"

/* Makes the mount of a step that is no overlay, and attaches it nowhere. It reports nothing. */
int sbx_step_mount(const struct sbx_view *view, const struct sbx_step *step);

/* The same for an overlay, through FUSE if need be. A failure is the negative errno. */
int sbx_step_overlay(struct sbx_view *view, const struct sbx_plan *plan,
                     const struct sbx_step *step);

/*
 * MADE is what one of those returned, and is closed; or -1 if this is to make the mount. An
 * optional step that fails is reported to the launcher, and is no error.
 */
int sbx_step_run(const struct sbx_view *view, const struct sbx_step *step, int made,
                 struct sbx_place *place, struct sbx_error *err);

#endif
