/* Work on a layer that leaves the host alone: settling it, and discarding from it. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "changes/base.h"
#include "changes/entry.h"
#include "changes/layer.h"

struct sides {
    struct sbx_layer *layer;
    struct sbx_cursor files, host;
};

static void close_sides(struct sides *sides)
{
    sbx_cursor_close(&sides->files);
    sbx_cursor_close(&sides->host);
}

#define autosides __attribute__((cleanup(close_sides)))
#define SIDES(layer)                                                                               \
    {                                                                                              \
        layer, SBX_CURSOR(layer, (layer)->files), SBX_CURSOR(layer, (layer)->host)                 \
    }

static int take_hosts_attributes(struct sides *sides, uint32_t index)
{
    struct sbx_file ours;
    struct sbx_file theirs;
    struct statx st;
    if (sbx_cursor_find(&sides->files, index, &ours) < 0 ||
        sbx_cursor_find(&sides->host, index, &theirs) < 0 || sbx_entry_stat(theirs, &st) < 0)
        return -1;
    return sbx_entry_copy_attributes(theirs, &st, ours, false);
}

/* A file that shares its inode with the host would be written through. */
static int make_private(struct sides *sides, uint32_t index)
{
    struct sbx_file entry;
    struct statx st;
    if (sbx_cursor_find(&sides->files, index, &entry) < 0 || sbx_entry_stat(entry, &st) < 0)
        return -1;
    return sbx_layer_copy(sides->layer, entry, &st, entry);
}

/* Removes the entry if it says nothing. Left there, it would turn into a change when the host's
 * did. */
static int prune(struct sides *sides, uint32_t index)
{
    struct sbx_node *nodes = sides->layer->tree.nodes;
    struct sbx_node *node = &nodes[index];
    struct sbx_file entry;
    /* In an opaque directory, an entry that is missing is a deletion. */
    bool load_bearing = node->host_mode && (nodes[node->parent].flags & SBX_OPAQUE);
    bool vanished = (node->flags & SBX_REPLACED) && node->kind == SBX_ADDED;
    bool covers_deletions = S_ISDIR(node->host_mode) && (!node->mode || (node->flags & SBX_OPAQUE));
    if ((sbx_is_change(node) && !vanished) || !(node->flags & SBX_IN_LAYER) || load_bearing ||
        (covers_deletions && (node->flags & SBX_PARTIAL)))
        return 0;
    if (sbx_cursor_find(&sides->files, index, &entry) < 0)
        return -1;
    if (sbx_entry_unlink(entry, S_ISDIR(node->mode) ? AT_REMOVEDIR : 0) < 0)
        return errno == ENOTEMPTY || errno == EEXIST ? 0 : -1;
    node->mode = node->host_mode = node->kind = 0;
    node->flags = 0;
    return 0;
}

/* While mounted, its mode gives just the rights that we have on the host. At rest it must not stop
 * rm. */
static int adjust_stand_in(struct sides *sides, uint32_t index, bool for_run)
{
    struct sbx_file entry;
    mode_t mode = sides->layer->tree.nodes[index].host_mode & (S_ISVTX | S_IRWXG | S_IRWXO);
    if (sbx_cursor_find(&sides->host, index, &entry) < 0)
        return -1;
    for (int right = X_OK; right <= R_OK; right <<= 1)
        if (!for_run || faccessat(entry.fd, entry.name, right, AT_EACCESS) == 0)
            mode |= (mode_t)right << 6;
    int dir = sbx_cursor_enter(&sides->files, index);
    return dir < 0 ? -1 : chmod(sbx_fd_path(dir, NULL).text, mode);
}

static int tidy(struct sides *sides, uint32_t index, bool for_run)
{
    const struct sbx_node *node = &sides->layer->tree.nodes[index];
    if (prune(sides, index) < 0)
        return -1;
    if (node->flags & SBX_FOREIGN)
        return for_run ? adjust_stand_in(sides, index, true) : 0;
    if (for_run && (node->flags & SBX_LINKED_OUT))
        return make_private(sides, index);
    if (for_run && sbx_is_merged(node) && !node->kind && !(node->flags & SBX_HIDDEN))
        return take_hosts_attributes(sides, index);
    return 0;
}

static int record(struct sbx_map *base, const struct sbx_layer *layer, const struct sbx_node *node,
                  bool for_run)
{
    bool troubled = node->flags & (SBX_CONFLICT | SBX_REPLACED);
    /*
     * The host may rename a directory to where a new one goes, and then old ctimes prove nothing.
     * A new directory may also have the origin of one that the host deleted, and was forced back.
     */
    bool needs_one = node->host_mode || troubled || (node->flags & SBX_WAS_CONFLICT) ||
                     (S_ISDIR(node->mode) && (layer->tree.nodes[node->parent].host_mode ||
                                              sbx_map_find(&layer->base, node->key)));
    if (!needs_one)
        return 0;
    /* The old record stands, so that the conflict ends if the host puts things back. */
    const struct sbx_record *old = troubled ? sbx_map_find(&layer->base, node->key) : NULL;
    struct sbx_record value = old && !for_run ? *old : sbx_record_of_host(node);
    struct sbx_record *record = sbx_map_put(base, node->key);
    if (!record)
        return -1;
    *record = value;
    if (!old || for_run)
        record->flags |= (node->flags & SBX_CONFLICT ? SBX_RECORD_STALE : 0) |
                         (node->flags & SBX_REPLACED ? SBX_RECORD_REPLACED : 0);
    /* Undoing a later apply may bring a directory back as a copy. */
    if (layer->displaced && S_ISDIR(node->host_mode))
        record->stamp = 0;
    if (for_run)
        record->flags &= ~SBX_RECORD_QUIET;
    return 0;
}

