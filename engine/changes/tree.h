/*
 * The difference between a layer and the host, as a tree of nodes in pre-order.
 *
 * A layer is a directory of files under their absolute paths, in overlayfs's terms: a character
 * device 0:0 is a deletion. A changeset's pending changes are one. What an apply displaced is
 * another, so undo is an apply in the other direction.
 *
 * All that is in a layer was written by untrusted code. It is reached one name at a time from
 * directory descriptors, so no symlink is followed on either side and depth has no limit.
 */
#ifndef SBX_TREE_H
#define SBX_TREE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

enum sbx_kind {
    SBX_UNCHANGED,
    SBX_ADDED,
    SBX_MODIFIED,
    SBX_DELETED
};

enum sbx_node_flag {
    /* Found by the scan. */
    SBX_IN_LAYER = 1 << 0,     /* the layer has an entry of this name, if only a whiteout */
    SBX_OPAQUE = 1 << 1,       /* a directory that hides the host's entries */
    SBX_COMPANION = 1 << 2,    /* unchanged, but a hard link of a file that is not */
    SBX_CONFLICT = 1 << 3,     /* the host changed it too */
    SBX_REPLACED = 1 << 4,     /* the host removed or replaced this directory */
    SBX_WAS_CONFLICT = 1 << 5, /* an apply overwrote the host's own change */
    SBX_HIDDEN = 1 << 6,       /* the sandbox could not see the host's entry */
    SBX_PROTECTED = 1 << 7,    /* never applied */
    SBX_GUARDS = 1 << 8,       /* on the way to a protected path */
    SBX_HOST_LINKED = 1 << 9,  /* the host's file has other names */
    SBX_LINKED = 1 << 10,      /* so has the layer's */
    SBX_LINKED_OUT = 1 << 11,  /* the layer's file has a name outside the layer */
    SBX_FOREIGN = 1 << 12,     /* the host's directory is another user's, and we are not root */
    SBX_MOVED_IN = 1 << 13,    /* the host may have renamed this directory, or one above, here */
    SBX_STEADY = 1 << 14,      /* it is known not to have */
    /* Chosen by the caller. */
    SBX_SELECTED = 1 << 15,
    SBX_FORCED = 1 << 16,
    /* Worked out from the choice; these must come last. */
    SBX_SOME = 1 << 17,    /* it is selected, or a change below it is */
    SBX_PARTIAL = 1 << 18, /* it is a change that is left out, or one below it is */
    SBX_STEP = 1 << 19,    /* swapped as a whole with the host's entry */
    SBX_COPIED = 1 << 20,  /* a step that cannot be done by renaming */
    SBX_KNOWN = 1 << 21,   /* the receiving layer has this directory, or this file, already */
    SBX_MADE = 1 << 22,    /* it has it now */
    SBX_COVERED = 1 << 23, /* it has a file or a deletion here or above */
};

struct sbx_node {
    uint64_t key;           /* a hash of the path */
    uint64_t state;         /* sbx_state_of the layer's entry */
    uint64_t host_state;    /* and of the host's */
    uint64_t host_identity; /* of a directory: tells it from another made under its name */
    int64_t host_ctime;
    int64_t size;         /* of the layer's file, or of the host's if that is deleted */
    uint32_t parent, end; /* the nodes below it are those up to, not including, `end` */
    uint32_t name, flags;
    uint16_t mode, host_mode; /* 0 on a side where it is absent */
    uint8_t kind;
};

/* Called now and then during long work. TOTAL is 0 if it is not known. */
struct sbx_progress {
    void (*report)(void *context, uint64_t done, uint64_t total);
    void *context;
};

struct sbx_tree {
    struct sbx_node *nodes; /* node 0 is "/", whose name is "." */
    uint32_t count;
    struct sbx_buffer storage, names, path;
    struct sbx_progress progress;
};

void sbx_tree_free(struct sbx_tree *tree);

/* Appends a zeroed node, which may move the others. Returns NULL with errno set. */
struct sbx_node *sbx_tree_add(struct sbx_tree *tree);

static inline const char *sbx_name_of(const struct sbx_tree *tree, uint32_t node)
{
    return tree->names.data + tree->nodes[node].name;
}

/* The absolute path, which lasts until the next call. */
const char *sbx_path_of(struct sbx_tree *tree, uint32_t node);

/* Like sbx_fail, with errno and the node's path. */
int sbx_fail_at(struct sbx_tree *tree, uint32_t node, const char *action, struct sbx_error *err);

void sbx_report(const struct sbx_tree *tree, uint64_t done, uint64_t total);

/* Sets SBX_SOME and SBX_PARTIAL from SBX_SELECTED. */
void sbx_tree_weigh_selection(struct sbx_tree *tree);

static inline bool sbx_is_change(const struct sbx_node *node)
{
    return node->kind != SBX_UNCHANGED || (node->flags & SBX_COMPANION);
}

/* A directory on both sides, which stays in place whatever happens in it. */
static inline bool sbx_is_merged(const struct sbx_node *node)
{
    return S_ISDIR(node->mode) && S_ISDIR(node->host_mode);
}

uint64_t sbx_mix(uint64_t hash, uint64_t value);
uint64_t sbx_key_below(uint64_t parent, const char *name, size_t length);

#endif
