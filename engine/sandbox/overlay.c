#include "sandbox/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"
#include "files/owner.h"
#include "sandbox/mounts.h"

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

/* Opens PATH, if there is one, and adds its descriptor to the list in OPTION. */
static int add_layer(int scratch, const char *path, int *fd, char option[static 32])
{
    if (!path)
        return 0;
    *fd = sbx_open(scratch, path, O_PATH | O_DIRECTORY, 0);
    char *end = option;
    while (*end)
        end++;
    (void)snprintf(end, 16, "%s%d", end > option ? ":" : "", *fd);
    return *fd;
}

int sbx_overlay_mount(int scratch, const struct sbx_step *step, int64_t guards)
{
    char lowerdir[32] = "";
    char upperdir[32] = "";
    char workdir[32] = "";
    sbx_autoclose int patch = -1;
    sbx_autoclose int source = -1;
    sbx_autoclose int upper = -1;
    sbx_autoclose int work = -1;
    if (add_layer(scratch, step->patch, &patch, lowerdir) < 0 ||
        add_layer(scratch, step->source, &source, lowerdir) < 0 ||
        add_layer(scratch, step->upper, &upper, upperdir) < 0 ||
        add_layer(scratch, step->work, &work, workdir) < 0)
        return -1;

    /* With either of xino and redirect_dir, the kernel makes every new directory opaque. */
    bool lasting = step->flags & SBX_LASTING;
    bool privileged = guards & SBX_PRIVILEGED_LAYERS;
    bool redirects = !lasting && !(guards & SBX_CARRY_RENAMES);
    /* Kernels are built with different defaults, and a layer must mean the same on all of them. */
    struct sbx_setting settings[11] = { { "lowerdir", lowerdir },
                                        { "metacopy", "off" },
                                        { "xino", lasting ? "off" : "on" } };
    struct sbx_setting *next = settings + 3;
    *next++ = privileged ? (struct sbx_setting){ "redirect_dir", redirects ? "on" : "nofollow" }
                         : (struct sbx_setting){ "userxattr", NULL };
    if (step->upper) {
        *next++ = (struct sbx_setting){ "upperdir", upperdir };
        *next++ = (struct sbx_setting){ "workdir", workdir };
        *next++ = (struct sbx_setting){ "index", "off" };
        if (guards & SBX_NO_UUIDS)
            *next++ = (struct sbx_setting){ "uuid", "null" };
        if (step->flags & SBX_VOLATILE)
            *next = (struct sbx_setting){ "volatile", NULL };
    }
    return sbx_mount_new("overlay", settings, step->flags | (step->upper ? 0 : SBX_READ_ONLY));
}

struct memory {
    bool privileged;
    uid_t uid;
    gid_t gid;
    int mount, error;
};

static int make_memory(void *argument)
{
    struct memory *memory = argument;
    const struct sbx_setting settings[] = { { "mode", "0700" }, { 0 } };
    if (memory->privileged || sbx_map_own_ids(memory->uid, memory->gid) == 0)
        memory->mount = sbx_mount_new("tmpfs", settings, 0);
    memory->error = errno;
    return 0;
}

int sbx_overlay_memory(bool privileged)
{
    struct memory memory = { privileged, geteuid(), getegid(), -1, 0 };
    pid_t pid = sbx_vfork(make_memory, &memory,
                          CLONE_FILES | (privileged ? 0 : CLONE_NEWUSER | CLONE_NEWNS));
    if (pid < 0)
        return -1;
    (void)sbx_reap(pid);
    errno = memory.error;
    return memory.mount;
}

/* ZFS before 2.2 cannot, for one. */
static bool renames_with_whiteout(int dir)
{
    char names[2][32];
    for (int i = 0; i < 2; i++)
        (void)snprintf(names[i], sizeof *names, ".sbx-probe-%d-%d", getpid(), i);
    if (mknodat(dir, names[0], S_IFREG, 0) < 0)
        return false;
    bool works = renameat2(dir, names[0], dir, names[1], RENAME_WHITEOUT) == 0;
    for (int i = 0; i < 2; i++)
        (void)unlinkat(dir, names[i], 0);
    return works;
}

/* Without user.* attributes (tmpfs before Linux 6.6) an overlay mounts, and then rmdir fails. */
static bool memory_fits(void)
{
    sbx_autoclose int fd = memfd_create("probe", MFD_CLOEXEC);
    return fd >= 0 && fsetxattr(fd, "user.sbx.probe", "", 0, 0) == 0;
}

bool sbx_overlay_fits(const char *directory)
{
    struct statfs filesystem;
    if (!directory)
        return memory_fits();
    sbx_autoclose int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &filesystem) < 0 ||
        (fgetxattr(fd, "user.sbx.probe", NULL, 0) < 0 && errno == ENOTSUP))
        return false;
    switch (filesystem.f_type) {
    case OVERLAYFS_SUPER_MAGIC:
    case NFS_SUPER_MAGIC:
    case ECRYPTFS_SUPER_MAGIC:
    case V9FS_MAGIC:
    case FUSE_SUPER_MAGIC:
        return false;
    case TMPFS_MAGIC:
        return memory_fits();
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
        return true;
    default:
        return renames_with_whiteout(fd);
    }
}
