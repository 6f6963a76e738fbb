#include "files/remove.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "files/listing.h"
#include "files/owner.h"

/* Deeper directories are moved up to the top, which bounds both the stack and the open fds. */
enum {
    MAX_DEPTH = 16
};

struct removal {
    int top;
    unsigned long hoisted;
};

/* Opens a doomed directory, after making it one that its owner can empty. */
static int open_for_emptying(int dir, const char *name)
{
    struct stat st;
    sbx_autoclose int handle = (int)sbx_as_owner(
        SYS_openat, dir, (long)name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC, 0, 0);
    if (handle < 0 || fstat(handle, &st) < 0)
        return -1;
    if ((st.st_mode & S_IRWXU) != S_IRWXU)
        (void)chmod(sbx_fd_path(handle, NULL).text, S_IRWXU);
    return openat(handle, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int hoist(struct removal *removal, int dir, const char *name)
{
    for (;;) {
        char spare[32];
        (void)snprintf(spare, sizeof spare, ".deep%lu", removal->hoisted++);
        if (renameat(dir, name, removal->top, spare) == 0)
            return 0;
        if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
            return -1;
    }
}

static int remove_entry(struct removal *removal, int dir, const char *name, int depth);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int empty(struct removal *removal, int dir, const char *name, int depth)
{
    sbx_autoclose int fd = open_for_emptying(dir, name);
    if (fd < 0)
        return errno == ENOENT ? 0 : -1;
    if (depth == 0)
        removal->top = fd;
    for (bool again = true; again;) {
        unsigned long hoisted = removal->hoisted;
        struct sbx_listing listing;
        sbx_listing_start(&listing, fd);
        for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));)
            if (remove_entry(removal, fd, entry->d_name, depth + 1) < 0)
                return -1;
        again = depth == 0 && hoisted != removal->hoisted;
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static int remove_entry(struct removal *removal, int dir, const char *name, int depth)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    /* A mount point gives EBUSY here, so it is never entered. */
    if (unlinkat(dir, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
        return 0;
    if (errno != ENOTEMPTY && errno != EEXIST)
        return -1;
    if (depth == MAX_DEPTH) {
        sbx_autoclose int writable = open_for_emptying(dir, name);
        return writable < 0 ? -1 : hoist(removal, dir, name);
    }
    if (empty(removal, dir, name, depth) < 0)
        return -1;
    return unlinkat(dir, name, AT_REMOVEDIR) == 0 || errno == ENOENT ? 0 : -1;
}

int sbx_empty_tree(int dir, const char *name)
{
    struct removal removal = { .top = -1 };
    return empty(&removal, dir, name, 0);
}

int sbx_remove_tree(int dir, const char *name)
{
    struct removal removal = { .top = -1 };
    return remove_entry(&removal, dir, name, 0);
}
