#include "renames/call.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "filters.h" /* written by tools/filters.c */

enum {
    USUAL_PATH = 256,
    ANCHOR_SIZE = 48
};

int sbx_vantage_open(struct sbx_vantage *vantage)
{
    char self[16] = "";
    vantage->root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    vantage->proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (vantage->root < 0 || readlinkat(vantage->proc, "self", self, sizeof self - 1) < 0)
        return -1;
    vantage->renumbered = strtol(self, NULL, 10) != getpid();
    return 0;
}

/* Only a process has a pidfd, so it stands in for its threads. Its id is nearly always below
 * theirs. */
static pid_t number_in_proc(const struct sbx_vantage *vantage, pid_t thread)
{
    char path[ANCHOR_SIZE];
    char text[1024] = "";
    pid_t process = thread;
    while (process > 1 && tgkill(process, thread, 0) < 0 && errno == ESRCH)
        process--;
    sbx_autoclose int handle = (int)syscall(SYS_pidfd_open, process, 0);
    (void)snprintf(path, sizeof path, "self/fdinfo/%d", handle);
    sbx_autoclose int fd = process > 1 ? openat(vantage->proc, path, O_RDONLY | O_CLOEXEC) : -1;
    const char *line = read(fd, text, sizeof text - 1) > 0 ? strstr(text, "\nPid:") : NULL;
    return line ? (pid_t)strtol(line + strlen("\nPid:"), NULL, 10) : 0;
}

bool sbx_call_enters_landlock(const struct seccomp_notif *notice)
{
    const int x32 = 1 << 30; /* but for this bit, a new call has one number in every ABI */
    return (notice->data.nr & ~x32) == SYS_landlock_restrict_self;
}

void sbx_call_decode(struct sbx_call *call, const struct sbx_vantage *vantage,
                     const struct seccomp_notif *notice)
{
    const struct seccomp_data *data = &notice->data;
    uint64_t mask = data->arch & __AUDIT_ARCH_64BIT ? UINT64_MAX : UINT32_MAX;
    bool has_directories = true;
    call->vantage = vantage;
    call->thread = (pid_t)notice->pid;
    call->in_proc = vantage->renumbered ? number_in_proc(vantage, call->thread) : call->thread;
    call->flags = 0;
    for (size_t i = 0; i < SBX_COUNT(RENAME_CALLS); i++) {
        if (RENAME_CALLS[i].arch == data->arch && RENAME_CALLS[i].rename == data->nr)
            has_directories = false;
        if (RENAME_CALLS[i].arch == data->arch && RENAME_CALLS[i].renameat2 == data->nr)
            call->flags = (unsigned)data->args[4];
    }
    call->from.dir = has_directories ? (int)data->args[0] : AT_FDCWD;
    call->from.address = data->args[has_directories ? 1 : 0] & mask;
    call->to.dir = has_directories ? (int)data->args[2] : AT_FDCWD;
    call->to.address = data->args[has_directories ? 3 : 1] & mask;
}

/* A read stops short where the caller's memory ends. */
static bool fetch(const struct sbx_call *call, struct sbx_operand *operand, size_t size)
{
    struct iovec ours = { operand->path, size };
    struct iovec theirs = { (void *)(uintptr_t)operand->address, size };
    ssize_t count = process_vm_readv(call->thread, &ours, 1, &theirs, 1, 0);
    return count > 0 && memchr(operand->path, '\0', (size_t)count);
}

int sbx_call_read(const struct sbx_call *call, struct sbx_operand *operand)
{
    if (!fetch(call, operand, USUAL_PATH) && !fetch(call, operand, PATH_MAX)) {
        errno = EFAULT;
        return -1;
    }
    char *end = strchr(operand->path, '\0');
    while (end > operand->path && end[-1] == '/')
        *--end = '\0';
    const char *slash = strrchr(operand->path, '/');
    const char *name = operand->name = slash ? slash + 1 : operand->path;
    errno = EINVAL;
    return *name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 ? 0 : -1;
}

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/*
 * Writes the link in /proc from which the operand starts, and returns the rest of its path. For us
 * "self" is the wrong process, so a path through the caller's descriptors is taken apart here.
 */
