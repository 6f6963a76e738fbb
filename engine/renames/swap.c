#include "renames/swap.h"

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
    MAX_ROUNDS = 64
};

static int fail(int code)
{
    errno = code;
    return -1;
}

static int move(int from, const char *old, int to, const char *new, unsigned flags)
{
    return (int)syscall(SYS_renameat2, from, old, to, new, flags, SBX_OWN_CALL);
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

static int begin_swap(const struct sbx_errand *errand, struct sbx_name directory)
{
    struct sbx_swap *swap = errand->swap;
    for (pid_t none = 0; !atomic_compare_exchange_strong(&swap->owner, &none, getpid()); none = 0) {
        if (!errand->is_wanted(errand->argument))
            return fail(ECANCELED);
        (void)usleep(200);
    }
    if (swap->closed) {
        end_swap(swap);
        return fail(ECANCELED);
    }
    char link[32];
    (void)snprintf(link, sizeof link, "self/fd/%d", directory.parent);
    (void)snprintf(swap->name, sizeof swap->name, "%s", directory.name);
    (void)snprintf(swap->twin, sizeof swap->twin, TWIN_PREFIX "%" PRIx64, sbx_now(CLOCK_REALTIME));
    memset(swap->parent, 0, sizeof swap->parent);
    (void)!readlinkat(errand->proc, link, swap->parent, sizeof swap->parent - 1);
    return 0;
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

struct transfer {
    struct sbx_swap *swap;
    bool newer;     /* than what it may meet: the entries go to the twin, not back */
    bool piecemeal; /* no subdirectory may be renamed; see sbx_rebuild_at */
};

static int move_entries(const struct transfer *transfer, int from, int to);

static int move_piecemeal(const struct transfer *transfer, int from, int to, const char *name)
{
    struct stat st;
    sbx_autoclose int old = open_directory(from, name);
    if (old < 0 || fstat(old, &st) < 0)
        return -1;
    bool made = mkdirat(to, name, S_IRWXU) == 0;
    sbx_autoclose int new = made || errno == EEXIST ? open_directory(to, name) : -1;
    if (new < 0 || (made && copy_attributes(old, &st, new) < 0) ||
        move_entries(transfer, old, new) < 0)
        return -1;
    restore_times(new, &st);
    return unlinkat(from, name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY ? -1 : 0;
}

/* If somebody has used the name again while its file was away, both files are kept. */
static int move_entry(const struct transfer *transfer, int from, int to, const char *name)
{
    struct stat st;
    if (transfer->piecemeal && fstatat(from, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(st.st_mode))
        return move_piecemeal(transfer, from, to, name);
    if (move(from, name, to, name, RENAME_NOREPLACE) == 0 || errno == ENOENT)
        return 0;
    if (errno != EEXIST)
        return -1;
    char aside[NAME_MAX + 1];
    (void)snprintf(aside, sizeof aside, "%.200s%s-%u", name, transfer->swap->twin,
                   transfer->swap->moved);
    if (move(transfer->newer ? to : from, name, to, aside, RENAME_NOREPLACE) < 0)
        return -1;
    return transfer->newer ? move(from, name, to, name, RENAME_NOREPLACE) : 0;
}

static int move_entries(const struct transfer *transfer, int from, int to)
{
    struct sbx_listing listing;
    sbx_listing_start(&listing, from);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));
         transfer->swap->moved++)
        if (move_entry(transfer, from, to, entry->d_name) < 0)
            return -1;
    return listing.error ? fail(listing.error) : 0;
}

static void take_back(struct sbx_swap *swap, int parent)
{
    struct transfer transfer = { swap, false, sbx_filesystem_of(parent) == SBX_ON_FUSE };
    sbx_autoclose int twin = open_directory(parent, swap->twin);
    sbx_autoclose int original = open_directory(parent, swap->name);
    (void)unlinkat(twin, swap->twin, AT_REMOVEDIR); /* see sbx_swap_ask_fuse */
    if (twin >= 0 && original >= 0)
        (void)move_entries(&transfer, twin, original);
    else if (twin >= 0)
        (void)move(parent, swap->twin, parent, swap->name, RENAME_NOREPLACE);
    (void)unlinkat(parent, swap->twin, AT_REMOVEDIR);
}

void sbx_swap_mend(struct sbx_swap *swap)
{
    sbx_autoclose int parent = open_directory(AT_FDCWD, swap->parent);
    if (parent >= 0)
        take_back(swap, parent);
    end_swap(swap);
}

static int replace_with_twin(struct sbx_swap *swap, int original, struct sbx_name from,
                             struct sbx_name to, unsigned flags)
{
    struct transfer transfer = { swap, true, sbx_filesystem_of(original) == SBX_ON_FUSE };
    struct stat st;
    struct stat named;
    if (fstat(original, &st) < 0 ||
        fstatat(from.parent, from.name, &named, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    if (named.st_ino != st.st_ino)
        return fail(ENOENT); /* another renamer was quicker */
    sbx_autoclose int twin = mkdirat(from.parent, swap->twin, S_IRWXU) < 0
                                 ? -1
                                 : open_directory(from.parent, swap->twin);
    if (twin < 0 || copy_attributes(original, &st, twin) < 0)
        return -1;
    /* More rounds take in what other processes have added meanwhile. */
    for (int round = 0; round < MAX_ROUNDS; round++) {
        if (move_entries(&transfer, original, twin) < 0)
            return -1;
        if (transfer.piecemeal && unlinkat(from.parent, from.name, AT_REMOVEDIR) < 0)
            continue;
        if (move(from.parent, swap->twin, to.parent, to.name, flags) == 0) {
            restore_times(twin, &st);
            return 0;
        }
        if (transfer.piecemeal || (errno != ENOTEMPTY && errno != EEXIST))
            return -1;
    }
    return fail(EBUSY);
}

int sbx_swap(const struct sbx_errand *errand, int original, struct sbx_name from,
             struct sbx_name to, unsigned flags)
{
    struct stat st;
    if (begin_swap(errand, from) < 0)
        return -1;
    bool dated = fstat(from.parent, &st) == 0;
    int result = replace_with_twin(errand->swap, original, from, to, flags);
    int code = errno;
    if (result < 0)
        take_back(errand->swap, from.parent);
    if (dated && (result < 0 || from.name == to.name))
        restore_times(from.parent, &st);
    end_swap(errand->swap);
    errno = code;
    return result;
}

/* Renaming onto a directory that is not empty always fails, and it thinks of EXDEV first. */
int sbx_swap_ask_fuse(const struct sbx_errand *errand, struct sbx_name directory)
{
    struct sbx_swap *swap = errand->swap;
    char ballast[2 * sizeof swap->twin];
    if (begin_swap(errand, directory) < 0)
        return -1;
    (void)snprintf(ballast, sizeof ballast, "%s/%s", swap->twin, swap->twin);
    bool stuck = mkdirat(directory.parent, swap->twin, S_IRWXU) == 0 &&
                 mkdirat(directory.parent, ballast, S_IRWXU) == 0 &&
                 move(directory.parent, directory.name, directory.parent, swap->twin, 0) < 0 &&
                 errno == EXDEV;
    (void)unlinkat(directory.parent, ballast, AT_REMOVEDIR);
    (void)unlinkat(directory.parent, swap->twin, AT_REMOVEDIR);
    end_swap(swap);
    return stuck;
}
