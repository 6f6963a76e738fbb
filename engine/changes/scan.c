/* Walks a layer beside the host. It looks at the host only where the layer has something. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "changes/base.h"
#include "changes/entry.h"
#include "changes/fuse_marks.h"
#include "changes/layer.h"
#include "changes/renamed.h"
#include "files/listing.h"

/* A name that waits for its turn. Each directory's are sorted, last first. */
struct waiting {
    uint32_t name, parent;
    bool in_layer;
};

/* The names that one file has in the layer. */
struct link_group {
    uint64_t identity;
    uint32_t seen, total;
    bool changed;
};

struct linked_node {
    uint64_t identity;
    uint32_t node;
};

struct scan {
    struct sbx_layer *layer;
    struct sbx_tree *tree;
    const struct sbx_scan_options *options;
    struct sbx_cursor files, host;
    struct sbx_buffer waiting, linked;
    struct sbx_map marks, groups;
};

/* One name on both sides. */
struct pair {
    struct sbx_file ours, theirs;
    struct statx st, host_st;
};

static void release(struct scan *scan)
{
    sbx_cursor_close(&scan->files);
    sbx_cursor_close(&scan->host);
    sbx_buffer_free(&scan->waiting);
    sbx_buffer_free(&scan->linked);
    sbx_map_free(&scan->marks);
    sbx_map_free(&scan->groups);
}

static int mark_paths(struct scan *scan, const struct sbx_strings *paths, uint32_t flags,
                      uint32_t flags_on_the_way)
{
    for (int64_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        for (const char *end = path; *end;) {
            end = strchrnul(end + 1, '/');
            struct sbx_mark *mark =
                sbx_map_put(&scan->marks, sbx_key_of(scan->layer, path, (size_t)(end - path)));
            if (!mark)
                return -1;
            mark->flags |= *end ? flags_on_the_way : flags;
        }
    }
    return 0;
}

static int queue_names(struct scan *scan, uint32_t parent, int dir, bool in_layer)
{
    const char *mark = in_layer ? sbx_layer_opaque_entry(scan->layer) : NULL;
    struct sbx_listing listing;
    sbx_listing_start(&listing, dir);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));) {
        if ((parent == 0 && strcmp(entry->d_name, ".sbx") == 0) ||
            (mark && strcmp(entry->d_name, mark) == 0))
            continue;
        size_t size = strlen(entry->d_name) + 1;
        uint32_t offset = (uint32_t)scan->tree->names.size;
        char *name = sbx_buffer_extend(&scan->tree->names, size);
        struct waiting *waiting = sbx_buffer_extend(&scan->waiting, sizeof *waiting);
        if (!name || !waiting)
            return -1;
        memcpy(name, entry->d_name, size);
        *waiting = (struct waiting){ offset, parent, in_layer };
    }
    errno = listing.error;
    return listing.error ? -1 : 0;
}

static int last_first(const void *one, const void *other, void *names)
{
    const struct waiting *a = one;
    const struct waiting *b = other;
    int order = strcmp((char *)names + b->name, (char *)names + a->name);
    return order ? order : a->in_layer - b->in_layer;
}

static int queue_children(struct scan *scan, uint32_t index, int dir, struct sbx_file theirs)
{
    const struct sbx_node *node = &scan->tree->nodes[index];
    size_t first = scan->waiting.size;
    if (dir >= 0 && queue_names(scan, index, dir, true) < 0)
        return -1;
    if (S_ISDIR(node->host_mode) && (dir < 0 || (node->flags & SBX_OPAQUE))) {
        /* One that we cannot read could only have been removed if it was empty. */
        sbx_autoclose int host_dir = sbx_entry_open_directory(theirs, O_RDONLY);
        if (host_dir < 0 ? errno != EACCES : queue_names(scan, index, host_dir, false) < 0)
            return -1;
    }
    if (scan->waiting.size > first)
        qsort_r(scan->waiting.data + first, (scan->waiting.size - first) / sizeof(struct waiting),
                sizeof(struct waiting), last_first, scan->tree->names.data);
    return 0;
}

