#include "renames/verdict.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "files/listing.h"
#include "sandbox/privileges.h"

struct side {
    int parent;
    const char *name;
    struct statx above, entry; /* the entry's mode is 0 if it is absent */
};

static bool may_be_stuck(const struct sbx_call *call, struct sbx_operand *operand,
                         struct sbx_mount_memory *memory)
{
    struct statx st;
    if (sbx_call_read(call, operand) < 0)
        return false;
    bool seen = sbx_call_glance(call, operand, &st) == 0;
    if (seen && sbx_is_plainly_free(memory, &st))
        return false;
    sbx_autoclose int fd = sbx_call_open(call, operand);
    if (fd < 0)
        return false;
    if (seen && !sbx_knows_mount(memory, &st) && sbx_call_shares_mounts(call))
        sbx_learn_mount(memory, fd);
    enum sbx_filesystem filesystem = sbx_filesystem_of(fd);
    return filesystem == SBX_ON_FUSE ||
           (filesystem == SBX_ON_OVERLAYFS && sbx_is_merged_directory(fd));
}

bool sbx_needs_help(struct sbx_call *call, struct sbx_mount_memory *memory)
{
    if (call->flags != 0 && call->flags != RENAME_NOREPLACE && call->flags != RENAME_EXCHANGE)
        return false;
    return may_be_stuck(call, &call->from, memory) ||
           (call->flags == RENAME_EXCHANGE && may_be_stuck(call, &call->to, memory));
}

static int look(int dir, const char *name, struct statx *st)
{
    return statx(dir, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                 STATX_BASIC_STATS | STATX_MNT_ID, st);
}

static bool is_same(const struct statx *one, const struct statx *other)
{
    return one->stx_ino == other->stx_ino && one->stx_dev_major == other->stx_dev_major &&
           one->stx_dev_minor == other->stx_dev_minor;
}

static int find_side(const struct sbx_call *call, struct sbx_operand *operand, struct side *side)
{
    if (sbx_call_read(call, operand) < 0 ||
        (side->parent = sbx_call_open_parent(call, operand)) < 0)
        return -1;
    side->name = operand->name;
    if (look(side->parent, "", &side->above) < 0 ||
        (look(side->parent, side->name, &side->entry) < 0 && errno != ENOENT))
        return -1;
    return side->entry.stx_attributes & STATX_ATTR_MOUNT_ROOT ? -1 : 0;
}

static void close_side(struct side *side)
{
    sbx_close(&side->parent);
}

#define autoclose_side __attribute__((cleanup(close_side)))

