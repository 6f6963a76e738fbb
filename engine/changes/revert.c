/* Goes through the overlay, as a command would, so the sandbox sees the result at once. */
#include <errno.h>

#include "changes/entry.h"
#include "changes/mirror.h"

struct sides {
    struct sbx_cursor view, host;
};

static void close_sides(struct sides *sides)
{
    sbx_cursor_close(&sides->view);
    sbx_cursor_close(&sides->host);
}

/* What was hidden from the sandbox stays so. */
static bool comes_back(const struct sbx_node *node)
{
    return node->host_mode && (node->flags & SBX_SOME) && !(node->flags & SBX_HIDDEN);
}

static int find_original(struct sides *sides, uint32_t index, struct sbx_file *original,
                         struct statx *st)
{
    return sbx_cursor_find(&sides->host, index, original) < 0 ? -1 : sbx_entry_stat(*original, st);
}

static int revert_entry(struct sides *sides, uint32_t index, const struct sbx_node *node)
{
    struct sbx_file entry;
    struct sbx_file original;
    struct statx st;
    /* With the directory above it, a new entry has gone already. */
    if (sbx_cursor_find(&sides->view, index, &entry) < 0)
        return !comes_back(node) && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) ? 0
                                                                                            : -1;
    if (node->mode && !(node->flags & SBX_PARTIAL) && sbx_entry_remove(entry) < 0)
        return -1;
    if (!comes_back(node) || (node->mode && (node->flags & SBX_PARTIAL)))
        return 0;
    if (find_original(sides, index, &original, &st) < 0)
        return -1;
    return sbx_entry_copy(original, &st, entry) < 0 && errno != EEXIST ? -1 : 0;
}

static int revert_attributes(struct sides *sides, uint32_t index)
{
    struct sbx_file entry;
    struct sbx_file original;
    struct statx st;
    if (sbx_cursor_find(&sides->view, index, &entry) < 0 ||
        find_original(sides, index, &original, &st) < 0)
        return -1;
    return sbx_entry_copy_attributes(original, &st, entry, true);
}

int sbx_revert(struct sbx_layer *layer, int view, struct sbx_error *err)
{
    struct sbx_tree *tree = &layer->tree;
    __attribute__((cleanup(close_sides))) struct sides sides = { SBX_CURSOR(layer, view),
                                                                 SBX_CURSOR(layer, layer->host) };
    sbx_tree_weigh_selection(tree);
    for (uint32_t i = 1; i < tree->count; i++) {
        const struct sbx_node *node = &tree->nodes[i];
        if (node->kind && (node->flags & SBX_SOME) && !sbx_is_merged(node) &&
            revert_entry(&sides, i, node) < 0)
            return sbx_fail_at(tree, i, "take back the sandbox's change to", err);
    }
    for (uint32_t i = tree->count; i-- > 1;) {
        const struct sbx_node *node = &tree->nodes[i];
        bool chosen = sbx_is_merged(node) ? node->flags & SBX_SELECTED
                                          : !node->mode || !(node->flags & SBX_PARTIAL);
        if (node->kind && chosen && comes_back(node) && S_ISDIR(node->host_mode) &&
            revert_attributes(&sides, i) < 0)
            return sbx_fail_at(tree, i, "take back the sandbox's change to", err);
    }
    return 0;
}
