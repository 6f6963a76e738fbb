#include "base/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"

enum {
    KERNEL_MAX_FDS = 253
};

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int) * KERNEL_MAX_FDS)];
};

int sbx_send(int socket, struct iovec *parts, size_t part_count, const int *fds, int fd_count)
{
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = part_count };
    union rights rights = { 0 };
    if (fd_count > 0) {
        size_t size = sizeof(int) * (size_t)fd_count;
        rights.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
                                          .cmsg_level = SOL_SOCKET,
                                          .cmsg_type = SCM_RIGHTS };
        memcpy(CMSG_DATA(&rights.header), fds, size);
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(size);
    }
    while (message.msg_iovlen > 0) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
        if (sent < 0)
            return -1;
        for (; message.msg_iovlen > 0 && (size_t)sent >= parts->iov_len; message.msg_iovlen--)
            sent -= (ssize_t)parts++->iov_len;
        if (sent > 0)
            *parts =
                (struct iovec){ (char *)parts->iov_base + sent, parts->iov_len - (size_t)sent };
        message = (struct msghdr){ .msg_iov = parts, .msg_iovlen = message.msg_iovlen };
    }
    return 0;
}

int sbx_receive(int socket, void *data, size_t size, int *fds, int *fd_count)
{
    struct iovec part = { data, size };
    union rights rights;
    struct msghdr message = { .msg_iov = &part,
                              .msg_iovlen = 1,
                              .msg_control = &rights,
                              .msg_controllen = CMSG_LEN(sizeof(int) * (size_t)*fd_count) };
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    *fd_count = 0;
    if (count > 0 && message.msg_controllen > 0) {
        size_t bytes = rights.header.cmsg_len - CMSG_LEN(0);
        memcpy(fds, CMSG_DATA(&rights.header), bytes);
        *fd_count = (int)(bytes / sizeof(int));
    }
    if (count > 0 &&
        sbx_read_all(socket, (char *)data + count, size - (size_t)count) == (ssize_t)size - count)
        return 0;
    errno = EPIPE;
    return -1;
}
