/*
 * filters [ARCHITECTURE]: run by the build. Prints the seccomp filters as C arrays, since compiling
 * one takes longer than mounting four overlays. They deny only what no namespace or dropped
 * capability already does.
 */
#include <errno.h>
#include <linux/filter.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "renames/own.h"

/* The ABIs through which a process can reach the target's kernel. The list ends with 0. */
static uint32_t abis[4];

static void check(int result)
{
    if (result < 0) {
        (void)fprintf(stderr, "filters: libseccomp failed with %d\n", result);
        exit(1);
    }
}

static void find_abis(uint32_t target)
{
    check(target ? 0 : -EINVAL);
    abis[0] = target;
    if (target == SCMP_ARCH_X86_64) {
        abis[1] = SCMP_ARCH_X86;
        abis[2] = SCMP_ARCH_X32;
    } else if (target == SCMP_ARCH_AARCH64) {
        abis[1] = SCMP_ARCH_ARM;
    }
}

static scmp_filter_ctx new_filter(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    check(filter ? seccomp_arch_remove(filter, SCMP_ARCH_NATIVE) : -ENOMEM);
    for (const uint32_t *abi = abis; *abi; abi++)
        check(seccomp_arch_add(filter, *abi));
    return filter;
}

static void deny(scmp_filter_ctx filter, int code, const char *const *names)
{
    for (; *names; names++)
        check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(code), seccomp_syscall_resolve_name(*names),
                               0));
}

/* The kernel reads only the low 32 bits of these arguments. */
static void deny_argument(scmp_filter_ctx filter, int call, unsigned argument, unsigned value)
{
    check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                           SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, 0xffffffffU, value)));
}

static void print(scmp_filter_ctx filter, const char *name)
{
    FILE *code = tmpfile();
    check(code ? seccomp_export_bpf(filter, fileno(code)) : -errno);
    rewind(code);
    printf("static const struct sock_filter %s[] = {\n", name);
    for (struct sock_filter line; fread(&line, sizeof line, 1, code) == 1;)
        printf("    {%u, %u, %u, %uU},\n", line.code, line.jt, line.jf, line.k);
    printf("};\n");
    (void)fclose(code);
    seccomp_release(filter);
}

static scmp_filter_ctx base_filter(void)
{
    scmp_filter_ctx filter = new_filter();
    deny_argument(filter, SCMP_SYS(ioctl), 1, TIOCSTI);
    deny_argument(filter, SCMP_SYS(ioctl), 1, TIOCLINUX);
    deny_argument(filter, SCMP_SYS(ioctl), 1, TIOCSETD);
    /* As on a kernel built without them, which programs cope with. */
    deny(filter, ENOSYS, (const char *[]){ "add_key", "keyctl", "request_key", NULL });
    return filter;
}

static scmp_filter_ctx hearing_renames(scmp_filter_ctx filter)
{
    check(seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(rename), 0));
    check(seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(renameat), 0));
    check(seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(renameat2), 1,
                           SCMP_A5(SCMP_CMP_NE, SBX_OWN_CALL)));
    check(seccomp_rule_add(filter, SCMP_ACT_NOTIFY,
                           seccomp_syscall_resolve_name("landlock_restrict_self"), 1,
                           SCMP_A5(SCMP_CMP_NE, SBX_OWN_CALL)));
    return filter;
}

/* How the listener tells the three calls apart. One that an ABI lacks has a negative number. */
static void print_rename_calls(void)
{
    printf("static const struct { unsigned arch; int rename, renameat2; } RENAME_CALLS[] = {\n");
    for (const uint32_t *abi = abis; *abi; abi++)
        printf("    {%uU, %d, %d},\n", *abi == SCMP_ARCH_X32 ? SCMP_ARCH_X86_64 : *abi,
               seccomp_syscall_resolve_name_arch(*abi, "rename"),
               seccomp_syscall_resolve_name_arch(*abi, "renameat2"));
    printf("};\n");
}

int main(int argc, char **argv)
{
    check(seccomp_api_set(5)); /* or the build machine's kernel would decide what may be asked */
    find_abis(argc > 1 ? seccomp_arch_resolve_name(argv[1]) : seccomp_arch_native());
    printf("#include <linux/filter.h>\n");
    print(base_filter(), "BASE_FILTER");
    print(hearing_renames(base_filter()), "LISTENING_FILTER");
    print_rename_calls();

    /* Without these two, the rest of the mount calls have nothing new to attach. */
    scmp_filter_ctx mounts = new_filter();
    deny(mounts, EPERM, (const char *[]){ "mount", "fsopen", NULL });
    print(mounts, "MOUNT_FILTER");

    /* Flags that are in memory cannot be judged, and the C library then falls back to clone. */
    scmp_filter_ctx cgroups = new_filter();
    struct scmp_arg_cmp new_cgroup = SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWCGROUP, CLONE_NEWCGROUP);
    check(seccomp_rule_add(cgroups, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(unshare), 1, new_cgroup));
    check(seccomp_rule_add(cgroups, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1, new_cgroup));
    deny(cgroups, ENOSYS, (const char *[]){ "clone3", NULL });
    print(cgroups, "CGROUP_FILTER");
    return 0;
}
