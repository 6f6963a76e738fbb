/*
 * Holds the directories on the way to a node, in a layer or on the host. Going through the nodes
 * in order, or in reverse, opens each directory once. Failure is -1 with errno set.
 */
#ifndef SBX_CURSOR_H
#define SBX_CURSOR_H

#include "changes/tree.h"
#include "files/xattrs.h"

struct sbx_cursor {
    const struct sbx_tree *tree;
    int root;            /* borrowed */
    const char *staging; /* if set, a copied step is found under its temporary name */
    struct sbx_buffer levels;
    char name[64];
};

#define sbx_autocursor __attribute__((cleanup(sbx_cursor_close)))

void sbx_cursor_close(struct sbx_cursor *cursor);

/* Returns an O_PATH descriptor of the directory NODE, which lasts until the cursor moves. */
int sbx_cursor_enter(struct sbx_cursor *cursor, uint32_t node);

/* Enters the parent of NODE, and sets ENTRY to NODE in it. */
int sbx_cursor_find(struct sbx_cursor *cursor, uint32_t node, struct sbx_file *entry);

#endif
