#include "changes/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "changes/tree.h"
#include "files/contents.h"
#include "files/owner.h"
#include "files/remove.h"

#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif

#define WHITEOUT_LINK "/.sbx/this-path-is-deleted"

static int call(long number, struct sbx_file entry, long a, long b, long c)
{
    return (int)sbx_as_owner(number, entry.fd, (long)entry.name, a, b, c);
}

static bool is_whiteout_link(struct sbx_file entry, const struct statx *st)
{
    char text[sizeof WHITEOUT_LINK];
    return S_ISLNK(st->stx_mode) && st->stx_size == strlen(WHITEOUT_LINK) &&
           sbx_entry_read_link(entry, text, sizeof text) >= 0 && strcmp(text, WHITEOUT_LINK) == 0;
}

int sbx_entry_stat(struct sbx_file entry, struct statx *st)
{
    if (call(SYS_statx, entry, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
             STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, (long)st) == 0) {
        st->stx_mode = is_whiteout_link(entry, st) ? S_IFCHR : st->stx_mode;
        return 0;
    }
    memset(st, 0, sizeof *st);
    return errno == ENOENT ? 0 : -1;
}

int sbx_entry_open_directory(struct sbx_file entry, int flags)
{
    return call(SYS_openat, entry, flags | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC, 0, 0);
}