/* While a run goes on, its next change to a path starts from where both sides last agreed. */
static int remember_agreement(struct sbx_layer *layer)
{
    for (uint32_t i = 1; i < layer->tree.count; i++) {
        const struct sbx_node *node = &layer->tree.nodes[i];
        if (node->kind || !(node->flags & SBX_IN_LAYER) ||
            (node->flags & (SBX_REPLACED | SBX_HIDDEN | SBX_PROTECTED)))
            continue;
        struct sbx_record *record = sbx_map_put(&layer->base, node->key);
        if (!record)
            return -1;
        *record = sbx_record_of_host(node);
    }
    return 0;
}

int sbx_settle(struct sbx_layer *layer, bool for_run, struct sbx_error *err)
{
    struct sbx_tree *tree = &layer->tree;
    autosides struct sides sides = SIDES(layer);
    sbx_automap struct sbx_map base = { .item_size = sizeof(struct sbx_record) };
    for (uint32_t i = 0; i < tree->count; i++)
        tree->nodes[i].flags &= ~SBX_SELECTED;
    sbx_tree_weigh_selection(tree);
    if (layer->running && remember_agreement(layer) < 0)
        return sbx_fail(err, errno, "record the state of the host");
    for (uint32_t i = 1; i < tree->count && !for_run; i++)
        if ((tree->nodes[i].flags & SBX_FOREIGN) && adjust_stand_in(&sides, i, false) < 0)
            return sbx_fail_at(tree, i, "tidy the changeset's copy of", err);
    struct sbx_map *records = layer->running ? &layer->base : &base;
    for (uint32_t i = tree->count; i-- > 1;)
        if (tidy(&sides, i, for_run) < 0 || record(records, layer, &tree->nodes[i], for_run) < 0)
            return sbx_fail_at(tree, i, "tidy the changeset's copy of", err);
    struct sbx_map kept = *records;
    *records = layer->base;
    layer->base = kept;
    return sbx_base_save(&layer->base, layer->records, false, err);
}

/* Part of a deleted directory is to stay, so one whiteout becomes a directory full of them. */
static int expand(struct sides *sides, uint32_t index)
{
    struct sbx_layer *layer = sides->layer;
    struct sbx_tree *tree = &layer->tree;
    struct sbx_file ours;
    struct sbx_file theirs;
    if (sbx_cursor_find(&sides->files, index, &ours) < 0 ||
        sbx_cursor_find(&sides->host, index, &theirs) < 0 || sbx_entry_unlink(ours, 0) < 0 ||
        sbx_layer_make_directory(layer, theirs, ours) < 0)
        return -1;
    tree->nodes[index].mode = tree->nodes[index].host_mode;
    for (uint32_t i = index + 1; i < tree->nodes[index].end; i = tree->nodes[i].end)
        if (sbx_cursor_find(&sides->files, i, &ours) < 0 || sbx_entry_make_whiteout(ours) < 0)
            return -1;
    return 0;
}

/* Returns the next node to look at, or 0 with errno set. */
static uint32_t discard_at(struct sides *sides, uint32_t index)
{
    const struct sbx_node *node = &sides->layer->tree.nodes[index];
    struct sbx_file entry;
    if (!(node->flags & SBX_SOME))
        return node->end;
    if (!(node->flags & SBX_PARTIAL) && !sbx_is_merged(node)) {
        bool removed =
            sbx_cursor_find(&sides->files, index, &entry) == 0 && sbx_entry_remove(entry) == 0;
        return removed ? node->end : 0;
    }
    if (!node->mode)
        return expand(sides, index) < 0 ? 0 : index + 1;
    if (sbx_is_merged(node) && node->kind && (node->flags & SBX_SELECTED))
        return take_hosts_attributes(sides, index) < 0 ? 0 : index + 1;
    return index + 1;
}

int sbx_discard(struct sbx_layer *layer, struct sbx_error *err)
{
    struct sbx_tree *tree = &layer->tree;
    autosides struct sides sides = SIDES(layer);
    sbx_tree_weigh_selection(tree);
    for (uint32_t i = 1; i < tree->count; i++) {
        const struct sbx_node *node = &tree->nodes[i];
        if (node->mode && !S_ISDIR(node->mode) && (node->flags & SBX_SOME) &&
            (node->flags & SBX_PARTIAL)) {
            errno = ENOTDIR;
            return sbx_fail_at(tree, i, "keep a part of the directory that a file replaces at",
                               err);
        }
    }
    if (sbx_layer_open_up(layer, err) < 0)
        return -err->code;
    for (uint32_t i = 1, next; i < tree->count; i = next) {
        next = discard_at(&sides, i);
        if (!next)
            return sbx_fail_at(tree, i, "discard the change to", err);
    }
    return 0;
}
