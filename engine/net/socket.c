#include "net/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"

union endpoint {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_un local;
};

/* Returns the size of the endpoint, or 0 with errno set. */
static socklen_t parse_endpoint(const char *address, int port, union endpoint *endpoint)
{
    memset(endpoint, 0, sizeof *endpoint);
    size_t length = strlen(address);
    if ((address[0] == '/' || address[0] == '@') && length < sizeof endpoint->local.sun_path) {
        endpoint->local.sun_family = AF_UNIX;
        memcpy(endpoint->local.sun_path, address, length + 1);
        if (address[0] == '@') /* an abstract name; ours are padded with NULs, on both sides */
            endpoint->local.sun_path[0] = '\0';
        return sizeof endpoint->local;
    }
    if (inet_pton(AF_INET, address, &endpoint->ipv4.sin_addr) == 1) {
        endpoint->ipv4.sin_family = AF_INET;
        endpoint->ipv4.sin_port = htons((uint16_t)port);
        return sizeof endpoint->ipv4;
    }
    if (inet_pton(AF_INET6, address, &endpoint->ipv6.sin6_addr) == 1) {
        endpoint->ipv6.sin6_family = AF_INET6;
        endpoint->ipv6.sin6_port = htons((uint16_t)port);
        return sizeof endpoint->ipv6;
    }
    errno = EINVAL;
    return 0;
}

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

/* What a listener has set here, the sockets that it accepts inherit. */
static int open_socket(const struct sbx_interior *interior, int family, int type)
{
    int flagged = type | SOCK_NONBLOCK | SOCK_CLOEXEC;
    int fd =
        interior ? sbx_interior_socket(interior, family, flagged, 0) : socket(family, flagged, 0);
    if (fd >= 0 && family != AF_UNIX && type == SOCK_STREAM) {
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1); /* the sender has done the batching */
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1); /* only this finds a peer that vanished */
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
    }
    return fd;
}

int sbx_socket_listen(const struct sbx_interior *interior, int type, const char *address, int port,
                      struct sbx_error *err)
{
    union endpoint endpoint;
    socklen_t size = parse_endpoint(address, port, &endpoint);
    sbx_autoclose int fd = size ? open_socket(interior, endpoint.any.sa_family, type) : -1;
    if (fd >= 0 && type == SOCK_STREAM)
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (fd >= 0 && bind(fd, &endpoint.any, size) == 0 &&
        (type != SOCK_STREAM || listen(fd, SOMAXCONN) == 0))
        return sbx_take_fd(&fd);
    return address[0] == '/' ? sbx_fail(err, errno, "listen at %s", address)
                             : sbx_fail(err, errno, "listen on port %d of %s", port, address);
}

struct named_listener {
    const char *path;
    int fd;
};

static int listen_inside(void *argument, struct sbx_error *err)
{
    struct named_listener *listener = argument;
    listener->fd = sbx_socket_listen(NULL, SOCK_STREAM, listener->path, 0, err);
    return listener->fd < 0 ? listener->fd : 0;
}

int sbx_socket_listen_at(struct sbx_sandbox *sandbox, const char *path, struct sbx_error *err)
{
    struct named_listener listener = { path, -1 };
    int result = sbx_sandbox_visit(sandbox, listen_inside, &listener, err);
    return result < 0 ? result : listener.fd;
}

int sbx_socket_connect(const struct sbx_interior *interior, const char *address, int port,
                       struct sbx_error *err)
{
    union endpoint endpoint;
    /* A path may be too long for a socket's address; one through a descriptor is not. */
    bool is_long = address[0] == '/' && strlen(address) >= sizeof endpoint.local.sun_path;
    sbx_autoclose int file = is_long ? open(address, O_PATH | O_CLOEXEC) : -1;
    struct sbx_fd_path short_path = { "" };
    if (is_long)
        short_path = sbx_fd_path(file, NULL);
    socklen_t size = parse_endpoint(is_long ? short_path.text : address, port, &endpoint);
    sbx_autoclose int fd = size ? open_socket(interior, endpoint.any.sa_family, SOCK_STREAM) : -1;
    if (fd < 0 || (connect(fd, &endpoint.any, size) < 0 && errno != EINPROGRESS))
        return sbx_fail(err, errno, "connect to %s", address);
    return sbx_take_fd(&fd);
}

int sbx_socket_progress(int fd)
{
    struct pollfd state = { fd, POLLOUT, 0 };
    int code = 0;
    socklen_t size = sizeof code;
    if (poll(&state, 1, 0) <= 0)
        return -EAGAIN;
    if ((state.revents & POLLERR) && getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size) < 0)
        return -errno;
    return -code;
}
