/* Goes through the overlay, as a command would, so the sandbox sees the result at once. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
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
    if (node->mode && (node->flags & SBX_PARTIAL))
        return 0;
    if (!comes_back(node))
        return sbx_entry_remove(entry);
    if (find_original(sides, index, &original, &st) < 0)
        return -1;
    if (S_ISDIR(st.stx_mode)) {
        bool cleared = !node->mode || sbx_entry_remove(entry) == 0;
        return cleared && (sbx_entry_make_directory(entry) == 0 || errno == EEXIST) ? 0 : -1;
    }
    /* Half a file must never stand under its name, where it could be applied. */
    struct sbx_file whole = { entry.fd, ".sbx-restoring" };
    if (sbx_entry_remove(whole) == 0 && sbx_entry_copy(original, &st, whole) == 0 &&
        (!S_ISDIR(node->mode) || sbx_entry_remove(entry) == 0) &&
        sbx_entry_rename(whole, entry, 0) == 0)
        return 0;
    int code = errno;
    (void)sbx_entry_remove(whole);
    errno = code;
    return -1;
}

/* A directory that holds a hidden path is no change, but the sandbox may have removed it. */
static bool differs(const struct sbx_node *node)
{
    return node->kind || (!node->mode && S_ISDIR(node->host_mode));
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

int sbx_revert(void *argument, struct sbx_error *err)
{
    struct sbx_layer *layer = argument;
    struct sbx_tree *tree = &layer->tree;
    /* The sandbox's /proc does not know us. */
    sbx_autoclose int view = sbx_open(AT_FDCWD, "/", O_PATH | O_DIRECTORY, 0);
    if (view < 0 || fchdir(layer->host) < 0 || chroot(".") < 0)
        return sbx_fail(err, errno, "enter the sandbox");
    __attribute__((cleanup(close_sides))) struct sides sides = { SBX_CURSOR(layer, view),
                                                                 SBX_CURSOR(layer, layer->host) };
    sbx_tree_weigh_selection(tree);
    for (uint32_t i = 1; i < tree->count; i++) {
        const struct sbx_node *node = &tree->nodes[i];
        if (differs(node) && (node->flags & SBX_SOME) && !sbx_is_merged(node) &&
            revert_entry(&sides, i, node) < 0)
            return sbx_fail_at(tree, i, "take back the sandbox's change to", err);
    }
    for (uint32_t i = tree->count; i-- > 1;) {
        const struct sbx_node *node = &tree->nodes[i];
        bool chosen = sbx_is_merged(node) ? node->flags & SBX_SELECTED
                                          : !node->mode || !(node->flags & SBX_PARTIAL);
        if (differs(node) && chosen && comes_back(node) && S_ISDIR(node->host_mode) &&
            revert_attributes(&sides, i) < 0)
            return sbx_fail_at(tree, i, "take back the sandbox's change to", err);
    }
    return 0;
}
