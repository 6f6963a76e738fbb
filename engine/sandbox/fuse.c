#include "sandbox/fuse.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"
#include "files/remove.h"
#include "sandbox/fuse_relay.h"
#include "sandbox/mounts.h"

/* Layers get fixed names, so that no character in a path can be taken for part of an option. */
#define LAYERS SBX_SCRATCH_ASIDE "/.layers"
#define DEVICE_FD "3"

struct server {
    const struct sbx_step *step;
    const struct sbx_strings *programs;
    int device;
    int error;
};

static int place(int scratch, const char *name, int mount)
{
    sbx_autoclose int owned = mount;
    if (mount < 0 || (mkdirat(scratch, name, 0755) < 0 && errno != EEXIST))
        return -1;
    sbx_autoclose int target = sbx_open(scratch, name, O_PATH | O_DIRECTORY, 0);
    return target < 0 ? -1 : sbx_mount_attach(mount, target, "");
}

static int link_layer(int layers, const char *name, const char *path)
{
    char text[PATH_MAX];
    errno = ENAMETOOLONG;
    if (snprintf(text, sizeof text, "%s%s", path[0] == '/' ? "" : "../", path) >= (int)sizeof text)
        return -1;
    return symlinkat(text, layers, name);
}

/* Whatever path a command leads the server to, it can write only in the scratch area. */
static int seal_host(void)
{
    sbx_autoclose int scratch = open(SBX_SCRATCH, O_PATH | O_DIRECTORY | O_CLOEXEC);
    sbx_autoclose int aside = open(SBX_SCRATCH_ASIDE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    sbx_autoclose int copy = scratch < 0 || aside < 0 ? -1 : sbx_mount_clone(scratch, 0);
    if (copy < 0 || sbx_mount_detach(SBX_SCRATCH) < 0 || sbx_mount_freeze("/") < 0)
        return -1;
    return sbx_mount_attach(copy, aside, "");
}

/* The source comes without the mounts below it. A server that saw itself would hang for good. */
static int arrange_layers(const struct sbx_step *step)
{
    if (seal_host() < 0)
        return -1;
    sbx_autoclose int scratch = sbx_open(AT_FDCWD, SBX_SCRATCH_ASIDE, O_PATH | O_DIRECTORY, 0);
    if (scratch < 0 || place(scratch, ".layers", sbx_mount_new("tmpfs", NULL, 0)) < 0)
        return -1;
    sbx_autoclose int layers = sbx_open(AT_FDCWD, LAYERS, O_PATH | O_DIRECTORY, 0);
    if (layers < 0)
        return -1;
    if (step->source) {
        sbx_autoclose int source = sbx_open(scratch, step->source, O_PATH | O_DIRECTORY, 0);
        if (source < 0 ||
            place(layers, "source", sbx_mount_clone(source, SBX_READ_ONLY | SBX_ALONE)) < 0)
            return -1;
    }
    const char *const others[][2] = { { "patch", step->patch },
                                      { "upper", step->upper },
                                      { "work", step->work } };
    for (size_t i = 0; (step->flags & SBX_FUSE_WHOLE) && i < SBX_COUNT(others); i++)
        if (others[i][1] && link_layer(layers, others[i][0], others[i][1]) < 0)
            return -1;
    return fchdir(layers);
}

/* The server passes on that a filesystem has no ACLs, and the kernel then denies all access. */
static bool goes_without_acls(const struct sbx_step *step)
{
    return (step->flags & SBX_SQUASH) ||
           (step->source && getxattr(step->source, "system.posix_acl_access", NULL, 0) < 0 &&
            errno == ENOTSUP);
}

static void write_options(const struct sbx_step *step, char options[static 256])
{
    bool whole = step->flags & SBX_FUSE_WHOLE;
    bool patched = whole && step->patch;
    /* Counting a directory's links would read all of it at each look-up. */
    int size = snprintf(options, 256, "static_nlink,lowerdir=%s%s%s", patched ? "patch" : "",
                        patched && step->source ? ":" : "", step->source ? "source" : "");
    /* The server is killed with the commands, so no write may wait in the kernel's cache. */
    if (whole && step->upper)
        size += snprintf(options + size, 256 - (size_t)size,
                         ",upperdir=upper,workdir=work,writeback=0,fsync=0");
    if (goes_without_acls(step))
        size += snprintf(options + size, 256 - (size_t)size, ",noacl");
    if (step->flags & SBX_SQUASH)
        (void)snprintf(options + size, 256 - (size_t)size, ",squash_to_uid=%u,squash_to_gid=%u",
                       geteuid(), getegid());
}

/* Without them it could be traced by any command, and could not read the user's closed files. */
static int carry_capabilities(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (geteuid() == 0)
        return 0;
    if (capget(&header, sets) < 0)
        return -1;
    for (size_t i = 0; i < SBX_COUNT(sets); i++)
        sets[i].inheritable = sets[i].permitted;
    if (capset(&header, sets) < 0)
        return -1;
    const int kept[] = { CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID, CAP_SYS_ADMIN };
    for (size_t i = 0; i < SBX_COUNT(kept); i++)
        if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, kept[i], 0, 0) < 0)
            return -1;
    return 0;
}

