#include "changes/rights.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "changes/entry.h"
#include "files/contents.h"

static bool is_makers(const struct sbx_layer *layer, const struct statx *st)
{
    return st->stx_uid == layer->uid && st->stx_gid == layer->gid;
}

/* The modes of our own directories do not count; see files/owner.h. */
static int may_write_in(int dir, const struct statx *st)
{
    return st->stx_uid == geteuid() ? 0 : faccessat(dir, ".", W_OK | X_OK, AT_EACCESS);
}

static int may_replace(struct sbx_file entry, const struct statx *parent, const struct statx *st)
{
    uid_t uid = geteuid();
    errno = EBUSY;
    if (st->stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return -1;
    errno = EACCES;
    if (st->stx_mode && (parent->stx_mode & S_ISVTX) && uid != 0 && parent->stx_uid != uid &&
        st->stx_uid != uid)
        return -1;
    return may_write_in(entry.fd, parent);
}

static int may_rewrite(const struct sbx_node *node, struct sbx_file entry, const struct statx *st)
{
    bool may_chmod = geteuid() == 0 || st->stx_uid == geteuid();
    if (!S_ISREG(node->mode) || !S_ISREG(st->stx_mode) ||
        (node->mode != st->stx_mode && !may_chmod))
        return -1; /* for the reason that it cannot be replaced */
    return faccessat(entry.fd, entry.name, W_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW);
}

int sbx_check_rights(struct sbx_transfer *transfer, uint32_t step, const struct statx *parent,
                     uint32_t *culprit)
{
    struct sbx_node *nodes = transfer->tree->nodes;
    const struct sbx_layer *layer = transfer->from;
    struct sbx_file entry;
    struct statx st = { 0 };
    *culprit = step;
    if (sbx_cursor_find(&transfer->host, step, &entry) < 0 ||
        (nodes[step].host_mode && sbx_entry_stat(entry, &st) < 0))
        return -1;
    if (may_replace(entry, parent, &st) < 0) {
        nodes[step].flags |= SBX_REWRITTEN;
        return may_rewrite(&nodes[step], entry, &st);
    }
    bool foreign = !is_makers(layer, parent) || (st.stx_mode && !is_makers(layer, &st));
    nodes[step].flags |= foreign && !layer->privileged && !layer->displaced ? SBX_ADOPTED : 0;
    /* A directory that goes must be emptied, even if a rename would take it whole. */
    for (*culprit = step; *culprit < nodes[step].end; ++*culprit) {
        if (!S_ISDIR(nodes[*culprit].host_mode) || nodes[*culprit].end == *culprit + 1)
            continue;
        int dir = sbx_cursor_enter(&transfer->host, *culprit);
        if (dir < 0 || sbx_entry_stat((struct sbx_file){ dir, "." }, &st) < 0 ||
            may_write_in(dir, &st) < 0)
            return -1;
    }
    return 0;
}

/* A new entry takes after its directory, and any other after the one that it replaces. */
static int adopt_entry(struct sbx_transfer *transfer, uint32_t index, bool is_top)
{
    const struct sbx_layer *layer = transfer->from;
    struct sbx_node *node = &transfer->tree->nodes[index];
    bool is_new = (node->mode & S_IFMT) != (node->host_mode & S_IFMT);
    struct sbx_file ours;
    struct sbx_file model;
    struct statx st;
    struct statx like;
    if (sbx_cursor_find(&transfer->source, index, &ours) < 0 || sbx_entry_stat(ours, &st) < 0)
        return -1;
    model = ours;
    if (is_top && sbx_cursor_find(&transfer->host, index, &model) < 0)
        return -1;
    model.name = is_new ? "." : model.name;
    if (sbx_entry_stat(model, &like) < 0)
        return -1;

    bool inherits = is_new && (like.stx_mode & S_ISGID);
    bool roots = is_new && layer->as_root && geteuid() == 0 && like.stx_uid != layer->uid;
    uid_t uid = roots ? 0 : !is_new && geteuid() == 0 ? like.stx_uid : st.stx_uid;
    gid_t gid = inherits || !is_new ? like.stx_gid : roots ? 0 : st.stx_gid;
    mode_t mode = st.stx_mode | (inherits && S_ISDIR(st.stx_mode) ? S_ISGID : 0);
    /* An ordinary user can give a file only to their own groups. */
    if (sbx_entry_set_owner(ours, uid, gid, mode) < 0 && errno != EPERM && errno != EINVAL)
        return -1;
    if (!S_ISLNK(mode) && sbx_entry_inherit_acls(model, ours, mode, is_new) < 0)
        return -1;
    if (sbx_entry_stat(ours, &st) < 0)
        return -1;
    node->mode = st.stx_mode;
    node->state = sbx_state_of(&st);
    return 0;
}

int sbx_adopt(struct sbx_transfer *transfer, uint32_t node)
{
    const struct sbx_node *nodes = transfer->tree->nodes;
    uint32_t end = sbx_is_merged(&nodes[node]) ? node + 1 : nodes[node].end;
    for (uint32_t i = node; i < end; i++)
        if (sbx_arrives(&nodes[i]) && adopt_entry(transfer, i, i == node) < 0)
            return -1;
    return 0;
}

static int overwrite(struct sbx_file from, int target)
{
    struct stat st;
    sbx_autoclose int source = sbx_entry_open_regular(from);
    if (source < 0 || fstat(source, &st) < 0)
        return -1;
    /* So that a full disk stops it while the old bytes are whole. */
    if (st.st_size > 0 && fallocate(target, FALLOC_FL_KEEP_SIZE, 0, st.st_size) < 0 &&
        (errno == ENOSPC || errno == EDQUOT))
        return -1;
    if (lseek(target, 0, SEEK_SET) < 0 || sbx_copy_stream(source, target) < 0 ||
        ftruncate(target, st.st_size) < 0)
        return -1;
    return fdatasync(target);
}

int sbx_rewrite(struct sbx_transfer *transfer, uint32_t step)
{
    struct sbx_file source;
    struct sbx_file target;
    struct sbx_file kept;
    bool restorable = !sbx_is_superseded(&transfer->tree->nodes[step]);
    struct statx st;
    if (sbx_cursor_find(&transfer->source, step, &source) < 0 || sbx_entry_stat(source, &st) < 0 ||
        (restorable && sbx_cursor_find(&transfer->kept, step, &kept) < 0) ||
        sbx_cursor_find(&transfer->host, step, &target) < 0)
        return -1;
    struct stat host;
    sbx_autoclose int fd = sbx_open(target.fd, target.name, O_WRONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (fd < 0 || fstat(fd, &host) < 0)
        return -1;
    errno = ESTALE;
    if (!S_ISREG(host.st_mode))
        return -1;
    if (overwrite(source, fd) < 0) {
        int code = errno;
        if (restorable)
            (void)overwrite(kept, fd);
        errno = code;
        return -1;
    }
    if (!transfer->from->privileged) {
        st.stx_uid = host.st_uid;
        st.stx_gid = host.st_gid;
    }
    bool may_chmod = geteuid() == 0 || host.st_uid == geteuid();
    if ((may_chmod && sbx_entry_copy_attributes(source, &st, target, true) < 0) ||
        sbx_entry_stat(target, &st) < 0)
        return -1;
    transfer->tree->nodes[step].state = sbx_state_of(&st);
    return 0;
}
