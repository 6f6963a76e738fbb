/* Thin forms of the kernel's mount calls. Each returns an fd or 0, or -1 with errno set. */
#ifndef SBX_MOUNTS_H
#define SBX_MOUNTS_H

#include <stdint.h>

/* A setting of a filesystem; one with no value is a flag. A list ends with a NULL key. */
struct sbx_setting {
    const char *key, *value;
};

/* These make a mount that is not attached yet. FLAGS are those of a step. */
int sbx_mount_new(const char *type, const struct sbx_setting *settings, int64_t flags);
int sbx_mount_clone(int source, int64_t flags);

/* Puts it on NAME in DIR, which is not followed; or with "" on DIR itself. */
int sbx_mount_attach(int mount, int dir, const char *name);
int sbx_mount_move(const char *from, const char *to);
int sbx_mount_detach(const char *path);

/* Makes the mount at PATH, and all below it, read-only. */
int sbx_mount_freeze(const char *path);

/* Init's scratch area covers the host's /proc. For work that needs that, it covers /sys instead. */
#define SBX_SCRATCH "/proc"
#define SBX_SCRATCH_ASIDE "/sys"

/* Makes ROOT the root directory, and lets go of all other mounts. */
int sbx_mount_pivot(int root);

/*
 * The kernel lets uid 0 change its settings through /proc without any capability, and a chmod
 * there reaches the host. This makes all but the processes' own directories read-only.
 */
int sbx_mount_guard_proc(int proc);

#endif
