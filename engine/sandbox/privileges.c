#include "sandbox/privileges.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "filters.h" /* written by tools/filters.c */
#include "renames/own.h"

/* Landlock, from the kernel's <linux/landlock.h>, which distributions ship in older versions. */
enum {
    LANDLOCK_QUERY_VERSION = 1,
    LANDLOCK_PATH_RULE = 1,
    LANDLOCK_ABSTRACT_SOCKETS = 1 << 0,
    LANDLOCK_SIGNALS = 1 << 1,
    LANDLOCK_REPARENT = 1 << 13,
    LANDLOCK_NAMED_SOCKETS = 1 << 16,
};

struct landlock_ruleset {
    uint64_t filesystem, network, scopes;
};

struct __attribute__((packed)) landlock_path_rule {
    uint64_t allowed;
    int32_t fd;
};

int sbx_landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_QUERY_VERSION);
    return abi < 0 ? 0 : (int)abi;
}

static int allow_path(int ruleset, const char *path, uint64_t rights, struct sbx_error *err)
{
    sbx_autoclose int fd = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_rule rule = { rights, fd };
    if (fd < 0 || syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_PATH_RULE, &rule, 0) < 0)
        return sbx_fail(err, errno, "allow %s in Landlock", path);
    return 0;
}

static int enter_landlock(const struct sbx_plan *plan, struct sbx_error *err)
{
    struct landlock_ruleset wanted = {
        .filesystem =
            plan->guards & SBX_SCOPE_SOCKETS ? LANDLOCK_NAMED_SOCKETS | LANDLOCK_REPARENT : 0,
        .scopes = (plan->guards & SBX_SCOPE_ABSTRACT ? LANDLOCK_ABSTRACT_SOCKETS : 0) |
                  (plan->guards & SBX_SCOPE_SIGNALS ? LANDLOCK_SIGNALS : 0),
    };
    if (!wanted.filesystem && !wanted.scopes)
        return 0;
    sbx_autoclose int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &wanted, sizeof wanted, 0);
    if (ruleset < 0)
        return sbx_fail(err, errno, "make a Landlock ruleset");
    if (wanted.filesystem) {
        /* Any rule about files forbids moving them between directories, unless it says otherwise.
         */
        if (allow_path(ruleset, "/", LANDLOCK_REPARENT, err) < 0)
            return -err->code;
        for (int64_t i = 0; i < plan->sockets.count; i++)
            if (allow_path(ruleset, plan->sockets.items[i], LANDLOCK_NAMED_SOCKETS, err) < 0)
                return -err->code;
    }
    if (syscall(SYS_landlock_restrict_self, ruleset, 0, 0, 0, 0, SBX_OWN_CALL) < 0)
        return sbx_fail(err, errno, "enter a Landlock ruleset");
    return 0;
}

static int load_filter(const struct sock_filter *code, size_t count, unsigned flags)
{
    struct sock_fprog program = { (unsigned short)count, (struct sock_filter *)code };
    /* Before Linux 5.16 a filter also switches on slow mitigations that a bare command lacks. */
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
}

static int listen_for_renames(void)
{
    /* From Linux 5.19: once a call has been heard, only a fatal signal interrupts it. */
    const unsigned steadfast = 1U << 5;
    int listener = load_filter(LISTENING_FILTER, SBX_COUNT(LISTENING_FILTER),
                               SECCOMP_FILTER_FLAG_NEW_LISTENER | steadfast);
    if (listener >= 0 || errno != EINVAL)
        return listener;
    return load_filter(LISTENING_FILTER, SBX_COUNT(LISTENING_FILTER),
                       SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

int sbx_privileges_filter(int *listener, struct sbx_error *err)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return sbx_fail(err, errno, "set no_new_privs");
    if (listener && (*listener = listen_for_renames()) >= 0)
        return 0;
    if (load_filter(BASE_FILTER, SBX_COUNT(BASE_FILTER), 0) < 0)
        return sbx_fail(err, errno, "load the system call filter");
    return 0;
}

/* libcap's cap_t calls would allocate. */
struct capabilities {
    uint64_t effective, permitted;
};

static struct capabilities get_capabilities(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    (void)capget(&header, sets);
    return (struct capabilities){ sets[0].effective | (uint64_t)sets[1].effective << 32,
                                  sets[0].permitted | (uint64_t)sets[1].permitted << 32 };
}

static int set_capabilities(uint64_t effective, uint64_t permitted)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        { (uint32_t)effective, (uint32_t)permitted, 0 },
        { (uint32_t)(effective >> 32), (uint32_t)(permitted >> 32), 0 },
    };
    return capset(&header, sets);
}

int sbx_may_administer(void)
{
    return (get_capabilities().effective >> CAP_SYS_ADMIN & 1) != 0;
}

int sbx_privileges_wield(uint64_t wanted)
{
    uint64_t permitted = get_capabilities().permitted;
    return set_capabilities(permitted & wanted, permitted);
}

int sbx_privileges_shed(void)
{
    struct capabilities held = get_capabilities();
    return held.effective == held.permitted ? 0 : set_capabilities(held.effective, held.effective);
}

static int keep_capabilities(const struct sbx_strings *names, uint64_t spare, struct sbx_error *err)
{
    uint64_t kept = 0;
    for (int64_t i = 0; i < names->count; i++) {
        cap_value_t value;
        if (cap_from_name(names->items[i], &value) < 0 || value >= 64)
            return sbx_fail(err, EINVAL, "keep the capability %s", names->items[i]);
        kept |= UINT64_C(1) << value;
    }
    /* Under no_new_privs only uid 0 could regain anything from the bounding set. */
    for (cap_value_t value = 0; geteuid() == 0 && value < cap_max_bits(); value++)
        if (!(kept >> value & 1) && cap_drop_bound(value) < 0)
            return sbx_fail(err, errno, "drop capability %d", value);

    uint64_t permitted = get_capabilities().permitted;
    if (set_capabilities(permitted & kept, permitted & (kept | spare)) < 0)
        return sbx_fail(err, errno, "drop the capabilities");
    return 0;
}

int sbx_privileges_drop(const struct sbx_plan *plan, struct sbx_error *err)
{
    /* To read a caller's paths, even under Yama, and to rebuild whatever the modes are. */
    const uint64_t for_renames = 1U << CAP_SYS_PTRACE | 1U << CAP_SYS_CHROOT | 1U << CAP_CHOWN |
                                 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID;
    if (enter_landlock(plan, err) < 0)
        return -err->code;
    if ((plan->guards & SBX_DENY_MOUNTS) &&
        load_filter(MOUNT_FILTER, SBX_COUNT(MOUNT_FILTER), 0) < 0)
        return sbx_fail(err, errno, "load the filter against mounts");
    if ((plan->guards & SBX_DENY_CGROUPS) &&
        load_filter(CGROUP_FILTER, SBX_COUNT(CGROUP_FILTER), 0) < 0)
        return sbx_fail(err, errno, "load the filter against cgroup namespaces");
    return keep_capabilities(&plan->capabilities,
                             plan->guards & SBX_CARRY_RENAMES ? for_renames : 0, err);
}
