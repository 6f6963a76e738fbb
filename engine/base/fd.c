#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

void sbx_close(int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        (void)close(sbx_take_fd(fd));
        errno = saved;
    }
}

int sbx_lift(int fd)
{
    sbx_autoclose int low = fd <= STDERR_FILENO ? fd : -1;
    return low < 0 ? fd : fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

void sbx_close_others(int keep)
{
    if (keep > 0)
        (void)syscall(SYS_close_range, 0, keep - 1, 0);
    (void)syscall(SYS_close_range, keep + 1, ~0U, 0);
}

int sbx_open(int dir, const char *path, int flags, mode_t mode)
{
    struct open_how how = { .flags = (unsigned)(flags | O_CLOEXEC),
                            .mode = mode,
                            .resolve = RESOLVE_NO_SYMLINKS };
    return (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
}

ssize_t sbx_read_all(int fd, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)buffer + done, size - done));
        if (count < 0)
            return -1;
        if (count == 0)
            break;
        done += (size_t)count;
    }
    return (ssize_t)done;
}

int sbx_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return 0;
}

int sbx_write_setting(int dir, const char *path, const char *text)
{
    sbx_autoclose int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : sbx_write_all(fd, text, strlen(text));
}

struct sbx_fd_path sbx_fd_path(int fd, const char *name)
{
    struct sbx_fd_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d%s%s", fd, name ? "/" : "",
                   name ? name : "");
    return path;
}
