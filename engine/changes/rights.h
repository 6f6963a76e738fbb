/*
 * Applying among other users' files. Without root, all that a sandbox writes belongs to its user
 * and that user's own group, whoever had the file before. These functions make up for that.
 * Failure is -1 with errno set.
 */
#ifndef SBX_RIGHTS_H
#define SBX_RIGHTS_H

#include "changes/transfer.h"

/* More flags of a step, which like the others are cleared when the selection is weighed. */
enum {
    SBX_REWRITTEN = SBX_COVERED << 1, /* the host's file cannot be replaced, so it is written to */
    SBX_ADOPTED = SBX_COVERED << 2,   /* its place on the host has another owner or group */
};

/* In an undo: a newer version is pending, so the one that leaves the host is not kept. */
static inline bool sbx_is_superseded(const struct sbx_node *node)
{
    return (node->flags & SBX_KNOWN) && (node->flags & SBX_COVERED);
}

/*
 * Fails unless we may carry out STEP, whose directory on the host is PARENT. Sets the flags above.
 * On failure *CULPRIT is the node that is in the way.
 */
int sbx_check_rights(struct sbx_transfer *transfer, uint32_t step, const struct statx *parent,
                     uint32_t *culprit);

/* Gives what arrives with NODE the owner, group and ACL that it would have got on the host. */
int sbx_adopt(struct sbx_transfer *transfer, uint32_t node);

/* Writes the layer's version of a SBX_REWRITTEN step into the host's file. */
int sbx_rewrite(struct sbx_transfer *transfer, uint32_t step);

#endif