/* Returns 1 if the layer's entry and the host's count as the same, 0 if not, or -1. */
static int compare(struct scan *scan, struct sbx_node *node, const struct pair *pair,
                   const struct sbx_record *record)
{
    const struct statx *st = &pair->st;
    const struct statx *host = &pair->host_st;
    /* Without root, a sandbox can change neither owners nor another user's directory. */
    const struct sbx_layer *layer = scan->layer;
    bool privileged = layer->privileged;
    if (sbx_is_merged(node)) {
        node->flags |= !privileged && host->stx_uid != layer->uid ? SBX_FOREIGN : 0;
        if ((node->flags & (SBX_FOREIGN | SBX_HIDDEN)) ||
            (record && (record->flags & SBX_RECORD_QUIET)))
            return 1;
    } else if (st->stx_size != host->stx_size) {
        return 0;
    }
    if (st->stx_mode != host->stx_mode ||
        ((privileged || layer->displaced) && st->stx_uid != host->stx_uid) ||
        (privileged && st->stx_gid != host->stx_gid) ||
        st->stx_rdev_major != host->stx_rdev_major || st->stx_rdev_minor != host->stx_rdev_minor)
        return 0;
    int same = sbx_entry_same_contents(pair->ours, pair->theirs, st);
    if (same != 1)
        return same;
    same = sbx_xattrs_equal(pair->ours, pair->theirs);
    bool shared = host->stx_uid != layer->uid || host->stx_gid != layer->gid;
    if (same == 0 && shared && !privileged && !layer->displaced &&
        sbx_entry_inherit_acls(pair->theirs, pair->ours, st->stx_mode, false) == 1)
        return sbx_xattrs_equal(pair->ours, pair->theirs);
    return same;
}

static int note_link(struct scan *scan, uint32_t index, const struct pair *pair)
{
    uint64_t identity = sbx_identity_of(&pair->st);
    struct link_group *group = sbx_map_put(&scan->groups, identity);
    if (!group)
        return -1;
    group->total = pair->st.stx_nlink;
    group->seen++;
    scan->tree->nodes[index].flags |= SBX_LINKED;
    group->changed |= scan->tree->nodes[index].kind != SBX_UNCHANGED;
    if (pair->host_st.stx_mode && sbx_identity_of(&pair->host_st) == identity)
        return 0; /* the host has this very file */
    struct linked_node *linked = sbx_buffer_extend(&scan->linked, sizeof *linked);
    if (linked)
        *linked = (struct linked_node){ identity, index };
    return linked ? 0 : -1;
}

/* After `ln old new` the two must reach the host as one file, though `old` has not changed. */
static void resolve_links(struct scan *scan)
{
    const struct linked_node *linked = (const void *)scan->linked.data;
    for (size_t i = 0; i < scan->linked.size / sizeof *linked; i++) {
        const struct link_group *group = sbx_map_find(&scan->groups, linked[i].identity);
        struct sbx_node *node = &scan->tree->nodes[linked[i].node];
        node->flags |= (group->changed && !node->kind ? SBX_COMPANION : 0) |
                       (group->seen < group->total ? SBX_LINKED_OUT : 0);
    }
}

/* The host's entry stays, so no directory above it can be removed or replaced. */
static void keep_ancestors(struct sbx_tree *tree, uint32_t index)
{
    for (; index && !S_ISDIR(tree->nodes[index].mode); index = tree->nodes[index].parent) {
        struct sbx_node *node = &tree->nodes[index];
        if (node->mode)
            node->flags |= SBX_PROTECTED;
        else
            node->kind = SBX_UNCHANGED;
    }
}

/*
 * What is below a renamed directory keeps its ctime. Without a record there are only signs: a
 * rename sets the directory's ctime and its parent's mtime, and not its own mtime as a new entry
 * would.
 */
static bool was_moved_in(const struct scan *scan, const struct sbx_node *node,
                         const struct pair *pair, const struct sbx_record *record, bool is_opaque)
{
    if (!S_ISDIR(node->host_mode) || scan->layer->lasting)
        return false;
    if (record)
        return (record->flags & SBX_RECORD_ABSENT) ||
               (record->stamp && record->stamp != (int64_t)node->host_identity);
    struct statx parent;
    return !(node->flags & SBX_STEADY) && node->host_ctime > scan->layer->since &&
           (is_opaque || node->host_ctime != sbx_time_of(pair->host_st.stx_mtime)) &&
           sbx_entry_stat((struct sbx_file){ pair->theirs.fd, "." }, &parent) == 0 &&
           sbx_time_of(parent.stx_mtime) >
               (is_opaque ? scan->layer->since : node->host_ctime - SBX_LONGEST_TICK);
}

