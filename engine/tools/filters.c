/*
 * Run by the build: prints the seccomp filters as C arrays, since compiling one takes longer than
 * mounting four overlays. They deny only what no namespace or dropped capability already does.
 */
#include <errno.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

static void check(int result)
{
    if (result < 0) {
        (void)fprintf(stderr, "filters: libseccomp failed with %d\n", result);
        exit(1);
    }
}

/* A process can reach the kernel through each of these, so each needs the same rules. */
static scmp_filter_ctx new_filter(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    check(filter ? 0 : -ENOMEM);
    if (seccomp_arch_native() == SCMP_ARCH_X86_64) {
        check(seccomp_arch_add(filter, SCMP_ARCH_X86));
        check(seccomp_arch_add(filter, SCMP_ARCH_X32));
    } else if (seccomp_arch_native() == SCMP_ARCH_AARCH64) {
        check(seccomp_arch_add(filter, SCMP_ARCH_ARM));
    }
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

int main(void)
{
    scmp_filter_ctx base = new_filter();
    deny_argument(base, SCMP_SYS(ioctl), 1, TIOCSTI);
    deny_argument(base, SCMP_SYS(ioctl), 1, TIOCLINUX);
    deny_argument(base, SCMP_SYS(ioctl), 1, TIOCSETD);
    /* As on a kernel built without them, which programs cope with. */
    deny(base, ENOSYS, (const char *[]){ "add_key", "keyctl", "request_key", NULL });
    print(base, "BASE_FILTER");

    /* Without these two, the rest of the mount calls have nothing new to attach. */
    scmp_filter_ctx mounts = new_filter();
    deny(mounts, EPERM, (const char *[]){ "mount", "fsopen", NULL });
    print(mounts, "MOUNT_FILTER");
    return 0;
}
