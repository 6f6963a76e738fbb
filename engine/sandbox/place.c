#include "sandbox/place.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "files/contents.h"
#include "files/xattrs.h"

void sbx_place_close(struct sbx_place *place)
{
    sbx_close(&place->dir);
}

int sbx_place_find(int scratch, const char *target, struct sbx_place *place)
{
    char directory[sizeof place->directory] = ".";
    const char *slash = strrchr(target, '/');
    bool is_root = strcmp(target, "/") == 0;
    place->name = is_root ? SBX_ROOT : slash ? slash + 1 : target;
    if (slash && slash - target >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    if (slash && !is_root)
        *(char *)mempcpy(stpcpy(directory, target[0] == '/' ? SBX_ROOT : ""), target,
                         (size_t)(slash - target)) = '\0';
    if (place->dir < 0 || strcmp(directory, place->directory) != 0) {
        sbx_place_close(place);
        (void)stpcpy(place->directory, directory);
        place->dir = sbx_open(scratch, directory, O_PATH | O_DIRECTORY, 0);
    }
    return place->dir;
}

int sbx_place_date(const struct sbx_place *place, int64_t mtime)
{
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, sbx_timespec(mtime) };
    return mtime == -1 ? 0 : utimensat(place->dir, place->name, times, AT_SYMLINK_NOFOLLOW);
}

/* Gives a new file or directory the step's owner and mode, and SOURCE's xattrs if that is open. */
static int set_attributes(int fd, const struct sbx_step *step, int source)
{
    if ((step->uid >= 0 || step->gid >= 0) && fchown(fd, (uid_t)step->uid, (gid_t)step->gid) < 0)
        return -1;
    /* This is a stand-in, and tmpfs cannot hold every kind of attribute. */
    if (source >= 0)
        (void)sbx_xattrs_copy((struct sbx_file){ source, NULL }, (struct sbx_file){ fd, NULL });
    return step->mode < 0 ? 0 : fchmod(fd, (mode_t)step->mode);
}

static int make_directory(int scratch, const struct sbx_step *step, const struct sbx_place *place)
{
    mode_t mode = sbx_mode_or(step, 0755);
    if (mkdirat(place->dir, place->name, mode) < 0)
        return errno == EEXIST ? 0 : -1;
    if (!step->source && step->uid < 0 && step->gid < 0 && !(mode & (S_ISUID | S_ISGID)))
        return 0;
    sbx_autoclose int fd = sbx_open(place->dir, place->name, O_RDONLY | O_DIRECTORY, 0);
    sbx_autoclose int source =
        step->source ? sbx_open(scratch, step->source, O_RDONLY | O_DIRECTORY, 0) : -1;
    return fd < 0 ? -1 : set_attributes(fd, step, source);
}

static int make_file(int scratch, const struct sbx_step *step, const struct sbx_place *place)
{
    struct stat st = { 0 };
    sbx_autoclose int source = -1;
    if (!step->source && !step->text && step->uid < 0 && step->gid < 0) /* as a mount point is */
        return mknodat(place->dir, place->name, S_IFREG | sbx_mode_or(step, 0644), 0) < 0
                   ? -1
                   : sbx_place_date(place, step->mtime);
    if (step->source) {
        source = sbx_open(scratch, step->source, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
        if (source < 0 || fstat(source, &st) < 0)
            return -1;
    }
    sbx_autoclose int fd =
        sbx_open(place->dir, place->name, O_WRONLY | O_CREAT | O_EXCL, sbx_mode_or(step, 0644));
    if (fd < 0 || (S_ISREG(st.st_mode) && sbx_copy_contents(source, fd, &st) < 0) ||
        (step->text && sbx_write_all(fd, step->text, strlen(step->text)) < 0) ||
        set_attributes(fd, step, source) < 0)
        return -1;
    return sbx_place_date(place, step->mtime);
}

static int make_symlink(const struct sbx_step *step, const struct sbx_place *place)
{
    if (symlinkat(step->text ? step->text : "", place->dir, place->name) < 0)
        return -1;
    if (step->uid >= 0 && fchownat(place->dir, place->name, (uid_t)step->uid, (gid_t)step->gid,
                                   AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return sbx_place_date(place, step->mtime);
}

/* Another name for the first is quicker to make than another file. */
static int make_whiteouts(const struct sbx_step *step, const struct sbx_place *place)
{
    char names[2][NAME_MAX + 1] = { "" };
    sbx_autoclose int dir = sbx_open(place->dir, place->name, O_PATH | O_DIRECTORY, 0);
    for (const char *next = step->text ? step->text : ""; dir >= 0 && *next; next += *next == '/') {
        size_t size = strcspn(next, "/");
        char *name = names[names[0][0] != '\0'];
        errno = ENAMETOOLONG;
        if (size > NAME_MAX)
            return -1;
        *(char *)mempcpy(name, next, size) = '\0';
        next += size;
        if ((name == names[0] ? mknodat(dir, name, S_IFCHR, 0)
                              : linkat(dir, names[0], dir, name, 0)) < 0)
            return -1;
    }
    return dir < 0 ? -1 : 0;
}

int sbx_place_fill(int scratch, const struct sbx_step *step, const struct sbx_place *place)
{
    switch (step->op) {
    case SBX_DIRECTORY:
        return make_directory(scratch, step, place);
    case SBX_FILE:
        return make_file(scratch, step, place);
    case SBX_SYMLINK:
        return make_symlink(step, place);
    default:
        return make_whiteouts(step, place);
    }
}