static int read_directory_marks(struct scan *scan, uint32_t index, int dir, const struct pair *pair,
                                const struct sbx_record *record)
{
    struct sbx_layer *layer = scan->layer;
    struct sbx_node *node = &scan->tree->nodes[index];
    struct sbx_file self = { dir, NULL };
    if (layer->displaced)
        return 0;
    if (layer->privileged && sbx_fill_renamed(layer, index, dir, scan->options, &scan->marks) < 0)
        return -1;
    bool born_since = S_ISDIR(node->host_mode) && (pair->host_st.stx_mask & STATX_BTIME) &&
                      sbx_time_of(pair->host_st.stx_btime) > layer->since;
    int opaque = sbx_layer_is_opaque(layer, dir);
    if (opaque < 0)
        return -1;
    bool marked = opaque && !(node->flags & SBX_OPAQUE);
    node->flags |= was_moved_in(scan, node, pair, record, opaque) ? SBX_MOVED_IN : 0;
    /* The kernel marks every new directory. One that the host has got since was never deleted. */
    bool got_since =
        record ? (record->flags & SBX_RECORD_ABSENT) && S_ISDIR(node->host_mode) : born_since;
    if (marked && got_since && !layer->lasting)
        return sbx_layer_clear_opaque(layer, pair->ours);
    node->flags |= marked ? SBX_OPAQUE : 0;
    if (node->flags & SBX_HIDDEN)
        node->flags &= ~SBX_OPAQUE;

    /* Only a directory that was copied up has an origin, so the host had one when the run began. */
    bool new_on_host = !layer->lasting && (born_since || !S_ISDIR(node->host_mode));
    if (!record && new_on_host && !(node->flags & (SBX_OPAQUE | SBX_HIDDEN)) &&
        sbx_xattr_get(self, SBX_OVERLAY_KEY(layer, "origin"), NULL, 0) >= 0)
        node->flags |= SBX_REPLACED;
    return 0;
}

/* What comes back from a team's folder has its group, which would keep a later run from it. */
static void reclaim(const struct sbx_layer *layer, struct pair *pair)
{
    const struct statx *st = &pair->st;
    if (!layer->privileged && !layer->displaced && st->stx_mode && st->stx_uid == layer->uid &&
        st->stx_gid != layer->gid && (S_ISDIR(st->stx_mode) || st->stx_nlink == 1) &&
        sbx_entry_set_owner(pair->ours, layer->uid, layer->gid, st->stx_mode) == 0)
        pair->st.stx_gid = layer->gid;
}

static int look(struct scan *scan, uint32_t index, bool in_layer, struct pair *pair)
{
    struct sbx_node *node = &scan->tree->nodes[index];
    const struct sbx_node *parent = &scan->tree->nodes[node->parent];
    if (in_layer && (sbx_cursor_find(&scan->files, index, &pair->ours) < 0 ||
                     sbx_entry_stat(pair->ours, &pair->st) < 0))
        return -1;
    if (S_ISDIR(parent->host_mode) &&
        (sbx_cursor_find(&scan->host, index, &pair->theirs) < 0 ||
         sbx_entry_stat(pair->theirs, &pair->host_st) < 0) &&
        errno != EACCES)
        return -1;

    reclaim(scan->layer, pair);

    /* Inside a directory that was taken from the host, such a device is just a device. */
    bool literal =
        scan->layer->displaced && parent->kind == SBX_ADDED && !(parent->flags & SBX_REPLACED);
    node->flags |= in_layer ? SBX_IN_LAYER : 0;
    if (pair->host_st.stx_mode) {
        node->host_mode = pair->host_st.stx_mode;
        node->host_state = sbx_state_of(&pair->host_st);
        node->host_identity = sbx_identity_of(&pair->host_st);
        node->host_ctime = sbx_time_of(pair->host_st.stx_ctime);
        node->size = (int64_t)pair->host_st.stx_size;
        node->flags |=
            !S_ISDIR(node->host_mode) && pair->host_st.stx_nlink > 1 ? SBX_HOST_LINKED : 0;
    }
    if (pair->st.stx_mode && (literal || !sbx_is_whiteout(&pair->st))) {
        node->mode = pair->st.stx_mode;
        node->state = sbx_state_of(&pair->st);
        node->size = (int64_t)pair->st.stx_size;
    }
    return 0;
}

