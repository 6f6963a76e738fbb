#include "sandbox/fuse_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"

#define ACL_PREFIX "system.posix_acl_"

enum {
    DEVICE = 0,
    SERVER = 1,
    BUFFER_SIZE =
        32 << 20, /* the kernel wants room for the largest write, even with none to come */
    MAX_LISTING = 64 << 10,
    STATX_REQUEST = 52 /* from Linux 6.6 */
};

struct relay {
    void *buffer;
    bool without_acls;
    uint64_t listing_xattrs; /* the request that does so and has no answer yet, or 0 */
};

static bool is_acl(const char *key)
{
    return strncmp(key, ACL_PREFIX, strlen(ACL_PREFIX)) == 0;
}

/* The error with which we answer a request ourselves, or 0. */
static int refusal(const struct relay *relay, const struct fuse_in_header *header)
{
    const char *key = (const char *)(header + 1) + sizeof(struct fuse_getxattr_in);
    switch (header->opcode) {
    case FUSE_IOCTL:
        return ENOTTY;
    case STATX_REQUEST:
        return ENOSYS;
    case FUSE_GETXATTR:
        return relay->without_acls && is_acl(key) ? ENODATA : 0;
    default:
        return 0;
    }
}

static int pass_request(struct relay *relay)
{
    void *buffer = relay->buffer;
    struct fuse_in_header *header = buffer;
    ssize_t size = read(DEVICE, buffer, BUFFER_SIZE);
    if (size < 0)
        return errno == EAGAIN || errno == ENOENT ? 0 : -1;
    struct fuse_out_header answer = { sizeof answer, -refusal(relay, header), header->unique };
    if (answer.error) {
        (void)!write(DEVICE, &answer, sizeof answer);
        return 0;
    }
    if (header->opcode == FUSE_OPEN)
        ((struct fuse_open_in *)(header + 1))->flags &= ~O_NOATIME;
    if (relay->without_acls && header->opcode == FUSE_LISTXATTR &&
        ((struct fuse_getxattr_in *)(header + 1))->size > 0)
        relay->listing_xattrs = header->unique;
    struct fuse_read_in *listing = (void *)(header + 1);
    if ((header->opcode == FUSE_READDIR || header->opcode == FUSE_READDIRPLUS) &&
        listing->size > MAX_LISTING)
        listing->size = MAX_LISTING;
    /* Only a batch of inodes to forget can be too long, and that needs no answer. */
    return send(SERVER, buffer, (size_t)size, MSG_NOSIGNAL) >= 0 || errno == EMSGSIZE ? 0 : -1;
}

static void drop_acls(struct fuse_out_header *header)
{
    const char *end = (char *)header + header->len;
    char *kept = (char *)(header + 1);
    for (const char *key = kept, *next; key < end; key = next) {
        next = key + strnlen(key, (size_t)(end - key - 1)) + 1;
        if (!is_acl(key))
            kept = (char *)memmove(kept, key, (size_t)(next - key)) + (next - key);
    }
    header->len = (uint32_t)(kept - (char *)header);
}

/* An answer that the server splices comes in parts. */
static int pass_answer(struct relay *relay)
{
    void *buffer = relay->buffer;
    struct fuse_out_header *header = buffer;
    size_t size = 0;
    while (size < sizeof *header || size < header->len) {
        ssize_t count = read(SERVER, (char *)buffer + size, BUFFER_SIZE - size);
        if (count <= 0)
            return -1;
        size += (size_t)count;
    }
    if (relay->listing_xattrs && header->unique == relay->listing_xattrs) {
        relay->listing_xattrs = 0;
        drop_acls(header);
    }
    /* It fails if the request has been interrupted. If the mount is gone, the next read says so. */
    (void)!write(DEVICE, buffer, header->len);
    return 0;
}

static void serve(bool without_acls)
{
    struct relay relay = { .without_acls = without_acls };
    relay.buffer = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    while (relay.buffer != MAP_FAILED) {
        /* While the server's queue is full it may be waiting for us to take an answer. */
        struct pollfd room = { SERVER, POLLOUT, 0 };
        (void)poll(&room, 1, 0);
        struct pollfd sources[] = { { SERVER, room.revents ? POLLIN : POLLIN | POLLOUT, 0 },
                                    { room.revents && !relay.listing_xattrs ? DEVICE : -1, POLLIN,
                                      0 } };
        (void)poll(sources, SBX_COUNT(sources), -1);
        if (((sources[0].revents & ~POLLOUT) && pass_answer(&relay) < 0) ||
            (sources[1].revents && pass_request(&relay) < 0))
            return;
    }
}

int sbx_fuse_relay(int device, bool without_acls)
{
    int ends[2];
    if (fcntl(device, F_SETFL, O_NONBLOCK) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    sbx_autoclose int ours = ends[0];
    sbx_autoclose int servers = ends[1];
    pid_t pid = sbx_fork(0);
    if (pid == 0) {
        int above = fcntl(ours, F_DUPFD, 2);
        if (setsid() >= 0 && dup2(device, DEVICE) == DEVICE && dup2(above, SERVER) == SERVER &&
            syscall(SYS_close_range, 2, ~0U, 0) == 0)
            serve(without_acls);
        _exit(0);
    }
    return pid < 0 ? -1 : sbx_take_fd(&servers);
}
