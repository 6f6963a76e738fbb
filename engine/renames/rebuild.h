/*
 * Frees a directory that an overlay is stuck with (see stuck.h). First every file in it is copied
 * up, which takes long and can fail, but shows nothing. Then it is swapped (see swap.h).
 * Failure is -1 with errno set: to EXDEV if there is a mount in it, or it is too deep.
 */
#ifndef SBX_REBUILD_H
#define SBX_REBUILD_H

#include "renames/swap.h"

/* For overlayfs. It swaps from the bottom up, and leaves all looking as it did. */
int sbx_rebuild(const struct sbx_errand *errand, struct sbx_name directory);

/*
 * For fuse-overlayfs, which would show the host's directory again once a rebuilt one had left its
 * name. So the twin goes straight to TO. Returns 1 if it did, and 0 if FROM is not stuck.
 */
int sbx_rebuild_at(const struct sbx_errand *errand, struct sbx_name from, struct sbx_name to,
                   unsigned flags);

#endif