static uint32_t judge(const struct sbx_layer *layer, const struct sbx_node *node,
                      const struct pair *pair, const struct sbx_record *record)
{
    bool dated = layer->lasting && node->mode && (pair->st.stx_mask & STATX_BTIME);
    uint32_t flags =
        sbx_base_judge(record, node, dated ? sbx_time_of(pair->st.stx_btime) : layer->since);
    /* With a record, the file's size, time and mode must still be those that are expected. */
    for (size_t i = 0; record && (flags & SBX_CONFLICT) && i < SBX_COUNT(layer->excused); i++) {
        if (layer->excused[i].start <= node->host_ctime &&
            node->host_ctime <= layer->excused[i].end) {
            struct sbx_node restored = *node;
            restored.host_ctime = record->stamp;
            return sbx_base_judge(record, &restored, layer->since);
        }
    }
    return flags;
}

static int classify(struct scan *scan, struct sbx_node *node, const struct pair *pair,
                    const struct sbx_record *record)
{
    if (!node->host_mode || !node->mode) {
        node->kind = node->mode ? SBX_ADDED : node->host_mode ? SBX_DELETED : SBX_UNCHANGED;
    } else {
        int same = compare(scan, node, pair, record);
        if (same < 0)
            return -1;
        node->kind = same ? SBX_UNCHANGED : SBX_MODIFIED;
    }
    node->flags |= judge(scan->layer, node, pair, record);
    if (node->host_mode &&
        ((node->flags & SBX_HIDDEN) || (!record && (node->flags & SBX_MOVED_IN))))
        node->flags |= SBX_CONFLICT;
    /* An apply replaced this with a companion, which must go back with the names linked to it. */
    if (scan->layer->displaced && !node->kind && node->mode && (node->flags & SBX_HOST_LINKED) &&
        record && !(record->flags & SBX_RECORD_IN_FLIGHT) && !(node->flags & SBX_CONFLICT) &&
        sbx_identity_of(&pair->st) != node->host_identity)
        node->flags |= SBX_COMPANION;
    if (!node->kind)
        node->flags &= ~SBX_CONFLICT;
    /* A link in place of a directory on the way would lead sbx to other files. */
    if ((node->flags & SBX_GUARDS) && node->mode && !S_ISDIR(node->mode))
        node->flags |= SBX_PROTECTED;
    return 0;
}

static int visit(struct scan *scan, uint32_t index, bool in_layer)
{
    struct sbx_tree *tree = scan->tree;
    struct sbx_node *node = &tree->nodes[index];
    const struct sbx_node *parent = &tree->nodes[node->parent];
    const char *name = sbx_name_of(tree, index);
    node->key = sbx_key_below(parent->key, name, strlen(name));
    const struct sbx_mark *mark = sbx_map_find(&scan->marks, node->key);
    const struct sbx_record *record = sbx_map_find(&scan->layer->base, node->key);
    node->flags = (mark ? mark->flags : 0) | (parent->flags & SBX_MOVED_IN) |
                  (S_ISDIR(parent->mode) ? parent->flags & (SBX_HIDDEN | SBX_PROTECTED) : 0);

    struct pair pair = { 0 };
    if (look(scan, index, in_layer, &pair) < 0)
        return -1;
    if (!node->mode && (node->flags & (SBX_HIDDEN | SBX_PROTECTED))) {
        if (node->host_mode)
            keep_ancestors(tree, node->parent);
        node->host_mode = 0;
        return 0;
    }
    if (classify(scan, node, &pair, record) < 0)
        return -1;
    if (node->mode && !S_ISDIR(node->mode) && pair.st.stx_nlink > 1 &&
        note_link(scan, index, &pair) < 0)
        return -1;
    if (!S_ISDIR(node->mode) && (!S_ISDIR(node->host_mode) || (node->flags & SBX_HIDDEN))) {
        node->flags |= S_ISDIR(node->host_mode) ? SBX_PROTECTED : 0;
        return 0;
    }

    sbx_autoclose int dir = -1;
    if (S_ISDIR(node->mode)) {
        node->flags |= parent->flags & SBX_OPAQUE;
        dir = sbx_entry_open_directory(pair.ours, O_RDONLY);
        if (dir < 0 || read_directory_marks(scan, index, dir, &pair, record) < 0)
            return -1;
    }
    /* The names may move while the layer's are queued. */
    char own_name[NAME_MAX + 1];
    (void)stpncpy(own_name, name, sizeof own_name);
    return queue_children(scan, index, dir, (struct sbx_file){ pair.theirs.fd, own_name });
}

