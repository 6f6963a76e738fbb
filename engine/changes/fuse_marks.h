/*
 * Where fuse-overlayfs writes a layer itself, it has marks of its own, in names that it lets no
 * command use: `.wh.NAME` for some deletions, and `.wh..wh..opq` in an opaque directory.
 */
#ifndef SBX_FUSE_MARKS_H
#define SBX_FUSE_MARKS_H

#define SBX_FUSE_OPAQUE ".wh..wh..opq"

/* Gives the deletions in DIR the kernel's form. Returns 1 if it is opaque, 0 if not, or -1. */
int sbx_read_fuse_marks(int dir);

#endif