static const char *find_anchor(const struct sbx_call *call, const struct sbx_operand *operand,
                               char anchor[static ANCHOR_SIZE])
{
    static const char *const own_descriptors[] = { "/proc/self/fd/", "/proc/thread-self/fd/",
                                                   "/dev/fd/" };
    const char *rest = operand->path;
    long dir = operand->dir;
    for (size_t i = 0; *rest == '/' && i < SBX_COUNT(own_descriptors); i++) {
        const char *number = after(rest, own_descriptors[i]);
        char *end = NULL;
        long fd = number ? strtol(number, &end, 10) : -1;
        if (fd >= 0 && end > number && *end == '/') {
            dir = fd;
            rest = end + strspn(end, "/");
        }
    }
    if (*rest == '/' || dir == AT_FDCWD)
        (void)snprintf(anchor, ANCHOR_SIZE, "%d/%s", call->in_proc, *rest == '/' ? "root" : "cwd");
    else
        (void)snprintf(anchor, ANCHOR_SIZE, "%d/fd/%ld", call->in_proc, dir);
    return rest;
}

int sbx_call_glance(const struct sbx_call *call, const struct sbx_operand *operand,
                    struct statx *st)
{
    char joined[ANCHOR_SIZE + PATH_MAX];
    const char *rest = find_anchor(call, operand, joined);
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    unsigned wanted = STATX_TYPE | STATX_INO | STATX_NLINK | STATX_BTIME | STATX_MNT_ID;
    /* This spares the way through /proc. Another root hardly has a directory where we have a file.
     */
    if (*rest == '/' && statx(AT_FDCWD, rest, flags, STATX_TYPE, st) == 0 && !S_ISDIR(st->stx_mode))
        return 0;
    (void)stpcpy(stpcpy(strchr(joined, '\0'), "/"), rest);
    return statx(call->vantage->proc, joined, flags, wanted, st);
}

int sbx_call_open_proc(const struct sbx_call *call, const char *entry, int flags)
{
    char path[ANCHOR_SIZE];
    (void)snprintf(path, sizeof path, "%d/%s", call->in_proc, entry);
    return openat(call->vantage->proc, path, flags | O_CLOEXEC);
}

bool sbx_call_shares_mounts(const struct sbx_call *call)
{
    struct stat ours;
    struct stat theirs;
    sbx_autoclose int mounts = sbx_call_open_proc(call, "ns/mnt", O_PATH);
    return fstat(mounts, &theirs) == 0 &&
           fstatat(call->vantage->proc, "self/ns/mnt", &ours, 0) == 0 &&
           ours.st_ino == theirs.st_ino;
}

static int open_directory(int dir, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = { .flags = (unsigned)(flags | O_PATH | O_DIRECTORY | O_CLOEXEC),
                            .resolve = resolve | RESOLVE_NO_MAGICLINKS };
    return (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
}

static int change_root(int root)
{
    return fchdir(root) < 0 ? -1 : chroot(".");
}

static int open_from(const struct sbx_call *call, const char *anchor, const char *path, int flags)
{
    sbx_autoclose int start = openat(call->vantage->proc, anchor, O_PATH | O_CLOEXEC);
    if (start < 0)
        return -1;
    int fd = open_directory(start, path, flags, *path == '/' ? RESOLVE_IN_ROOT : RESOLVE_BENEATH);
    if (fd >= 0 || (errno != EXDEV && errno != EAGAIN))
        return fd;
    /* It goes through ".." or an absolute link, and so depends on the caller's root. */
    sbx_autoclose int root = sbx_call_open_proc(call, "root", O_PATH);
    if (root >= 0 && change_root(root) == 0)
        fd = open_directory(start, path, flags, 0);
    int code = errno;
    if (change_root(call->vantage->root) < 0)
        _exit(1);
    errno = code;
    return fd;
}

int sbx_call_open(const struct sbx_call *call, const struct sbx_operand *operand)
{
    char anchor[ANCHOR_SIZE];
    const char *rest = find_anchor(call, operand, anchor);
    return open_from(call, anchor, rest, O_NOFOLLOW);
}

int sbx_call_open_parent(const struct sbx_call *call, const struct sbx_operand *operand)
{
    char anchor[ANCHOR_SIZE];
    char parent[PATH_MAX + 1];
    const char *rest = find_anchor(call, operand, anchor);
    (void)stpcpy(mempcpy(parent, rest, (size_t)(operand->name - rest)), ".");
    return open_from(call, anchor, parent, 0);
}
