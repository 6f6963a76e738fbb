/*
 * Whether a rename needs a directory rebuilt. A rebuild can be long, and takes the directory from
 * those who stand in it, so it is done only for a call that has nothing else wrong with it.
 *
 * On overlayfs nothing is granted here: the call goes on, and the kernel checks it with the
 * caller's own rights. On fuse-overlayfs the rebuild is the rename. So there the caller must have
 * our ids and groups, and pass the same checks from its own root and mounts, and Landlock must not
 * be in use.
 */
#ifndef SBX_VERDICT_H
#define SBX_VERDICT_H

#include "renames/call.h"
#include "renames/rebuild.h"
#include "renames/stuck.h"

/* The quick part, which every rename pays for. */
bool sbx_needs_help(struct sbx_call *call, struct sbx_mount_memory *memory);

enum {
    SBX_GO_ON = -1
};

/*
 * Rebuilds what the call needs. It may move this process to the caller's namespaces for good.
 * Returns SBX_GO_ON, or else how the call ends: 0 or an errno.
 */
int sbx_help(struct sbx_call *call, const struct sbx_errand *errand, bool landlocked);

#endif
