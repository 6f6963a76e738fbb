/* Copies a layer to another filesystem, which need not be one that could hold an upper layer. */
#include <errno.h>
#include <fcntl.h>

#include "base/fd.h"
#include "changes/entry.h"
#include "changes/layer.h"

/* The first name under which a file with several was copied. */
struct first_copy {
    uint64_t identity;
    uint32_t node;
};

struct clone {
    struct sbx_tree *tree;
    struct sbx_cursor from, to, earlier;
    struct sbx_map links;
    int bare; /* the entries that had to do without their xattrs */
};

static void release(struct clone *clone)
{
    sbx_cursor_close(&clone->from);
    sbx_cursor_close(&clone->to);
    sbx_cursor_close(&clone->earlier);
    sbx_map_free(&clone->links);
}

static int copy_entry(struct clone *clone, uint32_t index, bool finishing)
{
    const struct sbx_node *node = &clone->tree->nodes[index];
    struct sbx_file from;
    struct sbx_file to;
    struct sbx_file earlier;
    struct statx st;
    if (!(node->flags & SBX_IN_LAYER) || (finishing && !S_ISDIR(node->mode)))
        return 0;
    if (sbx_cursor_find(&clone->from, index, &from) < 0 || sbx_entry_stat(from, &st) < 0 ||
        sbx_cursor_find(&clone->to, index, &to) < 0)
        return -1;
    if (!node->mode)
        return sbx_entry_make_whiteout(to);
    if (node->flags & SBX_LINKED) {
        struct first_copy *first = sbx_map_put(&clone->links, sbx_identity_of(&st));
        if (!first)
            return -1;
        if (first->node && sbx_cursor_find(&clone->earlier, first->node, &earlier) == 0 &&
            sbx_entry_link(earlier, to) == 0)
            return 0;
        first->node = index;
    }
    if ((finishing ? sbx_entry_copy_attributes(from, &st, to, true)
                   : sbx_entry_copy(from, &st, to)) == 0)
        return 0;
    if (errno != ENOTSUP || sbx_entry_stat(to, &st) < 0 || !st.stx_mode)
        return -1;
    clone->bare++;
    return 0;
}

int sbx_layer_clone(struct sbx_layer *layer, const char *directory, struct sbx_error *err)
{
    struct sbx_tree *tree = &layer->tree;
    sbx_autoclose int top = sbx_layer_open_top(directory);
    __attribute__((cleanup(release))) struct clone clone = {
        .tree = tree,
        .from = SBX_CURSOR(layer, layer->files),
        .to = SBX_CURSOR(layer, top),
        .earlier = SBX_CURSOR(layer, top),
        .links.item_size = sizeof(struct first_copy),
    };
    if (top < 0)
        return sbx_fail(err, errno, "open %s", directory);
    if (sbx_layer_open_up(layer, err) < 0)
        return -err->code;
    for (uint32_t i = 1; i < tree->count; i++)
        if (copy_entry(&clone, i, false) < 0)
            return sbx_fail_at(tree, i, "copy the change to", err);
    /* A directory gets its mode and time once it is full. */
    for (uint32_t i = tree->count; i-- > 1;)
        if (copy_entry(&clone, i, true) < 0)
            return sbx_fail_at(tree, i, "copy the change to", err);
    return clone.bare;
}
