/*
 * Whether a rename needs a directory rebuilt. A rebuild can be long, and takes the directory from
 * those who stand in it, so it is done only for a call that has nothing else wrong with it. Nothing
 * is granted here: whatever passes, the kernel checks again with the caller's own rights.
 */
#ifndef SBX_VERDICT_H
#define SBX_VERDICT_H

#include "renames/call.h"
#include "renames/rebuild.h"
#include "renames/stuck.h"

/* The quick part, which every rename pays for. */
bool sbx_needs_help(struct sbx_call *call, struct sbx_mount_memory *memory);

/*
 * Rebuilds what the call needs. It may move this process to the caller's namespaces for good.
 * Returns 0 if the call should go on to the kernel, else the errno that it should fail with.
 */
int sbx_help(struct sbx_call *call, const struct sbx_rebuild *job);

#endif
