#include "renames/rebuild.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "files/listing.h"
#include "files/xattrs.h"
#include "renames/own.h"
#include "renames/stuck.h"

#define TWIN_PREFIX ".sbx-moving-"

enum {
    MAX_DEPTH = 256, /* each level takes a listing on the stack, and a descriptor */
    MAX_ROUNDS = 64
};

static int fail(int code)
{
    errno = code;
    return -1;
}

static int move(int from, const char *old, int to, const char *new, unsigned flags)
{
    return (int)syscall(SYS_renameat2, from, old, to, new, flags, SBX_OWN_RENAME);
}

static int open_directory(int parent, const char *name)
{
    return sbx_open(parent, name, O_RDONLY | O_DIRECTORY, 0);
}

static void restore_times(int fd, const struct stat *st)
{
    (void)futimens(fd, (struct timespec[]){ st->st_atim, st->st_mtim });
}

static void end_swap(struct sbx_swap *swap)
{
    swap->parent[0] = '\0';
    swap->owner = 0;
}

static int begin_swap(const struct sbx_rebuild *job, int parent, const char *name)
{
    struct sbx_swap *swap = job->swap;
    for (pid_t none = 0; !atomic_compare_exchange_strong(&swap->owner, &none, getpid()); none = 0) {
        if (!job->is_wanted(job->argument))
            return fail(ECANCELED);
        (void)usleep(200);
    }
    if (swap->closed) {
        end_swap(swap);
        return fail(ECANCELED);
    }
    char link[32];
    (void)snprintf(link, sizeof link, "self/fd/%d", parent);
    (void)snprintf(swap->name, sizeof swap->name, "%s", name);
    (void)snprintf(swap->twin, sizeof swap->twin, TWIN_PREFIX "%" PRIx64, sbx_now(CLOCK_REALTIME));
    memset(swap->parent, 0, sizeof swap->parent);
    (void)!readlinkat(job->proc, link, swap->parent, sizeof swap->parent - 1);
    return 0;
}

/* If somebody has used the name again while its file was away, both files are kept. */
static int move_entry(const struct sbx_swap *swap, int from, int to, const char *name, bool newer)
{
    if (move(from, name, to, name, RENAME_NOREPLACE) == 0 || errno == ENOENT)
        return 0;
    if (errno != EEXIST)
        return -1;
    char aside[NAME_MAX + 1];
    (void)snprintf(aside, sizeof aside, "%.200s%s-%u", name, swap->twin, swap->moved);
    if (move(newer ? to : from, name, to, aside, RENAME_NOREPLACE) < 0)
        return -1;
    return newer ? move(from, name, to, name, RENAME_NOREPLACE) : 0;
}

static int move_entries(struct sbx_swap *swap, int from, int to, bool newer)
{
    struct sbx_listing listing;
    sbx_listing_start(&listing, from);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing)); swap->moved++)
        if (move_entry(swap, from, to, entry->d_name, newer) < 0)
            return -1;
    return listing.error ? fail(listing.error) : 0;
}

static void take_back(struct sbx_swap *swap, int parent)
{
    sbx_autoclose int twin = open_directory(parent, swap->twin);
    sbx_autoclose int original = open_directory(parent, swap->name);
    (void)unlinkat(twin, swap->twin, AT_REMOVEDIR); /* see ask_fuse */
    if (twin >= 0 && original >= 0)
        (void)move_entries(swap, twin, original, false);
    (void)unlinkat(parent, swap->twin, AT_REMOVEDIR);
}

void sbx_swap_mend(struct sbx_swap *swap)
{
    sbx_autoclose int parent = open_directory(AT_FDCWD, swap->parent);
    if (parent >= 0)
        take_back(swap, parent);
    end_swap(swap);
}

static int copy_attributes(int from, const struct stat *st, int to)
{
    struct stat made;
    if (fstat(to, &made) < 0 || ((made.st_uid != st->st_uid || made.st_gid != st->st_gid) &&
                                 fchown(to, st->st_uid, st->st_gid) < 0))
        return -1;
    if (sbx_xattrs_copy((struct sbx_file){ from, NULL }, (struct sbx_file){ to, NULL }) < 0)
        return -1;
    return fchmod(to, st->st_mode & ALLPERMS);
}

