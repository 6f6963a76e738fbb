#include "renames/rebuild.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "files/listing.h"
#include "renames/stuck.h"

enum {
    MAX_DEPTH = 256 /* each level takes a listing on the stack, and descriptors */
};

enum pass {
    COPY_UP,
    COPY_UP_IN_FUSE,
    SWAP
};

static int refuse(int code)
{
    errno = code;
    return -1;
}

static int visit(const struct sbx_errand *errand, enum pass pass, struct sbx_name at, int depth);

static int visit_directory(const struct sbx_errand *errand, enum pass pass, struct sbx_name at,
                           int depth)
{
    sbx_autoclose int fd = sbx_open(at.parent, at.name, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return -1;
    if (pass != COPY_UP_IN_FUSE && !sbx_is_merged_directory(fd))
        return 0;
    if (depth > MAX_DEPTH)
        return refuse(EXDEV);
    struct sbx_listing listing;
    sbx_listing_start(&listing, fd);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));) {
        bool may_be_directory = entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;
        if ((pass != SWAP || may_be_directory) &&
            visit(errand, pass, (struct sbx_name){ fd, entry->d_name }, depth + 1) < 0 &&
            errno != ENOENT)
            return -1;
    }
    if (listing.error)
        return refuse(listing.error);
    return pass == SWAP ? sbx_swap(errand, fd, at, at, 0) : 0;
}

static int visit(const struct sbx_errand *errand, enum pass pass, struct sbx_name at, int depth)
{
    struct statx st;
    if (!errand->is_wanted(errand->argument))
        return refuse(ECANCELED);
    if (statx(at.parent, at.name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
              STATX_TYPE | STATX_MODE | STATX_ATIME, &st))
        return -1;
    /* A mount cannot move to the twin, and may be what protects or hides something. */
    if (st.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return refuse(EXDEV);
    /* fuse-overlayfs drops setuid and setgid from a copy, and lets its owner write it. */
    if (pass == COPY_UP_IN_FUSE && (S_ISDIR(st.stx_mode) || S_ISREG(st.stx_mode)) &&
        fchmodat(at.parent, at.name, st.stx_mode & ALLPERMS, 0) < 0)
        return -1;
    if (S_ISDIR(st.stx_mode))
        return visit_directory(errand, pass, at, depth);
    if (pass == COPY_UP_IN_FUSE && !S_ISREG(st.stx_mode) && !S_ISLNK(st.stx_mode))
        return refuse(EXDEV); /* its copy would be a regular file */
    /* Any change copies a file up. A chown that changes nothing would still clear setuid. */
    struct timespec times[] = { { st.stx_atime.tv_sec, st.stx_atime.tv_nsec },
                                { .tv_nsec = UTIME_OMIT } };
    return pass == SWAP ? 0 : utimensat(at.parent, at.name, times, AT_SYMLINK_NOFOLLOW);
}

int sbx_rebuild(const struct sbx_errand *errand, struct sbx_name directory)
{
    return visit(errand, COPY_UP, directory, 0) < 0 ? -1 : visit(errand, SWAP, directory, 0);
}

int sbx_rebuild_at(const struct sbx_errand *errand, struct sbx_name from, struct sbx_name to,
                   unsigned flags)
{
    int stuck = sbx_swap_ask_fuse(errand, from);
    if (stuck <= 0 || visit(errand, COPY_UP_IN_FUSE, from, 0) < 0)
        return stuck ? -1 : 0;
    sbx_autoclose int fd = sbx_open(from.parent, from.name, O_RDONLY | O_DIRECTORY, 0);
    return fd < 0 || sbx_swap(errand, fd, from, to, flags) < 0 ? -1 : 1;
}