static int keep_only_device(int device)
{
    int above = fcntl(device, F_DUPFD, 4);
    if (above < 0 || dup2(above, 3) < 0)
        return -1;
    sbx_close_others(3);
    return open("/dev/null", O_RDWR) == 0 && dup2(0, 1) == 1 && dup2(0, 2) == 2 ? 0 : -1;
}

/* Signals stay blocked, so that it outlasts the TERM of a timeout and the keys of a terminal. */
static int become_server(void *argument)
{
    struct server *server = argument;
    char options[256];
    write_options(server->step, options);
    const char *words[] = { "fuse-overlayfs", "-f", "-o", options, ("/dev/fd/" DEVICE_FD), NULL };
    if (arrange_layers(server->step) == 0 && carry_capabilities() == 0 && setsid() >= 0 &&
        keep_only_device(server->device) == 0) {
        errno = ENOENT;
        for (int64_t i = 0; i < server->programs->count && errno == ENOENT; i++)
            (void)execve(server->programs->items[i], (char *const *)words, (char *[]){ NULL });
    }
    server->error = errno;
    _exit(1);
}

/* A volatile overlay that the kernel has just refused may have left a mark that stops the next. */
static int clear_work(const struct sbx_step *step)
{
    if (!step->work || !(step->flags & SBX_VOLATILE))
        return 0;
    sbx_autoclose int scratch = open(SBX_SCRATCH, O_PATH | O_DIRECTORY | O_CLOEXEC);
    sbx_autoclose int work =
        scratch < 0 ? -1 : sbx_open(scratch, step->work, O_PATH | O_DIRECTORY, 0);
    return work < 0 ? -1 : sbx_remove_tree(work, "work");
}

int sbx_fuse_leash(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    sbx_autoclose int held = ends[0];
    sbx_autoclose int leash = ends[1];
    pid_t pid = sbx_fork(0);
    if (pid == 0) {
        char byte;
        sbx_close_others(held);
        (void)setsid();
        (void)!read(held, &byte, 1);
        (void)kill(-1, SIGKILL);
        _exit(0);
    }
    return pid < 0 ? -1 : sbx_take_fd(&leash);
}

int sbx_fuse_mount(const struct sbx_step *step, const struct sbx_strings *programs)
{
    char numbers[3][16];
    sbx_autoclose int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (device < 0 || clear_work(step) < 0)
        return -1;
    (void)snprintf(numbers[0], sizeof *numbers, "%d", device);
    (void)snprintf(numbers[1], sizeof *numbers, "%u", geteuid());
    (void)snprintf(numbers[2], sizeof *numbers, "%u", getegid());
    const struct sbx_setting settings[] = { { "fd", numbers[0] },
                                            { "user_id", numbers[1] },
                                            { "group_id", numbers[2] },
                                            { "rootmode", "40000" },
                                            { "allow_other", NULL },
                                            { "default_permissions", NULL },
                                            { "subtype", "fuse-overlayfs" },
                                            { "max_read", SBX_FUSE_MAX_READ },
                                            { 0 } };
    bool writable = (step->flags & SBX_FUSE_WHOLE) && step->upper;
    sbx_autoclose int mount =
        sbx_mount_new("fuse", settings, step->flags | (writable ? 0 : SBX_READ_ONLY));
    if (mount >= 0 && !(step->flags & SBX_FUSE_WHOLE)) {
        sbx_autoclose int kernels = device;
        device = sbx_fuse_relay(kernels, goes_without_acls(step));
    }
    struct server server = { step, programs, device, 0 };
    if (mount < 0 || device < 0 || sbx_vfork(become_server, &server, CLONE_NEWNS | SIGCHLD) < 0)
        return -1;
    errno = server.error;
    /* The kernel holds this call until the server answers, or fails it when the server is gone. */
    struct stat st;
    sbx_close(&device);
    return server.error || fstat(mount, &st) < 0 ? -1 : sbx_take_fd(&mount);
}
