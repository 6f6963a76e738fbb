/*
 * Review of a run that goes on. Its upper layer belongs to the kernel, and may be written at any
 * moment. So what is new there is copied to the changeset's own layer, which is scanned, applied
 * and discarded from like any other. An entry is copied again only when the sandbox changes it
 * again, so what was applied or discarded does not come back.
 *
 * `seen/base` in the layer's records has a stamp for each entry that was copied.
 */
#ifndef SBX_MIRROR_H
#define SBX_MIRROR_H

#include "changes/layer.h"

/* Brings LAYER up to date with the directory LIVE. If the run has ENDED, files are linked. */
int sbx_mirror(struct sbx_layer *layer, const char *live, bool ended, struct sbx_error *err);

/* After an apply from LAYER to TO: a later change to those paths starts from what was applied. */
int sbx_mirror_note_applied(struct sbx_layer *layer, const struct sbx_layer *to,
                            struct sbx_error *err);

/*
 * Takes a layer's selected changes back inside the sandbox. Call it through sbx_sandbox_visit: only
 * in the sandbox's mount namespace does the kernel keep a removal out of what is mounted there.
 */
int sbx_revert(void *argument, struct sbx_error *err);

#endif
