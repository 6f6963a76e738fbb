/*
 * Bytes and descriptors over a Unix stream socket. Nothing here allocates or raises SIGPIPE.
 * Failure is -1 with errno set, to EPIPE if the other side has gone.
 */
#ifndef SBX_MESSAGE_H
#define SBX_MESSAGE_H

#include <stddef.h>
#include <sys/uio.h>

/* Sends all of PARTS, which it uses up. */
int sbx_send(int socket, struct iovec *parts, size_t part_count, const int *fds, int fd_count);

/* Receives just SIZE bytes. *FD_COUNT is the room in FDS, and then how many came. */
int sbx_receive(int socket, void *data, size_t size, int *fds, int *fd_count);

#endif
