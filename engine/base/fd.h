/*
 * Ownership of file descriptors, and whole reads and writes. Nothing here allocates, so all of it
 * is safe between clone and exec. Failure is -1 with errno set, as from a system call.
 */
#ifndef SBX_FD_H
#define SBX_FD_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define sbx_autoclose __attribute__((cleanup(sbx_close)))
#define SBX_COUNT(array) (sizeof(array) / sizeof *(array))

/* Closes *FD if it is open, and marks it closed. Keeps errno. */
void sbx_close(int *fd);

/* Hands *FD over to the caller. */
static inline int sbx_take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* Moves FD above the standard streams, which a host that has closed one may still write to. */
int sbx_lift(int fd);

/* Closes every descriptor but KEEP. */
void sbx_close_others(int keep);

/* Like openat, but close-on-exec, and a symlink anywhere in PATH is an error. */
int sbx_open(int dir, const char *path, int flags, mode_t mode);

/* Returns the count read, which is short only at the end of the input. */
ssize_t sbx_read_all(int fd, void *buffer, size_t size);
int sbx_write_all(int fd, const void *data, size_t size);

/* Writes TEXT to an existing file, such as one of the kernel's settings. */
int sbx_write_setting(int dir, const char *path, const char *text);

/* A path that leads to what FD refers to, and then to NAME in it unless NAME is NULL. */
struct sbx_fd_path {
    char text[300];
};
struct sbx_fd_path sbx_fd_path(int fd, const char *name);

#endif