/* Whether INNER's name is somewhere below OUTER's entry. */
static bool is_below(const struct side *inner, const struct side *outer)
{
    struct statx st = inner->above;
    sbx_autoclose int dir = fcntl(inner->parent, F_DUPFD_CLOEXEC, 0);
    while (!is_same(&st, &outer->entry)) {
        struct statx last = st;
        sbx_autoclose int below = dir;
        dir = openat(below, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
        if ((st.stx_attributes & STATX_ATTR_MOUNT_ROOT) || look(dir, "", &st) < 0 ||
            is_same(&st, &last))
            return false;
    }
    return true;
}

static bool is_well_formed(const struct side *from, const struct side *to, unsigned flags)
{
    mode_t target = to->entry.stx_mode;
    if (!from->entry.stx_mode || from->above.stx_mnt_id != to->above.stx_mnt_id ||
        (target && is_same(&from->entry, &to->entry)) || is_below(to, from) ||
        (target && is_below(from, to)))
        return false;
    return flags == RENAME_EXCHANGE ? target != 0 : !target || (!flags && S_ISDIR(target));
}

static bool may_access(int dir, const char *name, int rights)
{
    return syscall(SYS_faccessat2, dir, name, rights, AT_EACCESS | AT_EMPTY_PATH) == 0;
}

static bool may_take(const struct side *side, bool changes_parent, uid_t uid, uint64_t powers)
{
    bool guarded = side->entry.stx_mode && (side->above.stx_mode & S_ISVTX) &&
                   side->above.stx_uid != uid && side->entry.stx_uid != uid;
    return may_access(side->parent, "", W_OK | X_OK) && (!guarded || powers >> CAP_FOWNER & 1) &&
           (!changes_parent || !S_ISDIR(side->entry.stx_mode) ||
            may_access(side->parent, side->name, W_OK));
}

/* The last number on the line of /proc/PID/status that starts with LABEL. */
static uint64_t status_field(const char *status, const char *label, int base)
{
    const char *line = strstr(status, label);
    const char *end = line ? strchrnul(line + 1, '\n') : status;
    const char *tab = line ? memrchr(line, '\t', (size_t)(end - line)) : NULL;
    return tab ? strtoull(tab, NULL, base) : 0;
}

enum {
    STATUS_SIZE = 8192
};

static bool read_status(int fd, char status[static STATUS_SIZE])
{
    sbx_autoclose int owned = fd;
    ssize_t size = sbx_read_all(owned, status, STATUS_SIZE - 1);
    status[size < 0 ? 0 : size] = '\0';
    return size > 0;
}

static bool is_like_us(const struct sbx_call *call, const char *status)
{
    static const char *const labels[] = { "\nUid:", "\nGid:", "\nGroups:" };
    char own[STATUS_SIZE];
    bool alike = read_status(openat(call->vantage->proc, "self/status", O_RDONLY | O_CLOEXEC), own);
    for (size_t i = 0; alike && i < SBX_COUNT(labels); i++) {
        const char *ours = strstr(own, labels[i]);
        const char *theirs = strstr(status, labels[i]);
        alike = ours && theirs && strncmp(ours, theirs, strcspn(ours + 1, "\n") + 2) == 0;
    }
    return alike;
}

/* Judged with the caller's ids and capabilities, and with our own groups. */
static bool is_permitted(const struct sbx_call *call, const char *status, const struct side *from,
                         const struct side *to)
{
    uid_t uid = (uid_t)status_field(status, "\nUid:", 10);
    uint64_t powers = status_field(status, "\nCapEff:", 16);
    gid_t own_gid = (gid_t)setfsgid((gid_t)status_field(status, "\nGid:", 10));
    uid_t own_uid = (uid_t)setfsuid(uid);
    bool across = !is_same(&from->above, &to->above);
    bool permitted = sbx_privileges_wield(powers) == 0 && may_take(from, across, uid, powers) &&
                     may_take(to, across && call->flags == RENAME_EXCHANGE, uid, powers);
    (void)sbx_privileges_wield(UINT64_MAX);
    (void)setfsuid(own_uid);
    (void)setfsgid(own_gid);
    return permitted;
}

/* Other FUSE filesystems are somebody's real files, on which no question may be tried. */
static bool is_fuse_overlay(const struct sbx_call *call, const struct side *side)
{
    char device[32];
    char text[4 * PATH_MAX];
    (void)snprintf(device, sizeof device, " %u:%u /", side->above.stx_dev_major,
                   side->above.stx_dev_minor);
    sbx_autoclose int fd = openat(call->vantage->proc, "self/mountinfo", O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    for (ssize_t count; (count = read(fd, text + size, sizeof text - 1 - size)) > 0;) {
        char *line = text;
        text[size += (size_t)count] = '\0';
        for (char *end; (end = strchr(line, '\n')); line = end + 1) {
            *end = '\0';
            if (strstr(line, device))
                return strstr(line, " - fuse.fuse-overlayfs ") != NULL;
        }
        size -= (size_t)(line - text);
        memmove(text, line, size);
    }
    return false;
}

/*
 * The kernel lets a process remove what is a mount point only in other namespaces, and drops those
 * mounts. From the caller's namespace we are refused just as it would be.
 */
static int join_mounts(const struct sbx_call *call)
{
    if (sbx_call_shares_mounts(call))
        return 0;
    sbx_autoclose int mounts = sbx_call_open_proc(call, "ns/mnt", O_RDONLY);
    sbx_autoclose int owner = ioctl(mounts, NS_GET_USERNS);
    return setns(owner, CLONE_NEWUSER) < 0 && errno != EINVAL ? -1 : setns(mounts, CLONE_NEWNS);
}

static bool has_entries(const struct side *side)
{
    struct sbx_listing listing;
    sbx_autoclose int fd = sbx_open(side->parent, side->name, O_RDONLY | O_DIRECTORY, 0);
    sbx_listing_start(&listing, fd);
    return sbx_listing_next(&listing) != NULL;
}

/* On most failures the kernel is left to say EXDEV, and programs such as mv know what to do. */
static int after_failure(void)
{
    return errno == ENOSPC || errno == EDQUOT ? errno : SBX_GO_ON;
}

static int rebuild_side(const struct sbx_errand *errand, const struct side *side)
{
    if (!S_ISDIR(side->entry.stx_mode))
        return 0;
    sbx_autoclose int parent = sbx_open(side->parent, ".", O_RDONLY | O_DIRECTORY, 0);
    return sbx_rebuild(errand, (struct sbx_name){ parent, side->name });
}

static int rename_in_fuse(const struct sbx_errand *errand, const struct side *from,
                          const struct side *to, unsigned flags)
{
    sbx_autoclose int parent = sbx_open(from->parent, ".", O_RDONLY | O_DIRECTORY, 0);
    int done = sbx_rebuild_at(errand, (struct sbx_name){ parent, from->name },
                              (struct sbx_name){ to->parent, to->name }, flags);
    if (done < 0)
        return after_failure();
    return done ? 0 : SBX_GO_ON;
}

int sbx_help(struct sbx_call *call, const struct sbx_errand *errand, bool landlocked)
{
    autoclose_side struct side from = { .parent = -1 };
    autoclose_side struct side to = { .parent = -1 };
    char status[STATUS_SIZE];
    bool exchange = call->flags == RENAME_EXCHANGE;
    if (find_side(call, &call->from, &from) < 0 || find_side(call, &call->to, &to) < 0 ||
        !is_well_formed(&from, &to, call->flags) ||
        !read_status(sbx_call_open_proc(call, "status", O_RDONLY), status) ||
        !is_permitted(call, status, &from, &to))
        return SBX_GO_ON;
    bool in_fuse = sbx_filesystem_of(from.parent) != SBX_ON_OVERLAYFS;
    if ((in_fuse && (exchange || landlocked || !is_like_us(call, status))) ||
        join_mounts(call) < 0 || (in_fuse && !is_fuse_overlay(call, &from)))
        return SBX_GO_ON;
    /* The one error that an overlay would put after EXDEV. */
    if (!exchange && has_entries(&to))
        return ENOTEMPTY;
    if (in_fuse)
        return rename_in_fuse(errand, &from, &to, call->flags);
    if (rebuild_side(errand, &from) < 0 || (exchange && rebuild_side(errand, &to) < 0))
        return after_failure();
    return SBX_GO_ON;
}
