#include "sandbox/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <net/if.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"
#include "files/owner.h"

/* Not "sbx": a signal to every process of that name is meant for the launcher alone. */
static const char INIT_NAME[] = "init";

static int raise_loopback(struct sbx_error *err)
{
    struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
    sbx_autoclose int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
        return sbx_fail(err, errno, "bring up the loopback interface");
    return 0;
}

struct network {
    struct sbx_error *err;
    int fd;
};

static int open_own_network(void *argument)
{
    struct network *network = argument;
    if (raise_loopback(network->err) == 0)
        network->fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    return 0;
}

/* Root in a container may lack CAP_NET_ADMIN, but has it over a user namespace that it makes. */
static int take_network_of_child(struct sbx_error *err)
{
    struct network network = { err, -1 };
    pid_t pid = sbx_vfork(open_own_network, &network, CLONE_NEWUSER | CLONE_NEWNET | CLONE_FILES);
    if (pid > 0)
        (void)sbx_reap(pid);
    sbx_autoclose int fd = network.fd;
    if (fd < 0 || setns(fd, CLONE_NEWNET) < 0)
        return sbx_fail(err, EPERM, "bring up the loopback interface");
    return 0;
}

static int make_network(struct sbx_error *err)
{
    struct sbx_error refusal;
    int result = raise_loopback(&refusal);
    if (result < 0 && result != -EPERM)
        *err = refusal;
    return result == -EPERM ? take_network_of_child(err) : result;
}

static int map_to_root(const char *file, unsigned id)
{
    char line[32];
    (void)snprintf(line, sizeof line, "0 %u 1", id);
    return sbx_write_setting(AT_FDCWD, file, line);
}

static int map_ids(const struct sbx_namespaces *wanted)
{
    if (!wanted->as_root)
        return sbx_map_own_ids(wanted->uid, wanted->gid);
    if (sbx_write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
        map_to_root("/proc/self/gid_map", wanted->gid) < 0)
        return -1;
    return map_to_root("/proc/self/uid_map", wanted->uid);
}

int sbx_namespaces_enter(const struct sbx_namespaces *wanted, struct sbx_error *err)
{
    if ((wanted->flags & CLONE_NEWUSER) && map_ids(wanted) < 0)
        return sbx_fail(err, errno, "map user %u into a user namespace", wanted->uid);
    if (unshare(wanted->flags & ~CLONE_NEWUSER) < 0)
        return sbx_fail(err, errno, "make namespaces");
    /* Not even as a slave: a later mount of the host's would arrive writable. */
    if (syscall(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return sbx_fail(err, errno, "make the mounts private");
    return wanted->flags & CLONE_NEWNET ? make_network(err) : 0;
}

int sbx_conceal_launcher(struct sbx_error *err)
{
    enum {
        ARGUMENTS_START_FIELD = 48
    };
    char status[2048] = "";
    sbx_autoclose int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, status, sizeof status - 1) < 0)
        return sbx_fail(err, errno, "read /proc/self/stat");
    char *field = strrchr(status, ')');
    for (int number = 2; field && number < ARGUMENTS_START_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return sbx_fail(err, EINVAL, "read /proc/self/stat");

    /* Anyone may read a command line, so it is wiped. The kernel guards the rest. */
    uintptr_t start = strtoul(field, &field, 10);
    size_t size = strtoul(field, NULL, 10) - start;
    char *arguments = (char *)start; // NOLINT(performance-no-int-to-ptr)
    memset(arguments, 0, size);
    if (size >= sizeof INIT_NAME)
        memcpy(arguments, INIT_NAME, sizeof INIT_NAME);
    if (prctl(PR_SET_NAME, INIT_NAME) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return sbx_fail(err, errno, "protect init's memory");
    return 0;
}