static int replace_with_twin(struct sbx_swap *swap, int parent, int original)
{
    struct stat st;
    struct stat named;
    if (fstat(original, &st) < 0 || fstatat(parent, swap->name, &named, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -1;
    if (named.st_ino != st.st_ino)
        return 0; /* another renamer was quicker */
    sbx_autoclose int twin =
        mkdirat(parent, swap->twin, S_IRWXU) < 0 ? -1 : open_directory(parent, swap->twin);
    if (twin < 0 || copy_attributes(original, &st, twin) < 0)
        return -1;
    /* More rounds take in what other processes have added meanwhile. */
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (move_entries(swap, original, twin, true) < 0)
            return -1;
        if (move(parent, swap->twin, parent, swap->name, 0) == 0) {
            restore_times(twin, &st);
            return 0;
        }
        if (errno != ENOTEMPTY && errno != EEXIST)
            return -1;
    }
    return fail(EBUSY);
}

/*
 * fuse-overlayfs shows nothing of its layers, so it is asked to rename the directory onto one that
 * is not empty. That always fails, and it thinks of EXDEV first. Returns 1 if it is stuck.
 */
static int ask_fuse(struct sbx_swap *swap, int parent, int original)
{
    char ballast[2 * sizeof swap->twin];
    (void)original;
    (void)snprintf(ballast, sizeof ballast, "%s/%s", swap->twin, swap->twin);
    if (mkdirat(parent, swap->twin, S_IRWXU) < 0 || mkdirat(parent, ballast, S_IRWXU) < 0)
        return -1;
    bool stuck = move(parent, swap->name, parent, swap->twin, 0) < 0 && errno == EXDEV;
    take_back(swap, parent);
    return stuck;
}

/* Runs STEP as a swap, and leaves no trace of it on the parent or, if it fails, anywhere. */
static int as_swap(const struct sbx_rebuild *job, int parent, const char *name, int original,
                   int (*step)(struct sbx_swap *, int, int))
{
    struct stat st;
    if (begin_swap(job, parent, name) < 0)
        return -1;
    bool dated = fstat(parent, &st) == 0;
    int result = step(job->swap, parent, original);
    int code = errno;
    if (result < 0)
        take_back(job->swap, parent);
    if (dated)
        restore_times(parent, &st);
    end_swap(job->swap);
    errno = code;
    return result;
}

static int is_stuck(const struct sbx_rebuild *job, int parent, const char *name, int directory)
{
    return sbx_filesystem_of(directory) == SBX_ON_FUSE
               ? as_swap(job, parent, name, directory, ask_fuse)
               : sbx_is_merged_directory(directory);
}

enum pass {
    COPY_UP,
    SWAP
};

static int visit(const struct sbx_rebuild *job, enum pass pass, int parent, const char *name,
                 int depth);

static int visit_directory(const struct sbx_rebuild *job, enum pass pass, int parent,
                           const char *name, int depth)
{
    sbx_autoclose int fd = open_directory(parent, name);
    int stuck = fd < 0 ? -1 : is_stuck(job, parent, name, fd);
    if (stuck <= 0)
        return stuck;
    if (depth > MAX_DEPTH)
        return fail(EXDEV);
    struct sbx_listing listing;
    sbx_listing_start(&listing, fd);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));) {
        bool may_be_directory = entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;
        if ((pass == COPY_UP || may_be_directory) &&
            visit(job, pass, fd, entry->d_name, depth + 1) < 0 && errno != ENOENT)
            return -1;
    }
    if (listing.error)
        return fail(listing.error);
    return pass == SWAP ? as_swap(job, parent, name, fd, replace_with_twin) : 0;
}

static int visit(const struct sbx_rebuild *job, enum pass pass, int parent, const char *name,
                 int depth)
{
    struct statx st;
    if (!job->is_wanted(job->argument))
        return fail(ECANCELED);
    if (statx(parent, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_TYPE | STATX_ATIME, &st))
        return -1;
    /* A mount cannot move to the twin, and may be what protects or hides something. */
    if (st.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return fail(EXDEV);
    if (S_ISDIR(st.stx_mode))
        return visit_directory(job, pass, parent, name, depth);
    /* Any change copies a file up. A chown that changes nothing would still clear setuid. */
    struct timespec times[] = { { st.stx_atime.tv_sec, st.stx_atime.tv_nsec },
                                { .tv_nsec = UTIME_OMIT } };
    return pass == COPY_UP ? utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) : 0;
}

int sbx_rebuild(const struct sbx_rebuild *job, int parent, const char *name)
{
    sbx_autoclose int readable = open_directory(parent, ".");
    if (readable < 0 || visit(job, COPY_UP, readable, name, 0) < 0)
        return -1;
    return visit(job, SWAP, readable, name, 0);
}