static int add_root(struct scan *scan)
{
    struct sbx_tree *tree = scan->tree;
    struct sbx_node *root = sbx_tree_add(tree);
    char *name = sbx_buffer_extend(&tree->names, sizeof ".");
    if (!root || !name)
        return -1;
    memcpy(name, ".", sizeof ".");
    *root = (struct sbx_node){
        .key = scan->layer->seed, .end = UINT32_MAX, .mode = S_IFDIR, .host_mode = S_IFDIR
    };
    struct sbx_file top = { scan->layer->files, "." };
    sbx_autoclose int dir = sbx_entry_open_directory(top, O_RDONLY);
    if (dir < 0 || (scan->layer->by_fuse && sbx_read_fuse_marks(dir) < 0))
        return -1;
    return queue_children(scan, 0, dir, top);
}

static struct waiting take_next(struct scan *scan)
{
    struct waiting *next = (void *)(scan->waiting.data + scan->waiting.size - sizeof *next);
    const char *names = scan->tree->names.data;
    bool on_both_sides = (char *)next > scan->waiting.data && next[-1].parent == next->parent &&
                         strcmp(names + next[-1].name, names + next->name) == 0;
    scan->waiting.size -= sizeof *next * (on_both_sides ? 2 : 1);
    return *next;
}

/* Marks the end of each node from the latest up to, not including, ANCESTOR. */
static void finish_nodes(struct sbx_tree *tree, uint32_t ancestor)
{
    for (uint32_t at = tree->count - 1; at != ancestor; at = tree->nodes[at].parent)
        tree->nodes[at].end = tree->count;
}

int sbx_scan(struct sbx_layer *layer, const struct sbx_scan_options *options, struct sbx_error *err)
{
    struct sbx_tree *tree = &layer->tree;
    __attribute__((cleanup(release))) struct scan scan = {
        .layer = layer,
        .tree = tree,
        .options = options,
        .files = SBX_CURSOR(layer, layer->files),
        .host = SBX_CURSOR(layer, layer->host),
        .marks.item_size = sizeof(struct sbx_mark),
        .groups.item_size = sizeof(struct link_group),
    };
    sbx_tree_free(tree);
    if (mark_paths(&scan, &options->hidden, SBX_HIDDEN, 0) < 0 ||
        mark_paths(&scan, &options->protected, SBX_PROTECTED, SBX_GUARDS) < 0 ||
        mark_paths(&scan, &options->steady, SBX_STEADY, SBX_STEADY) < 0 || add_root(&scan) < 0)
        return sbx_fail(err, errno, "read the changeset");

    while (scan.waiting.size > 0) {
        struct waiting next = take_next(&scan);
        finish_nodes(tree, next.parent);
        struct sbx_node *node = sbx_tree_add(tree);
        if (!node)
            return sbx_fail(err, errno, "hold more than %u changes", tree->count);
        *node = (struct sbx_node){ .name = next.name, .parent = next.parent, .end = UINT32_MAX };
        if (visit(&scan, tree->count - 1, next.in_layer) < 0)
            return sbx_fail_at(tree, tree->count - 1, "compare", err);
        sbx_report(tree, tree->count, 0);
    }
    finish_nodes(tree, 0);
    tree->nodes[0].end = tree->count;
    resolve_links(&scan);
    return 0;
}
