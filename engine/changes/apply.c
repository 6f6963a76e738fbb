/*
 * An apply is a list of steps, each of which swaps one entry of the host, with all below it, for
 * the layer's. The order is: check, write the journal, stage what must be copied, sync, commit
 * each step by renaming, sync, and only then drop the layer's copies.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "changes/base.h"
#include "changes/entry.h"
#include "changes/rights.h"

static void release(struct sbx_transfer *transfer)
{
    sbx_cursor_close(&transfer->source);
    sbx_cursor_close(&transfer->host);
    sbx_cursor_close(&transfer->kept);
    sbx_release_staged(transfer);
}

bool sbx_blocks(const struct sbx_node *node)
{
    if (!(node->flags & SBX_SOME) || (node->flags & SBX_FORCED))
        return false;
    bool goes = (node->flags & SBX_SELECTED) || (S_ISDIR(node->mode) && !sbx_is_merged(node));
    return (node->flags & SBX_REPLACED) || (goes && (node->flags & SBX_CONFLICT));
}

static bool is_step(const struct sbx_node *node)
{
    if (!sbx_is_change(node) || sbx_is_merged(node) || !(node->flags & SBX_SOME) || sbx_stays(node))
        return false;
    return S_ISDIR(node->mode) || !(node->flags & SBX_PARTIAL);
}

static bool changes_attributes(const struct sbx_node *node)
{
    return sbx_is_merged(node) && node->kind && (node->flags & SBX_SELECTED);
}

static bool is_opaque(const struct sbx_layer *layer, struct sbx_file entry)
{
    sbx_autoclose int dir = sbx_entry_open_directory(entry, O_RDONLY);
    return dir >= 0 && sbx_layer_is_opaque(layer, dir) == 1;
}

/*
 * In an undo, lets go of what the apply put at TOP, which a pending change has replaced or deleted.
 * The host's own later work must never go that way.
 */
static bool supersede(struct sbx_node *nodes, uint32_t top)
{
    for (uint32_t i = top; i < nodes[top].end; i++)
        if (nodes[i].flags & (SBX_CONFLICT | SBX_REPLACED))
            return false;
    for (uint32_t i = top; i < nodes[top].end; i++)
        nodes[i].flags |= SBX_KNOWN | SBX_COVERED;
    return true;
}

/* Finds which directories the receiving layer has, and refuses to overwrite a file there. */
static int check_receiver(struct sbx_transfer *transfer, struct sbx_error *err)
{
    struct sbx_tree *tree = transfer->tree;
    bool undoing = transfer->from->displaced;
    uint32_t opaque_end = 0; /* before this node, what the receiver lacks it has deleted */
    for (uint32_t i = 1; i < tree->count;) {
        struct sbx_node *node = &tree->nodes[i];
        struct sbx_file entry;
        struct statx st = { 0 };
        bool looked = (node->flags & SBX_SOME) && node->host_mode;
        if (looked &&
            (sbx_cursor_find(&transfer->kept, i, &entry) < 0 || sbx_entry_stat(entry, &st) < 0))
            return sbx_fail_at(tree, i, "find a place for the host's", err);
        bool same_file = st.stx_mode && node->kind && sbx_state_of(&st) == node->host_state;
        bool both_directories = S_ISDIR(st.stx_mode) && S_ISDIR(node->host_mode);
        bool replaced = st.stx_mode ? !same_file && !both_directories : looked && i < opaque_end;
        if (undoing && both_directories && i >= opaque_end && is_opaque(transfer->to, entry))
            opaque_end = node->end;
        if (undoing && replaced && supersede(tree->nodes, i)) {
            i = node->end;
            continue;
        }
        if (same_file || both_directories) {
            /* Unless it is a mere parent there, the pending directory has attributes of its own. */
            const struct sbx_record *record = sbx_map_find(&transfer->to->base, node->key);
            bool newer = undoing && sbx_is_merged(node) && record &&
                         !(record->flags & SBX_RECORD_QUIET) && !(node->flags & SBX_CONFLICT);
            node->flags |= SBX_KNOWN | (newer ? SBX_COVERED : 0);
            i++;
            continue;
        }
        /* A deletion there covers any entries that come back below it. */
        for (uint32_t below = i; st.stx_mode && below < node->end; below++) {
            const struct sbx_node *it = &tree->nodes[below];
            errno = EEXIST;
            if (it->host_mode && it->kind && (it->flags & SBX_SELECTED))
                return sbx_fail_at(tree, i, "set aside a second version of", err);
        }
        node->flags |= st.stx_mode ? SBX_COVERED : 0;
        for (i++; i < node->end; i++)
            tree->nodes[i].flags |= node->flags & SBX_COVERED;
    }
    return 0;
}

