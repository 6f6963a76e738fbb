#include "changes/tree.h"

#include <errno.h>
#include <string.h>

void sbx_tree_free(struct sbx_tree *tree)
{
    sbx_buffer_free(&tree->storage);
    sbx_buffer_free(&tree->names);
    sbx_buffer_free(&tree->path);
    tree->nodes = NULL;
    tree->count = 0;
}

struct sbx_node *sbx_tree_add(struct sbx_tree *tree)
{
    struct sbx_node *node = sbx_buffer_extend(&tree->storage, sizeof *node);
    if (node) {
        *node = (struct sbx_node){ 0 };
        tree->nodes = node - tree->count++;
    }
    return node;
}

const char *sbx_path_of(struct sbx_tree *tree, uint32_t node)
{
    size_t size = 0;
    for (uint32_t at = node; at; at = tree->nodes[at].parent)
        size += 1 + strlen(sbx_name_of(tree, at));
    tree->path.size = 0;
    char *path = node ? sbx_buffer_extend(&tree->path, size + 1) : NULL;
    if (!path)
        return "/";
    path[size] = '\0';
    for (uint32_t at = node; at; at = tree->nodes[at].parent) {
        size_t length = strlen(sbx_name_of(tree, at));
        size -= length + 1;
        path[size] = '/';
        memcpy(path + size + 1, sbx_name_of(tree, at), length);
    }
    return path;
}

int sbx_fail_at(struct sbx_tree *tree, uint32_t node, const char *action, struct sbx_error *err)
{
    int code = errno;
    return sbx_fail(err, code, "%s %s", action, sbx_path_of(tree, node));
}

void sbx_report(const struct sbx_tree *tree, uint64_t done, uint64_t total)
{
    if (tree->progress.report && done % 256 == 0)
        tree->progress.report(tree->progress.context, done, total);
}

void sbx_tree_weigh_selection(struct sbx_tree *tree)
{
    for (uint32_t i = 0; i < tree->count; i++)
        tree->nodes[i].flags &= SBX_SOME - 1;
    for (uint32_t i = tree->count; i-- > 1;) {
        struct sbx_node *node = &tree->nodes[i];
        if (sbx_is_change(node))
            node->flags |= node->flags & SBX_SELECTED ? SBX_SOME : SBX_PARTIAL;
        tree->nodes[node->parent].flags |= node->flags & (SBX_SOME | SBX_PARTIAL);
    }
}

uint64_t sbx_mix(uint64_t hash, uint64_t value)
{
    for (int round = 0; round < 2; round++, value = 0) {
        hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash;
}

uint64_t sbx_key_below(uint64_t parent, const char *name, size_t length)
{
    uint64_t key = sbx_mix(parent, length);
    for (size_t done = 0; done < length; done += sizeof key) {
        uint64_t word = 0;
        memcpy(&word, name + done, length - done < sizeof word ? length - done : sizeof word);
        key = sbx_mix(key, word);
    }
    return key;
}
