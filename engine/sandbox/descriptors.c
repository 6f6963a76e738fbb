#include "sandbox/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "files/contents.h"

static bool same_file(const struct stat *host, const struct stat *inside)
{
    if ((host->st_mode & S_IFMT) != (inside->st_mode & S_IFMT) || host->st_rdev != inside->st_rdev)
        return false;
    return !S_ISREG(host->st_mode) ||
           (host->st_size == inside->st_size &&
            sbx_nanoseconds(host->st_mtim) == sbx_nanoseconds(inside->st_mtim));
}

static int reopen(int fd, const char *path, int flags, const struct stat *host)
{
    struct stat inside;
    if (!path || lstat(path, &inside) < 0 || !same_file(host, &inside)) {
        errno = ENOENT;
        return -1;
    }
    flags &= O_ACCMODE | O_PATH | O_NONBLOCK;
    int copy = sbx_open(AT_FDCWD, path, flags, 0);
    if (copy >= 0 && S_ISREG(host->st_mode))
        (void)lseek(copy, lseek(fd, 0, SEEK_CUR), SEEK_SET);
    return copy;
}

/* The feeder is a copy of init, so commands cannot reach its descriptors either. */
static int feed(int fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    sbx_autoclose int output = ends[0];
    sbx_autoclose int input = ends[1];
    pid_t feeder = sbx_fork(0);
    if (feeder == 0) {
        int above = fcntl(input, F_DUPFD, 2);
        if (dup2(fd, 0) == 0 && dup2(above, 1) == 1 && syscall(SYS_close_range, 2, ~0U, 0) == 0)
            (void)sbx_copy_stream(0, 1);
        _exit(0);
    }
    return feeder < 0 ? -1 : sbx_take_fd(&output);
}

static int confine(int fd, const char *path)
{
    struct stat st;
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fstat(fd, &st) < 0)
        return -1;
    bool readonly = (flags & O_ACCMODE) == O_RDONLY;
    bool handle = S_ISDIR(st.st_mode) || (flags & O_PATH);
    bool stored = (S_ISREG(st.st_mode) && st.st_nlink > 0) || S_ISBLK(st.st_mode);
    /* Even through a writable descriptor, root must not get to chmod the host's /dev/null. */
    bool device = S_ISCHR(st.st_mode) && !isatty(fd);
    if (handle || device || (stored && readonly)) {
        int copy = reopen(fd, path, flags, &st);
        if (copy >= 0 || handle)
            return copy;
        if (readonly)
            return feed(fd);
    }
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int sbx_descriptor_confine(int fd, const char *path, struct sbx_error *err)
{
    int confined = confine(fd, path);
    if (confined < 0)
        return sbx_fail(err, errno, "give the command its open descriptor of %s",
                        path ? path : "a file");
    return confined;
}