/* Also finds out early, while nothing has changed, that we lack the rights for it. */
static int plan_step(struct sbx_transfer *transfer, uint32_t step, const struct statx *layer,
                     struct sbx_error *err)
{
    uint32_t culprit = step;
    struct sbx_node *node = &transfer->tree->nodes[step];
    struct sbx_file entry;
    struct statx st;
    if (sbx_cursor_find(&transfer->host, step, &entry) < 0 ||
        sbx_entry_stat((struct sbx_file){ entry.fd, "." }, &st) < 0 ||
        sbx_check_rights(transfer, step, &st, &culprit) < 0)
        return sbx_fail_at(transfer->tree, culprit, "change", err);
    bool near = st.stx_mnt_id == layer->stx_mnt_id && st.stx_dev_major == layer->stx_dev_major &&
                st.stx_dev_minor == layer->stx_dev_minor;
    bool copied = !near || transfer->from->copy_always ||
                  (node->flags & (SBX_PARTIAL | SBX_KNOWN | SBX_REWRITTEN));
    node->flags |= SBX_STEP | (copied ? SBX_COPIED : 0);
    transfer->total += copied ? node->end - step + 1 : 1;
    return copied;
}

/* Returns 1 if any step has to be copied. */
static int plan(struct sbx_transfer *transfer, struct sbx_error *err)
{
    struct sbx_tree *tree = transfer->tree;
    struct statx layer;
    int any_copied = 0;
    sbx_tree_weigh_selection(tree);
    for (uint32_t i = 1; i < tree->count; i++) {
        const struct sbx_node *node = &tree->nodes[i];
        bool forbidden = (node->flags & SBX_PROTECTED) && (node->flags & SBX_SELECTED);
        errno = forbidden ? EPERM : ESTALE;
        if ((forbidden && sbx_is_change(node)) || sbx_blocks(node))
            return sbx_fail_at(tree, i, "apply the change to", err);
    }
    if (check_receiver(transfer, err) < 0)
        return -err->code;
    if (sbx_entry_stat((struct sbx_file){ transfer->from->files, "." }, &layer) < 0)
        return sbx_fail(err, errno, "look at the changeset");
    for (uint32_t i = 1; i < tree->count;
         i = is_step(&tree->nodes[i]) ? tree->nodes[i].end : i + 1) {
        int copied = is_step(&tree->nodes[i]) ? plan_step(transfer, i, &layer, err) : 0;
        if (copied < 0)
            return -err->code;
        any_copied |= copied;
    }
    bool for_another = !transfer->from->privileged && transfer->from->uid != geteuid();
    for (uint32_t i = 1; i < tree->count; i++) {
        const struct sbx_node *node = &tree->nodes[i];
        bool adopted = (node->flags & SBX_ADOPTED) || (for_another && changes_attributes(node));
        if (adopted && sbx_adopt(transfer, i) < 0)
            return sbx_fail_at(tree, i, "set the owner of the changeset's copy of", err);
    }
    return any_copied;
}

/* The check for conflicts is as old as the scan, and staging can take minutes. */
static int verify(struct sbx_transfer *transfer, uint32_t step, uint32_t end)
{
    for (uint32_t i = step; i < end; i++) {
        const struct sbx_node *node = &transfer->tree->nodes[i];
        struct sbx_file entry;
        struct statx st;
        if (i > step && !node->host_mode)
            continue;
        if (sbx_cursor_find(&transfer->host, i, &entry) < 0 || sbx_entry_stat(entry, &st) < 0)
            return -1;
        bool same = st.stx_mode == node->host_mode &&
                    (!st.stx_mode || sbx_state_of(&st) == node->host_state) &&
                    (!S_ISDIR(st.stx_mode) || sbx_time_of(st.stx_ctime) == node->host_ctime);
        errno = ESTALE;
        if (!same)
            return -1;
    }
    return 0;
}

