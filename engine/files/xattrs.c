#include "files/xattrs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "files/owner.h"

struct keys {
    ssize_t size;
    char text[XATTR_LIST_MAX];
};

#define EACH_KEY(key, keys)                                                                        \
    for (const char *(key) = (keys).text; (key) < (keys).text + (keys).size;                       \
         (key) += strlen(key) + 1)

/* Asking with a small buffer first spares the kernel a large allocation for each file. */
enum {
    USUAL_SIZE = 512
};

static long call(struct sbx_file file, long by_fd, long by_path, long a, long b, long c)
{
    if (!file.name)
        return sbx_as_owner(by_fd, file.fd, a, b, c, 0);
    struct sbx_fd_path path = sbx_fd_path(file.fd, file.name);
    return sbx_as_owner(by_path, (long)path.text, a, b, c, 0);
}

static ssize_t list_into(struct sbx_file file, char *text, long size)
{
    /* From Linux 6.13. It runs for each file of an apply, and a path through /proc takes longer. */
    enum {
        LISTXATTRAT = 465
    };
    long count =
        file.name ? syscall(LISTXATTRAT, file.fd, file.name, AT_SYMLINK_NOFOLLOW, text, size) : -1;
    return count >= 0 ? count : call(file, SYS_flistxattr, SYS_llistxattr, (long)text, size, 0);
}

static int list(struct sbx_file file, struct keys *keys)
{
    keys->size = list_into(file, keys->text, USUAL_SIZE);
    if (keys->size < 0 && errno == ERANGE)
        keys->size = list_into(file, keys->text, sizeof keys->text);
    if (keys->size < 0 && errno == ENOTSUP)
        keys->size = 0;
    return keys->size < 0 ? -1 : 0;
}

ssize_t sbx_xattr_get(struct sbx_file file, const char *key, void *value, size_t size)
{
    return call(file, SYS_fgetxattr, SYS_lgetxattr, (long)key, (long)value, (long)size);
}

int sbx_xattr_set(struct sbx_file file, const char *key, const void *value, size_t size)
{
    return (int)call(file, SYS_fsetxattr, SYS_lsetxattr, (long)key, (long)value, (long)size);
}

int sbx_xattr_remove(struct sbx_file file, const char *key)
{
    return (int)call(file, SYS_fremovexattr, SYS_lremovexattr, (long)key, 0, 0);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_overlays(const char *key)
{
    return starts_with(key, "user.overlay.") || starts_with(key, "trusted.overlay.") ||
           starts_with(key, "user.fuseoverlayfs.");
}

/* A security label or an NFS ACL comes from the place where a file is, not from a command. */
static bool is_carried(const char *key)
{
    return !is_overlays(key) && strcmp(key, "security.selinux") != 0 &&
           !starts_with(key, "system.nfs4_");
}

static bool has_key(const struct keys *keys, const char *wanted)
{
    EACH_KEY(key, *keys)
    if (strcmp(key, wanted) == 0)
        return true;
    return false;
}

int sbx_xattrs_copy(struct sbx_file from, struct sbx_file to)
{
    struct keys wanted;
    struct keys present;
    char value[XATTR_SIZE_MAX];
    if (list(from, &wanted) < 0 || list(to, &present) < 0)
        return -1;
    EACH_KEY(key, present)
    if (is_carried(key) && !has_key(&wanted, key) && sbx_xattr_remove(to, key) < 0)
        return -1;
    EACH_KEY(key, wanted)
    {
        if (!is_carried(key))
            continue;
        ssize_t size = sbx_xattr_get(from, key, value, sizeof value);
        if (size < 0 || sbx_xattr_set(to, key, value, (size_t)size) < 0)
            return -1;
    }
    return 0;
}

int sbx_xattrs_equal(struct sbx_file one, struct sbx_file other)
{
    struct keys ones;
    struct keys others;
    char values[2][XATTR_SIZE_MAX];
    if (list(one, &ones) < 0 || list(other, &others) < 0)
        return -1;
    EACH_KEY(key, others)
    if (is_carried(key) && !has_key(&ones, key))
        return 0;
    EACH_KEY(key, ones)
    {
        if (!is_carried(key))
            continue;
        ssize_t size = sbx_xattr_get(one, key, values[0], XATTR_SIZE_MAX);
        if (size < 0)
            return -1;
        if (sbx_xattr_get(other, key, values[1], XATTR_SIZE_MAX) != size ||
            memcmp(values[0], values[1], (size_t)size) != 0)
            return 0;
    }
    return 1;
}

static int inherit(struct sbx_file from, const char *theirs, struct sbx_file to, const char *ours)
{
    char value[XATTR_SIZE_MAX];
    ssize_t size = sbx_xattr_get(from, theirs, value, sizeof value);
    if (size < 0 || sbx_xattr_get(to, ours, NULL, 0) >= 0)
        return 0;
    return sbx_xattr_set(to, ours, value, (size_t)size) == 0 ? 1
           : errno == ENOTSUP || errno == EINVAL             ? 0
                                                             : -1;
}

int sbx_xattrs_inherit_acls(struct sbx_file from, struct sbx_file to, bool is_new,
                            bool is_directory)
{
    const char *own = "system.posix_acl_access";
    const char *passed_on = "system.posix_acl_default";
    int given = inherit(from, is_new ? passed_on : own, to, own);
    return given | (given >= 0 && is_directory ? inherit(from, passed_on, to, passed_on) : 0);
}

int sbx_xattrs_strip(struct sbx_file file)
{
    struct keys keys;
    if (list(file, &keys) < 0)
        return -1;
    EACH_KEY(key, keys)
    if (is_overlays(key) && sbx_xattr_remove(file, key) < 0)
        return -1;
    return 0;
}
