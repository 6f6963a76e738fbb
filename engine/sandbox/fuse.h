/*
 * fuse-overlayfs, for what the kernel's overlayfs cannot do.
 *
 * Mostly it only shows the host's directory, read-only, as the lower layer of a kernel overlay. To
 * the kernel that is a plain filesystem with no overlay below it, and one whose files can all
 * belong to the user. The kernel still writes the changes, so they have their usual form.
 *
 * Each server is a child of init, and ends with the sandbox. It keeps the host's mounts in a
 * namespace of its own, and capabilities that no command has, so that none can reach into it.
 */
#ifndef SBX_FUSE_H
#define SBX_FUSE_H

#include "sandbox/plan.h"

/*
 * Returns a mount that is not attached yet and that answers, or -1 with errno set. It shows the
 * step's source or, with SBX_FUSE_WHOLE, all its layers. The first of PROGRAMS that exists runs.
 */
int sbx_fuse_mount(const struct sbx_step *step, const struct sbx_strings *programs);

#endif