/* What is renamed to the host must carry nothing of overlayfs's. */
static int clean(struct sbx_transfer *transfer, uint32_t step)
{
    const struct sbx_node *nodes = transfer->tree->nodes;
    for (uint32_t i = step; i < nodes[step].end && nodes[step].mode; i++) {
        struct sbx_file entry;
        if (!(nodes[i].flags & SBX_IN_LAYER) || (nodes[i].mode && transfer->from->displaced))
            continue;
        if (sbx_cursor_find(&transfer->source, i, &entry) < 0 ||
            (nodes[i].mode ? sbx_xattrs_strip(entry) : sbx_entry_unlink(entry, 0)) < 0)
            return -1;
    }
    return 0;
}

static int keep_absence(struct sbx_transfer *transfer, uint32_t step)
{
    struct sbx_file kept;
    if (transfer->tree->nodes[step].flags & SBX_COVERED)
        return 0;
    if (sbx_find_kept(transfer, step, &kept) < 0)
        return -1;
    return sbx_entry_make_whiteout(kept) < 0 && errno != EEXIST ? -1 : 0;
}

static bool file_over_file(const struct sbx_node *node)
{
    return node->mode && !S_ISDIR(node->mode) && !S_ISDIR(node->host_mode);
}

static int commit_by_renaming(struct sbx_transfer *transfer, uint32_t step)
{
    const struct sbx_node *node = &transfer->tree->nodes[step];
    struct sbx_file source;
    struct sbx_file target;
    struct sbx_file kept;
    if (clean(transfer, step) < 0 ||
        (node->host_mode ? sbx_find_kept(transfer, step, &kept) : keep_absence(transfer, step)) <
            0 ||
        verify(transfer, step, step + 1) < 0 ||
        sbx_cursor_find(&transfer->host, step, &target) < 0 ||
        (node->mode && sbx_cursor_find(&transfer->source, step, &source) < 0))
        return -1;
    /* With a second name for the old file, there is no moment at which the host has neither. */
    if (node->host_mode && file_over_file(node) && sbx_entry_link(target, kept) == 0)
        return sbx_entry_rename(source, target, 0);
    if (node->host_mode && sbx_entry_rename(target, kept, RENAME_NOREPLACE) < 0)
        return -1;
    return node->mode ? sbx_entry_rename(source, target, RENAME_NOREPLACE) : 0;
}

static int commit_staged(struct sbx_transfer *transfer, uint32_t step)
{
    const struct sbx_node *node = &transfer->tree->nodes[step];
    struct sbx_file staged;
    struct sbx_file target;
    char name[64];
    if ((!node->host_mode && keep_absence(transfer, step) < 0) ||
        verify(transfer, step, node->end) < 0 ||
        sbx_cursor_find(&transfer->host, step, &target) < 0 ||
        sbx_cursor_find(&transfer->staged, step, &staged) < 0)
        return -1;
    if (node->flags & SBX_REWRITTEN)
        return sbx_rewrite(transfer, step);
    if (!node->host_mode || file_over_file(node))
        return sbx_entry_rename(staged, target, 0);
    /* Out of the way in one move, so that a directory is never seen half deleted. */
    (void)snprintf(name, sizeof name, "%s.old", staged.name);
    struct sbx_file old = { target.fd, name };
    /* An overlay, such as a container's root, cannot move the directories of its image. */
    if ((sbx_entry_rename(target, old, 0) < 0 &&
         (errno != EXDEV || sbx_entry_remove(target) < 0)) ||
        (node->mode && sbx_entry_rename(staged, target, 0) < 0))
        return -1;
    return sbx_entry_remove(old);
}

