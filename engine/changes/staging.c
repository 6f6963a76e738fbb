/*
 * Steps that renaming cannot do: across filesystems, or with only a part of a new directory. Both
 * versions are copied first, so that a full disk stops the apply before the host has changed.
 */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "changes/entry.h"
#include "changes/rights.h"

/* The first name under which a file with several was copied. */
struct first_copy {
    uint64_t identity;
    uint32_t node;
};

/* One direction of copying. */
struct copying {
    struct sbx_transfer *transfer;
    struct sbx_cursor *from, *to;
    struct sbx_cursor earlier; /* like `to`, for finding a file's first copy */
    struct sbx_map links;
    bool into_layer;
};

static void finish_copying(struct copying *copying)
{
    sbx_cursor_close(&copying->earlier);
    sbx_map_free(&copying->links);
}

int sbx_find_kept(struct sbx_transfer *transfer, uint32_t node, struct sbx_file *entry)
{
    struct sbx_node *nodes = transfer->tree->nodes;
    sbx_autofree struct sbx_buffer missing = { 0 };
    for (uint32_t at = nodes[node].parent; at && !(nodes[at].flags & SBX_MADE);
         at = nodes[at].parent) {
        uint32_t *slot = sbx_buffer_extend(&missing, sizeof *slot);
        if (!slot)
            return -1;
        *slot = at;
    }
    for (size_t i = missing.size / sizeof(uint32_t); i-- > 0;) {
        uint32_t at = ((uint32_t *)missing.data)[i];
        struct sbx_file like;
        if (!(nodes[at].flags & SBX_KNOWN) &&
            (sbx_cursor_find(&transfer->kept, at, entry) < 0 ||
             sbx_cursor_find(&transfer->host, at, &like) < 0 ||
             sbx_layer_make_directory(transfer->to, like, *entry) < 0))
            return -1;
        nodes[at].flags |= SBX_MADE;
    }
    return sbx_cursor_find(&transfer->kept, node, entry);
}

static struct first_copy *first_copy_of(struct copying *copying, const struct statx *st)
{
    uint64_t device = (uint64_t)st->stx_dev_major << 32 | st->stx_dev_minor;
    return sbx_map_put(&copying->links, sbx_mix(sbx_identity_of(st), device));
}

/* Returns 1 if it made the link, 0 if there can be none, or -1. */
static int try_link(struct sbx_file from, struct sbx_file to)
{
    if (sbx_entry_link(from, to) == 0)
        return 1;
    return errno == EXDEV || errno == EPERM || errno == EMLINK || errno == ENOTSUP ? 0 : -1;
}

/* Within one filesystem, a second name does as well as a copy and keeps the file itself. */
static int copy_file(struct copying *copying, uint32_t node, struct sbx_file from,
                     const struct statx *st, struct sbx_file to)
{
    struct sbx_transfer *transfer = copying->transfer;
    if (transfer->tree->nodes[node].flags & SBX_REWRITTEN)
        return sbx_layer_copy(transfer->to, from, st, to);
    /* Where the host is an overlay, a link would copy the file up, and so change its directory. */
    int linked = copying->into_layer && transfer->from->copy_always ? 0 : try_link(from, to);
    /* Dropping the layer's name for it will change its ctime. */
    transfer->tree->nodes[node].flags |= linked > 0 && !copying->into_layer ? SBX_LINKED : 0;
    if (linked > 0 && !copying->into_layer && !transfer->from->displaced)
        return sbx_xattrs_strip(to);
    if (!linked && st->stx_nlink > 1) {
        struct first_copy *first = first_copy_of(copying, st);
        struct sbx_file earlier;
        if (!first ||
            (first->node && sbx_cursor_find(&copying->earlier, first->node, &earlier) < 0))
            return -1;
        linked = first->node ? try_link(earlier, to) : 0;
        first->node = linked ? first->node : node;
    }
    if (linked)
        return linked < 0 ? -1 : 0;
    return copying->into_layer ? sbx_layer_copy(transfer->to, from, st, to)
                               : sbx_entry_copy(from, st, to);
}

static bool is_copied(const struct copying *copying, const struct sbx_node *node)
{
    return copying->into_layer ? node->host_mode != 0
                               : sbx_arrives(node) && !(node->flags & SBX_REWRITTEN);
}

static int copy_entry(struct copying *copying, uint32_t index, bool finishing)
{
    struct sbx_node *node = &copying->transfer->tree->nodes[index];
    struct sbx_file from;
    struct sbx_file to;
    struct statx st;
    bool is_directory = S_ISDIR(copying->into_layer ? node->host_mode : node->mode);
    if (!is_copied(copying, node) || (finishing && !is_directory) ||
        (copying->into_layer && (node->flags & SBX_KNOWN)))
        return 0;
    if (sbx_cursor_find(copying->from, index, &from) < 0 || sbx_entry_stat(from, &st) < 0 ||
        sbx_cursor_find(copying->to, index, &to) < 0)
        return -1;
    if (!st.stx_mode || S_ISDIR(st.stx_mode) != is_directory) {
        errno = ESTALE;
        return -1;
    }
    int result;
    if (finishing)
        result = sbx_entry_copy_attributes(from, &st, to, true);
    else if (!is_directory)
        result = copy_file(copying, index, from, &st, to);
    else if (copying->into_layer)
        result = sbx_layer_make_directory(copying->transfer->to, from, to);
    else
        result = sbx_entry_make_directory(to);
    if (result < 0 || copying->into_layer || (is_directory && !finishing))
        return result;
    /* The host's filesystem may round a time, or not know of owners. */
    result = sbx_entry_stat(to, &st);
    node->state = sbx_state_of(&st);
    return result;
}

