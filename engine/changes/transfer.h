/*
 * The state of one apply, shared by its parts: apply.c plans and commits, staging.c copies, and
 * journal.c records. Functions without an error argument return -1 with errno set.
 */
#ifndef SBX_TRANSFER_H
#define SBX_TRANSFER_H

#include "changes/layer.h"

struct sbx_transfer {
    struct sbx_layer *from, *to;
    struct sbx_tree *tree;
    struct sbx_cursor source, host, kept; /* in `from`, on the host, and in `to` */
    struct sbx_cursor staged;             /* on the host, under temporary names */
    struct sbx_buffer filesystems;        /* one open directory on each that gets copies */
    char prefix[32];                      /* of the temporary names */
    uint64_t done, total;
};

/* Whether the node's version in the layer goes to the host. Only for nodes at or below a step. */
static inline bool sbx_arrives(const struct sbx_node *node)
{
    return node->mode && (node->flags & SBX_SOME);
}

/* A companion that an interrupted apply has put in place already. The others link to the host's. */
static inline bool sbx_stays(const struct sbx_node *node)
{
    return (node->flags & SBX_COMPANION) && (node->flags & SBX_COVERED);
}

/* Like sbx_cursor_find in the receiving layer, where it first makes any missing parents. */
int sbx_find_kept(struct sbx_transfer *transfer, uint32_t node, struct sbx_file *entry);

/* Copies each copied step's new version beside its target, and its old one to the receiving layer.
 */
int sbx_stage(struct sbx_transfer *transfer, struct sbx_error *err);

/* Waits until the host's staged files and the receiving layer are on disk. */
int sbx_sync_staged(struct sbx_transfer *transfer, struct sbx_error *err);

void sbx_release_staged(struct sbx_transfer *transfer);

void sbx_temporary_prefix(const struct sbx_layer *layer, char prefix[static 32]);

/* Lists the host's directories that will get temporary files, for sbx_sweep. */
int sbx_journal_staging(struct sbx_transfer *transfer, struct sbx_error *err);
int sbx_journal_forget_staging(const struct sbx_layer *layer, struct sbx_error *err);

/* Tells FROM that the host's entries are about to be touched by us. */
int sbx_journal_departures(struct sbx_transfer *transfer, struct sbx_error *err);

/* Tells TO what the host will hold. */
int sbx_journal_arrivals(struct sbx_transfer *transfer, struct sbx_error *err);

/* Tells TO that any change on the host from now on is somebody else's. */
int sbx_journal_seal(struct sbx_transfer *transfer, struct sbx_error *err);

#endif