static int commit_attributes(struct sbx_transfer *transfer, uint32_t index)
{
    struct sbx_node *node = &transfer->tree->nodes[index];
    struct sbx_file source;
    struct sbx_file target;
    struct sbx_file kept;
    struct statx st;
    bool keeps = !sbx_is_superseded(node);
    if ((keeps && sbx_find_kept(transfer, index, &kept) < 0) ||
        sbx_cursor_find(&transfer->host, index, &target) < 0 || sbx_entry_stat(target, &st) < 0 ||
        (keeps && (node->flags & (SBX_KNOWN | SBX_MADE)
                       ? sbx_entry_copy_attributes(target, &st, kept, false)
                       : sbx_layer_make_directory(transfer->to, target, kept)) < 0) ||
        sbx_cursor_find(&transfer->source, index, &source) < 0 || sbx_entry_stat(source, &st) < 0)
        return -1;
    return sbx_entry_copy_attributes(source, &st, target, false);
}

static int commit(struct sbx_transfer *transfer, struct sbx_error *err)
{
    struct sbx_tree *tree = transfer->tree;
    uint32_t all_flags = 0;
    for (uint32_t i = 1; i < tree->count; i++) {
        uint32_t flags = tree->nodes[i].flags;
        if (!(flags & SBX_STEP))
            continue;
        all_flags |= flags;
        if ((flags & SBX_COPIED ? commit_staged : commit_by_renaming)(transfer, i) < 0)
            return sbx_fail_at(tree, i, "change", err);
        sbx_report(tree, ++transfer->done, transfer->total);
    }
    /* Last, since a new mode may shut us out. */
    for (uint32_t i = tree->count; i-- > 1;)
        if (changes_attributes(&tree->nodes[i]) && commit_attributes(transfer, i) < 0)
            return sbx_fail_at(tree, i, "change the attributes of", err);
    /* A file that was written in place has kept its owner, and maybe has a time of its own. */
    return all_flags & SBX_REWRITTEN ? sbx_journal_arrivals(transfer, err) : 0;
}

/* The next settling would drop these too, but only after reading each against the host's. */
static void drop_copied(struct sbx_transfer *transfer)
{
    const struct sbx_tree *tree = transfer->tree;
    for (uint32_t i = 1; i < tree->count; i++) {
        struct sbx_file entry;
        struct sbx_file spare;
        uint32_t flags = tree->nodes[i].flags;
        if ((flags & SBX_COPIED) && !(flags & SBX_PARTIAL) && tree->nodes[i].mode &&
            sbx_cursor_find(&transfer->source, i, &entry) == 0 &&
            sbx_layer_spare(transfer->from, &spare) == 0 && sbx_entry_rename(entry, spare, 0) == 0)
            (void)sbx_entry_remove(spare);
    }
}

int sbx_apply(struct sbx_layer *from, struct sbx_layer *to, struct sbx_error *err)
{
    __attribute__((cleanup(release))) struct sbx_transfer transfer = {
        .from = from,
        .to = to,
        .tree = &from->tree,
        .source = SBX_CURSOR(from, from->files),
        .host = SBX_CURSOR(from, from->host),
        .kept = SBX_CURSOR(from, to->files),
        .staged = SBX_CURSOR(from, from->host),
    };
    sbx_temporary_prefix(from, transfer.prefix);
    transfer.staged.staging = transfer.prefix;

    int copies = plan(&transfer, err);
    if (copies < 0 || sbx_layer_open_up(from, err) < 0 ||
        sbx_journal_departures(&transfer, err) < 0 || sbx_journal_arrivals(&transfer, err) < 0)
        return -err->code;
    /* Staging learns what the host's filesystem makes of each file, so that is recorded again. */
    if (copies && (sbx_stage(&transfer, err) < 0 || sbx_journal_arrivals(&transfer, err) < 0))
        return -err->code;
    if (commit(&transfer, err) < 0 || sbx_journal_seal(&transfer, err) < 0)
        return -err->code;
    if (!copies)
        return 0;
    if (sbx_sync_staged(&transfer, err) < 0)
        return -err->code;
    drop_copied(&transfer);
    return sbx_journal_forget_staging(from, err);
}