int sbx_entry_open_regular(struct sbx_file entry)
{
    /* The scan saw a regular file. If another kind has taken its place, this neither waits nor
     * reads. */
    struct stat st;
    sbx_autoclose int fd =
        call(SYS_openat, entry, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0, 0);
    if (fd < 0 || fstat(fd, &st) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(st.st_mode) ? sbx_take_fd(&fd) : -1;
}

ssize_t sbx_entry_read_link(struct sbx_file entry, char *text, size_t size)
{
    ssize_t length = call(SYS_readlinkat, entry, (long)text, (long)size - 1, 0);
    text[length < 0 ? 0 : length] = '\0';
    return length;
}

int sbx_entry_make_directory(struct sbx_file entry)
{
    return call(SYS_mkdirat, entry, S_IRWXU, 0, 0);
}

int sbx_entry_make_whiteout(struct sbx_file entry)
{
    /* Below fuse-overlayfs the device would be made, and taken for one of its own. */
    struct statfs filesystem;
    if (fstatfs(entry.fd, &filesystem) < 0 || filesystem.f_type != FUSE_SUPER_MAGIC) {
        int result = call(SYS_mknodat, entry, S_IFCHR, 0, 0);
        if (result == 0 || (errno != EPERM && errno != ENOTSUP && errno != EINVAL))
            return result;
    }
    return (int)sbx_as_owner(SYS_symlinkat, (long)WHITEOUT_LINK, entry.fd, (long)entry.name, 0, 0);
}

int sbx_entry_link(struct sbx_file from, struct sbx_file to)
{
    return call(SYS_linkat, from, to.fd, (long)to.name, 0);
}

int sbx_entry_rename(struct sbx_file from, struct sbx_file to, unsigned flags)
{
    return call(SYS_renameat2, from, to.fd, (long)to.name, flags);
}

int sbx_entry_unlink(struct sbx_file entry, int flags)
{
    return call(SYS_unlinkat, entry, flags, 0, 0);
}

int sbx_entry_remove(struct sbx_file entry)
{
    if (sbx_entry_unlink(entry, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    if (sbx_entry_unlink(entry, AT_REMOVEDIR) == 0)
        return 0;
    if ((errno != ENOTEMPTY && errno != EEXIST) || sbx_empty_tree(entry.fd, entry.name) < 0)
        return -1;
    return sbx_entry_unlink(entry, AT_REMOVEDIR);
}

static int copy_regular(struct sbx_file from, struct sbx_file to)
{
    struct stat st;
    sbx_autoclose int source = sbx_entry_open_regular(from);
    if (source < 0 || fstat(source, &st) < 0)
        return -1;
    int target = call(SYS_openat, to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600, 0);
    if (target < 0)
        return -1;
    if (sbx_copy_contents(source, target, &st) < 0) {
        sbx_close(&target);
        return -1;
    }
    return close(target); /* NFS reports a full disk only now */
}

int sbx_entry_copy(struct sbx_file from, const struct statx *st, struct sbx_file to)
{
    char text[PATH_MAX];
    int result;
    if (S_ISDIR(st->stx_mode))
        return sbx_entry_make_directory(to);
    if (S_ISREG(st->stx_mode))
        result = copy_regular(from, to);
    else if (!S_ISLNK(st->stx_mode))
        result = call(SYS_mknodat, to, (st->stx_mode & S_IFMT) | 0600,
                      (long)makedev(st->stx_rdev_major, st->stx_rdev_minor), 0);
    else if ((result = (int)sbx_entry_read_link(from, text, sizeof text)) >= 0)
        result = (int)sbx_as_owner(SYS_symlinkat, (long)text, to.fd, (long)to.name, 0, 0);
    return result < 0 ? -1 : sbx_entry_copy_attributes(from, st, to, true);
}

int sbx_entry_copy_attributes(struct sbx_file from, const struct statx *st, struct sbx_file to,
                              bool dated)
{
    struct stat now;
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
                                { st->stx_mtime.tv_sec, st->stx_mtime.tv_nsec } };
    /* chmod follows a symlink, so all is done through one handle that is known not to be one. */
    sbx_autoclose int handle = call(SYS_openat, to, O_PATH | O_NOFOLLOW | O_CLOEXEC, 0, 0);
    if (handle < 0 || fstat(handle, &now) < 0)
        return -1;
    if ((now.st_mode & S_IFMT) != (st->stx_mode & S_IFMT)) {
        errno = ESTALE;
        return -1;
    }
    /* An ordinary user can give a file only to their own groups, and a directory keeps its own. */
    bool root = geteuid() == 0;
    bool owned_right = now.st_uid == st->stx_uid && now.st_gid == st->stx_gid;
    if (!owned_right && (root || dated) &&
        fchownat(handle, "", root ? st->stx_uid : (uid_t)-1, st->stx_gid, AT_EMPTY_PATH) < 0 &&
        errno != EPERM && errno != EINVAL)
        return -1;
    int carried = sbx_xattrs_copy(from, to);
    if ((carried < 0 && errno != ENOTSUP) ||
        (!S_ISLNK(now.st_mode) &&
         chmod(sbx_fd_path(handle, NULL).text, st->stx_mode & ALLPERMS) < 0) ||
        (dated && call(SYS_utimensat, to, (long)times, AT_SYMLINK_NOFOLLOW, 0) < 0))
        return -1;
    errno = ENOTSUP;
    return carried;
}

int sbx_entry_set_owner(struct sbx_file entry, uid_t uid, gid_t gid, mode_t mode)
{
    struct stat now;
    sbx_autoclose int handle = call(SYS_openat, entry, O_PATH | O_NOFOLLOW | O_CLOEXEC, 0, 0);
    if (handle < 0 || fstat(handle, &now) < 0)
        return -1;
    if (now.st_uid == uid && now.st_gid == gid && now.st_mode == mode)
        return 0;
    if (fchownat(handle, "", uid, gid, AT_EMPTY_PATH) < 0)
        return -1;
    return S_ISLNK(now.st_mode) ? 0 : chmod(sbx_fd_path(handle, NULL).text, mode & ALLPERMS);
}

int sbx_entry_inherit_acls(struct sbx_file from, struct sbx_file to, mode_t mode, bool is_new)
{
    int given = sbx_xattrs_inherit_acls(from, to, is_new, S_ISDIR(mode));
    return given <= 0 ? given : sbx_entry_set_owner(to, (uid_t)-1, (gid_t)-1, mode) < 0 ? -1 : 1;
}

static int same_bytes(struct sbx_file one, struct sbx_file other)
{
    char blocks[2][32 * 1024];
    sbx_autoclose int first = sbx_entry_open_regular(one);
    sbx_autoclose int second = first < 0 ? -1 : sbx_entry_open_regular(other);
    if (second < 0)
        return errno == EACCES ? 0 : -1;
    for (;;) {
        ssize_t count = sbx_read_all(first, blocks[0], sizeof *blocks);
        ssize_t other_count = count < 0 ? -1 : sbx_read_all(second, blocks[1], sizeof *blocks);
        if (other_count < 0)
            return -1;
        if (count != other_count || memcmp(blocks[0], blocks[1], (size_t)count) != 0)
            return 0;
        if (count < (ssize_t)sizeof *blocks)
            return 1;
    }
}

int sbx_entry_same_contents(struct sbx_file one, struct sbx_file other, const struct statx *st)
{
    char texts[2][PATH_MAX];
    if (S_ISREG(st->stx_mode))
        return st->stx_size == 0 ? 1 : same_bytes(one, other);
    if (!S_ISLNK(st->stx_mode))
        return 1;
    if (sbx_entry_read_link(one, texts[0], PATH_MAX) < 0 ||
        sbx_entry_read_link(other, texts[1], PATH_MAX) < 0)
        return -1;
    return strcmp(texts[0], texts[1]) == 0;
}

int64_t sbx_time_of(struct statx_timestamp time)
{
    return sbx_nanoseconds((struct timespec){ time.tv_sec, time.tv_nsec });
}

uint64_t sbx_state_of(const struct statx *st)
{
    uint64_t state = sbx_mix(st->stx_mode, (uint64_t)st->stx_uid << 32 | st->stx_gid);
    if (S_ISDIR(st->stx_mode))
        return state;
    return sbx_mix(sbx_mix(state, st->stx_size), (uint64_t)sbx_time_of(st->stx_mtime));
}

/* ext4 gives a new file the number of the one just removed. Device numbers change with a reboot. */
uint64_t sbx_identity_of(const struct statx *st)
{
    int64_t born = st->stx_mask & STATX_BTIME ? sbx_time_of(st->stx_btime) : 0;
    return sbx_mix(sbx_mix(1, st->stx_ino), (uint64_t)born);
}
