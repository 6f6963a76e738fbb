#include "sandbox/mounts.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "files/listing.h"
#include "sandbox/plan.h"

enum {
    UMOUNT_DETACH = 2
}; /* <sys/mount.h> clashes with <linux/mount.h> */

static unsigned attributes(int64_t flags)
{
    return MOUNT_ATTR_NOSUID | (flags & SBX_READ_ONLY ? MOUNT_ATTR_RDONLY : 0) |
           (flags & SBX_DEVICES ? 0 : MOUNT_ATTR_NODEV) |
           (flags & SBX_NO_EXEC ? MOUNT_ATTR_NOEXEC : 0);
}

int sbx_mount_new(const char *type, const struct sbx_setting *settings, int64_t flags)
{
    sbx_autoclose int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "source", type, 0) < 0)
        return -1;
    for (; settings && settings->key; settings++) {
        int command = settings->value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG;
        if (syscall(SYS_fsconfig, context, command, settings->key, settings->value, 0) < 0)
            return -1;
    }
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes(flags));
}

int sbx_mount_clone(int source, int64_t flags)
{
    struct mount_attr change = { .attr_set = attributes(flags),
                                 .attr_clr = flags & SBX_WRITABLE ? MOUNT_ATTR_RDONLY : 0 };
    const unsigned whole = AT_EMPTY_PATH | (flags & (SBX_WRITABLE | SBX_ALONE) ? 0 : AT_RECURSIVE);
    sbx_autoclose int tree =
        (int)syscall(SYS_open_tree, source, "", whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 || syscall(SYS_mount_setattr, tree, "", whole, &change, sizeof change) < 0)
        return -1;
    return sbx_take_fd(&tree);
}

int sbx_mount_attach(int mount, int dir, const char *name)
{
    return (int)syscall(SYS_move_mount, mount, "", dir, name,
                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

int sbx_mount_move(const char *from, const char *to)
{
    return (int)syscall(SYS_move_mount, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int sbx_mount_detach(const char *path)
{
    return (int)syscall(SYS_umount2, path, UMOUNT_DETACH);
}

int sbx_mount_freeze(const char *path)
{
    struct mount_attr change = { .attr_set = MOUNT_ATTR_RDONLY };
    return (int)syscall(SYS_mount_setattr, AT_FDCWD, path, AT_RECURSIVE, &change, sizeof change);
}

int sbx_mount_pivot(int root)
{
    /* The old root lands on top of the new one, so it needs no directory of its own. */
    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || sbx_mount_detach(".") < 0)
        return -1;
    return chdir("/");
}

int sbx_mount_guard_proc(int proc)
{
    sbx_autoclose int dir = sbx_open(proc, ".", O_RDONLY | O_DIRECTORY, 0);
    if (dir < 0)
        return -1;
    struct sbx_listing listing;
    sbx_listing_start(&listing, dir);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));) {
        if (entry->d_type == DT_LNK || isdigit((unsigned char)entry->d_name[0]))
            continue;
        sbx_autoclose int place = sbx_open(dir, entry->d_name, O_PATH, 0);
        sbx_autoclose int copy =
            place < 0 ? -1 : sbx_mount_clone(place, SBX_READ_ONLY | SBX_DEVICES);
        if (copy < 0 || sbx_mount_attach(copy, place, "") < 0)
            return -1;
    }
    errno = listing.error;
    return listing.error ? -1 : 0;
}
