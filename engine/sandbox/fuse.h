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
 * Once init is under Landlock it may not signal the servers. This starts a child that kills every
 * process for it, when the descriptor that is returned is closed. Failure is -1.
 */
int sbx_fuse_leash(void);

/*
 * Returns a mount that is not attached yet and that answers, or -1 with errno set. It shows the
 * step's source or, with SBX_FUSE_WHOLE, all its layers. The first of PROGRAMS that exists runs.
 */
int sbx_fuse_mount(const struct sbx_step *step, const struct sbx_strings *programs);

#endif
