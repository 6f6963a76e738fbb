#include "net/interior.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/nsfs.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/fd.h"

enum {
    LOOPBACK_INDEX = 1, /* in every network namespace */
};

static int take_network(void *argument, struct sbx_error *err)
{
    struct sbx_interior *interior = argument;
    sbx_autoclose int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || (interior->network = ioctl(fd, SIOCGSKNS)) < 0)
        return sbx_fail(err, errno, "open the sandbox's network");
    return 0;
}

int sbx_interior_open(struct sbx_interior *interior, struct sbx_sandbox *sandbox,
                      struct sbx_error *err)
{
    *interior = (struct sbx_interior){ -1, -1 };
    if (!(sandbox->namespaces & CLONE_NEWNET))
        return sbx_fail(err, EINVAL, "open the network of a sandbox that shares the host's");
    if (sbx_sandbox_visit(sandbox, take_network, interior, err) < 0)
        return -err->code;
    if ((sandbox->namespaces & CLONE_NEWUSER) &&
        (interior->user = ioctl(interior->network, NS_GET_USERNS)) < 0)
        return sbx_fail(err, errno, "open the sandbox's user namespace");
    return 0;
}

struct errand {
    const struct sbx_interior *interior;
    int family, type, protocol;
    int fd, code;
};

static int fetch_socket(void *argument)
{
    struct errand *errand = argument;
    if ((errand->interior->user < 0 || setns(errand->interior->user, CLONE_NEWUSER) == 0) &&
        setns(errand->interior->network, CLONE_NEWNET) == 0)
        errand->fd = socket(errand->family, errand->type, errand->protocol);
    errand->code = errno;
    return 0;
}

/* Not by a visit: that asks init, over a socket on which the launcher may be speaking. */
int sbx_interior_socket(const struct sbx_interior *interior, int family, int type, int protocol)
{
    struct errand errand = { interior, family, type, protocol, -1, ESRCH };
    pid_t pid = sbx_vfork(fetch_socket, &errand, CLONE_FILES);
    if (pid < 0)
        return -1;
    (void)sbx_reap(pid);
    errno = errand.code;
    return errand.fd;
}

/* HEADER begins a request of SIZE bytes to make something. */
static int ask_kernel(int netlink, struct nlmsghdr *header, size_t size)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } reply;
    header->nlmsg_len = (uint32_t)size;
    header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
    if (send(netlink, header, size, 0) < 0 || recv(netlink, &reply, sizeof reply, 0) < 0)
        return -1;
    errno = -reply.result.error;
    return reply.result.error ? -1 : 0;
}

static int add_address(int netlink, struct in_addr address)
{
    struct {
        struct nlmsghdr header;
        struct ifaddrmsg message;
        struct rtattr attribute;
        struct in_addr address;
    } request = { { .nlmsg_type = RTM_NEWADDR },
                  { .ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_INDEX },
                  { RTA_LENGTH(sizeof address), IFA_LOCAL },
                  address };
    return ask_kernel(netlink, &request.header, sizeof request);
}

/* ip route add local default dev lo src SOURCE */
static int add_route(int netlink, struct in_addr source)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg message;
        struct rtattr device_attribute;
        int device;
        struct rtattr source_attribute;
        struct in_addr source;
    } request = { { .nlmsg_type = RTM_NEWROUTE },
                  { .rtm_family = AF_INET,
                    .rtm_table = RT_TABLE_LOCAL,
                    .rtm_protocol = RTPROT_STATIC,
                    .rtm_scope = RT_SCOPE_HOST,
                    .rtm_type = RTN_LOCAL },
                  { RTA_LENGTH(sizeof(int)), RTA_OIF },
                  LOOPBACK_INDEX,
                  { RTA_LENGTH(sizeof source), RTA_PREFSRC },
                  source };
    return ask_kernel(netlink, &request.header, sizeof request);
}

/*
 * The answer to a SYN for a closed port is the one reset whose sequence number is 0. Bound to the
 * route's source, the socket neither sees nor slows the traffic of 127.0.0.0/8.
 */
static int keep_only_refusals(int raw, struct in_addr source)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, 13), /* TCP flags */
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_RST | TH_ACK, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, 4), /* sequence number */
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 128),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog program = { SBX_COUNT(code), code };
    struct sockaddr_in own = { .sin_family = AF_INET, .sin_addr = source };
    if (bind(raw, (struct sockaddr *)&own, sizeof own) < 0)
        return -1;
    return setsockopt(raw, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

int sbx_interior_capture(const struct sbx_interior *interior, const char *address,
                         struct sbx_error *err)
{
    struct in_addr own;
    if (inet_pton(AF_INET, address, &own) != 1)
        return sbx_fail(err, EINVAL, "give the sandbox the address %s", address);
    sbx_autoclose int netlink =
        sbx_interior_socket(interior, AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (netlink < 0 || add_address(netlink, own) < 0 || add_route(netlink, own) < 0)
        return sbx_fail(err, errno, "route the sandbox's addresses to its loopback");
    sbx_autoclose int raw = sbx_interior_socket(
        interior, AF_INET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_TCP);
    if (raw < 0 || keep_only_refusals(raw, own) < 0)
        return sbx_fail(err, errno, "watch for refused connections");
    return sbx_take_fd(&raw);
}

void sbx_interior_close(struct sbx_interior *interior)
{
    sbx_close(&interior->network);
    sbx_close(&interior->user);
}