static int copy_tree(struct copying *copying, uint32_t step, struct sbx_error *err)
{
    struct sbx_transfer *transfer = copying->transfer;
    struct sbx_tree *tree = transfer->tree;
    const char *action = copying->into_layer ? "keep a copy of" : "write";
    for (uint32_t i = step; i < tree->nodes[step].end; i++) {
        if (copy_entry(copying, i, false) < 0)
            return sbx_fail_at(tree, i, action, err);
        if (!copying->into_layer)
            sbx_report(tree, ++transfer->done, transfer->total);
    }
    /* A directory gets its mode and time once it is full. */
    for (uint32_t i = tree->nodes[step].end; i-- > step;)
        if (copy_entry(copying, i, true) < 0)
            return sbx_fail_at(tree, i, action, err);
    return 0;
}

struct filesystem {
    dev_t device;
    int fd;
};

static int note_filesystem(struct sbx_transfer *transfer, uint32_t step)
{
    struct sbx_file entry;
    struct stat st;
    if (sbx_cursor_find(&transfer->host, step, &entry) < 0 || fstat(entry.fd, &st) < 0)
        return -1;
    struct filesystem *known = (void *)transfer->filesystems.data;
    for (size_t i = 0; i < transfer->filesystems.size / sizeof *known; i++)
        if (known[i].device == st.st_dev)
            return 0;
    sbx_autoclose int fd = sbx_entry_open_directory((struct sbx_file){ entry.fd, "." }, O_RDONLY);
    known = fd < 0 ? NULL : sbx_buffer_extend(&transfer->filesystems, sizeof *known);
    if (known)
        *known = (struct filesystem){ st.st_dev, sbx_take_fd(&fd) };
    return known ? 0 : -1;
}

/* A file that is in place already is the first copy, for its other names to link to. */
static int note_in_place(struct copying *copying, uint32_t node)
{
    struct sbx_file entry;
    struct statx st;
    if (sbx_cursor_find(copying->from, node, &entry) < 0 || sbx_entry_stat(entry, &st) < 0)
        return -1;
    struct first_copy *first = first_copy_of(copying, &st);
    if (first)
        first->node = node;
    return first ? 0 : -1;
}

int sbx_stage(struct sbx_transfer *transfer, struct sbx_error *err)
{
    struct sbx_tree *tree = transfer->tree;
    const struct sbx_map links = { .item_size = sizeof(struct first_copy) };
    __attribute__((cleanup(finish_copying))) struct copying arriving = {
        transfer, &transfer->source, &transfer->staged, transfer->staged, links, false
    };
    __attribute__((cleanup(finish_copying))) struct copying leaving = {
        transfer, &transfer->host, &transfer->kept, transfer->kept, links, true
    };
    arriving.earlier.levels = leaving.earlier.levels = (struct sbx_buffer){ 0 };
    if (sbx_journal_staging(transfer, err) < 0)
        return -err->code;
    for (uint32_t i = 1; i < tree->count; i++) {
        const struct sbx_node *node = &tree->nodes[i];
        bool kept = (node->flags & SBX_KNOWN) && (node->flags & SBX_HOST_LINKED) &&
                    !sbx_is_superseded(node);
        if ((sbx_stays(node) && note_in_place(&arriving, i) < 0) ||
            (kept && note_in_place(&leaving, i) < 0))
            return sbx_fail_at(tree, i, "look at", err);
    }
    for (uint32_t i = 1; i < tree->count; i++) {
        struct sbx_file entry;
        if (!(tree->nodes[i].flags & SBX_COPIED))
            continue;
        if (note_filesystem(transfer, i) < 0 ||
            (tree->nodes[i].host_mode && !sbx_is_superseded(&tree->nodes[i]) &&
             sbx_find_kept(transfer, i, &entry) < 0))
            return sbx_fail_at(tree, i, "prepare to change", err);
        if (copy_tree(&arriving, i, err) < 0 || copy_tree(&leaving, i, err) < 0)
            return -err->code;
    }
    return sbx_sync_staged(transfer, err);
}

int sbx_sync_staged(struct sbx_transfer *transfer, struct sbx_error *err)
{
    const struct filesystem *known = (void *)transfer->filesystems.data;
    for (size_t i = 0; i < transfer->filesystems.size / sizeof *known; i++)
        if (syncfs(known[i].fd) < 0)
            return sbx_fail(err, errno, "write the new files to disk");
    if (syncfs(transfer->to->records) < 0)
        return sbx_fail(err, errno, "write the displaced files to disk");
    return 0;
}

void sbx_release_staged(struct sbx_transfer *transfer)
{
    struct filesystem *known = (void *)transfer->filesystems.data;
    for (size_t i = 0; i < transfer->filesystems.size / sizeof *known; i++)
        sbx_close(&known[i].fd);
    sbx_buffer_free(&transfer->filesystems);
    sbx_cursor_close(&transfer->staged);
}
