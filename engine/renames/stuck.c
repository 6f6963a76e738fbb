#include "renames/stuck.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

enum sbx_filesystem sbx_filesystem_of(int fd)
{
    struct statfs filesystem = { 0 };
    (void)fstatfs(fd, &filesystem);
    if (filesystem.f_type == FUSE_SUPER_MAGIC)
        return SBX_ON_FUSE;
    return filesystem.f_type == OVERLAYFS_SUPER_MAGIC ? SBX_ON_OVERLAYFS : SBX_ON_OTHER;
}

/*
 * A lower directory looks like an upper one, but once it is copied up it is a merged one. Those
 * have one link, as every directory has on btrfs, and no end to seek to.
 */
bool sbx_is_merged_directory(int directory)
{
    struct stat st;
    if (fchownat(directory, "", (uid_t)-1, (gid_t)-1, AT_EMPTY_PATH) < 0)
        return true;
    if (fstat(directory, &st) < 0 || st.st_nlink != 1)
        return false;
    sbx_autoclose int fd = sbx_open(directory, ".", O_RDONLY | O_DIRECTORY, 0);
    return fd >= 0 && lseek(fd, 0, SEEK_END) < 0;
}

/* xino sets the top bits of inode numbers, but for layers on the upper one's filesystem. */
static bool has_layer_number(const struct statx *st)
{
    return st->stx_ino >> 58 != 0;
}

static size_t slot_of(const struct sbx_mount_memory *memory, const struct statx *st)
{
    return st->stx_mnt_id % SBX_COUNT(memory->mounts);
}

bool sbx_knows_mount(const struct sbx_mount_memory *memory, const struct statx *st)
{
    return st->stx_mnt_id && memory->mounts[slot_of(memory, st)].id == st->stx_mnt_id;
}

void sbx_learn_mount(struct sbx_mount_memory *memory, int directory)
{
    struct statx st;
    if (statx(directory, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &st) < 0)
        return;
    struct sbx_known_mount *mount = &memory->mounts[slot_of(memory, &st)];
    *mount = (struct sbx_known_mount){ st.stx_mnt_id, sbx_filesystem_of(directory), false };
    /* The nearest of the host's directories above shows whether they are numbered. */
    sbx_autoclose int dir = fcntl(directory, F_DUPFD_CLOEXEC, 0);
    for (int level = 0; mount->filesystem == SBX_ON_OVERLAYFS && level < 32; level++) {
        mount->numbers_layers = has_layer_number(&st);
        sbx_autoclose int below = dir;
        dir = openat(below, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (mount->numbers_layers ||
            statx(dir, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &st) < 0 ||
            st.stx_mnt_id != mount->id)
            return;
    }
}

bool sbx_is_plainly_free(const struct sbx_mount_memory *memory, const struct statx *st)
{
    const struct sbx_known_mount *mount = &memory->mounts[slot_of(memory, st)];
    if (!S_ISDIR(st->stx_mode))
        return true;
    if (!sbx_knows_mount(memory, st))
        return false;
    /* In memory, only the patches are beside the upper layer, and they were made before it. */
    bool is_young = memory->built && (st->stx_mask & STATX_BTIME) &&
                    sbx_nanoseconds((struct timespec){ st->stx_btime.tv_sec,
                                                       st->stx_btime.tv_nsec }) > memory->built;
    return mount->filesystem == SBX_ON_OTHER ||
           (mount->numbers_layers && is_young && !has_layer_number(st) && st->stx_nlink != 1);
}
