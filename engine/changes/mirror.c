#include "changes/mirror.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "changes/base.h"
#include "changes/entry.h"
#include "files/listing.h"

/*
 * In a record of `seen`, `state` is a directory's identity, or the digest of a file whose stamp
 * cannot be trusted. These are its flags.
 */
enum {
    PRESENT = 1 << 0,
    VISITED = 1 << 1, /* by this walk */
};

/* A node's `state` is its stamp, and these are its flags. */
enum {
    DUE = 1 << 0,     /* it has changed */
    NEW = 1 << 1,     /* it, or a directory above it, is not the one that was seen */
    REACHED = 1 << 2, /* the layer has this directory */
    SHARED = 1 << 3,  /* a file with several names */
};

enum {
    UNSURE = 0, /* a stamp that matches nothing */
    WHITEOUT = 1,
    LARGEST_DIGESTED = 64 << 20
};

struct waiting {
    uint32_t name, parent;
};

/* The names of one file are copied together, or they would come apart. */
struct link_group {
    uint64_t identity;
    uint32_t first_copy;
    bool due;
};

struct mirror {
    struct sbx_layer *layer;
    struct sbx_tree *tree;
    struct sbx_cursor live, files, earlier, host;
    struct sbx_map seen, groups;
    struct sbx_buffer waiting;
    bool ended, waited;
};

static void release(struct mirror *mirror)
{
    sbx_cursor_close(&mirror->live);
    sbx_cursor_close(&mirror->files);
    sbx_cursor_close(&mirror->earlier);
    sbx_cursor_close(&mirror->host);
    sbx_map_free(&mirror->seen);
    sbx_map_free(&mirror->groups);
    sbx_buffer_free(&mirror->waiting);
    sbx_tree_free(mirror->tree);
}

/* An entry that the sandbox has just removed or replaced is left for the next time. */
static bool has_failed(const struct mirror *mirror, int result)
{
    bool raced = errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ESTALE ||
                 errno == EINVAL || errno == ENXIO;
    return result < 0 && (mirror->ended || !raced);
}

/* Another write within the same tick of the clock would leave the times as they are. */
static int stamp_entry(struct sbx_file entry, struct statx *st, uint64_t *stamp)
{
    int64_t tick = sbx_now(CLOCK_REALTIME_COARSE);
    if (sbx_entry_stat(entry, st) < 0)
        return -1;
    int64_t changed = sbx_time_of(st->stx_ctime);
    *stamp = sbx_mix(sbx_mix(sbx_identity_of(st), sbx_state_of(st)), (uint64_t)changed);
    /* All the whiteouts of an overlay are one file. */
    *stamp = sbx_is_whiteout(st) ? WHITEOUT : changed >= tick ? UNSURE : *stamp;
    errno = ENOENT;
    return st->stx_mode ? 0 : -1;
}

/* Returns whether it waited. Once is enough for all that was written before this call began. */
static bool await_tick(struct mirror *mirror)
{
    if (mirror->waited)
        return false;
    sbx_await_tick(sbx_now(CLOCK_REALTIME));
    return mirror->waited = true;
}

static int queue_entries(struct mirror *mirror, uint32_t parent, struct sbx_file directory)
{
    struct sbx_listing listing;
    sbx_autoclose int fd = sbx_entry_open_directory(directory, O_RDONLY);
    if (fd < 0)
        return -1;
    sbx_listing_start(&listing, fd);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));) {
        if (parent == 0 && strcmp(entry->d_name, ".sbx") == 0)
            continue;
        size_t size = strlen(entry->d_name) + 1;
        uint32_t offset = (uint32_t)mirror->tree->names.size;
        char *name = sbx_buffer_extend(&mirror->tree->names, size);
        struct waiting *waiting = sbx_buffer_extend(&mirror->waiting, sizeof *waiting);
        if (!name || !waiting)
            return -1;
        memcpy(name, entry->d_name, size);
        *waiting = (struct waiting){ offset, parent };
    }
    errno = listing.error;
    return listing.error ? -1 : 0;
}

static int visit(struct mirror *mirror, uint32_t index)
{
    struct sbx_node *node = &mirror->tree->nodes[index];
    const struct sbx_node *parent = &mirror->tree->nodes[node->parent];
    struct sbx_file entry;
    struct statx st;
    if (sbx_cursor_find(&mirror->live, index, &entry) < 0 ||
        stamp_entry(entry, &st, &node->state) < 0 ||
        (node->state == UNSURE && await_tick(mirror) && stamp_entry(entry, &st, &node->state) < 0))
        return -1;
    node->key = sbx_key_below(parent->key, entry.name, strlen(entry.name));
    node->mode = st.stx_mode;
    node->host_identity = sbx_identity_of(&st);
    struct sbx_record *seen = sbx_map_put(&mirror->seen, node->key);
    if (!seen)
        return -1;
    bool is_new =
        (parent->flags & NEW) || (S_ISDIR(node->mode) && seen->state != node->host_identity);
    bool due = is_new || node->state == UNSURE || (uint64_t)seen->stamp != node->state;
    node->flags = (is_new ? NEW : 0) | (due ? DUE : 0);
    *seen = (struct sbx_record){ node->key, seen->state, due ? UNSURE : seen->stamp,
                                 PRESENT | VISITED };
    if (S_ISDIR(node->mode))
        return queue_entries(mirror, index, entry);
    if (st.stx_nlink < 2 || node->state == WHITEOUT)
        return 0;
    struct link_group *group = sbx_map_put(&mirror->groups, node->host_identity);
    if (!group)
        return -1;
    group->due |= due;
    node->flags |= SHARED;
    return 0;
}

/* Makes a node for each entry of the run's layer, and finds those that are due. */
static int walk(struct mirror *mirror, struct sbx_error *err)
{
    struct sbx_tree *tree = mirror->tree;
    struct sbx_node *root = sbx_tree_add(tree);
    char *name = sbx_buffer_extend(&tree->names, sizeof ".");
    if (!root || !name)
        return sbx_fail(err, errno, "read the sandbox's changes");
    memcpy(name, ".", sizeof ".");
    *root = (struct sbx_node){ .key = mirror->layer->seed, .end = UINT32_MAX, .flags = REACHED };
    if (queue_entries(mirror, 0, (struct sbx_file){ mirror->live.root, "." }) < 0)
        return sbx_fail(err, errno, "read the sandbox's changes");
    for (bool more = true; more;) {
        struct waiting next = { 0 };
        more = mirror->waiting.size > 0;
        if (more) {
            mirror->waiting.size -= sizeof next;
            memcpy(&next, mirror->waiting.data + mirror->waiting.size, sizeof next);
        }
        for (uint32_t at = tree->count - 1; at != next.parent; at = tree->nodes[at].parent)
            tree->nodes[at].end = tree->count;
        struct sbx_node *node = more ? sbx_tree_add(tree) : NULL;
        if (node)
            *node =
                (struct sbx_node){ .name = next.name, .parent = next.parent, .end = UINT32_MAX };
        if (more && (!node || has_failed(mirror, visit(mirror, tree->count - 1))))
            return sbx_fail_at(tree, tree->count - 1, "read the sandbox's", err);
    }
    return 0;
}

/* Finds NODE on both sides, and first makes the directories above it that the layer lacks. */
static int find_both(struct mirror *mirror, uint32_t node, struct sbx_file *from,
                     struct sbx_file *to)
{
    struct sbx_node *nodes = mirror->tree->nodes;
    sbx_autofree struct sbx_buffer missing = { 0 };
    for (uint32_t at = nodes[node].parent; !(nodes[at].flags & REACHED); at = nodes[at].parent) {
        uint32_t *slot = sbx_buffer_extend(&missing, sizeof *slot);
        if (!slot)
            return -1;
        *slot = at;
    }
    for (size_t i = missing.size / sizeof(uint32_t); i-- > 0;) {
        uint32_t at = ((uint32_t *)missing.data)[i];
        struct statx st;
        if (sbx_cursor_find(&mirror->live, at, from) < 0 ||
            sbx_cursor_find(&mirror->files, at, to) < 0 || sbx_entry_stat(*to, &st) < 0 ||
            (!S_ISDIR(st.stx_mode) && (sbx_entry_remove(*to) < 0 ||
                                       sbx_layer_make_directory(mirror->layer, *from, *to) < 0)))
            return -1;
        nodes[at].flags |= REACHED;
    }
    if (sbx_cursor_find(&mirror->live, node, from) < 0)
        return -1;
    return sbx_cursor_find(&mirror->files, node, to);
}

/* A process with the file mapped, or in the middle of a write, can change it and not its times. */
static bool has_writer(struct sbx_file entry)
{
    sbx_autoclose int fd = sbx_entry_open_regular(entry);
    /* A lease that is broken sends a signal, so pick one that does nothing. */
    return fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) < 0 &&
           errno == EAGAIN;
}

/* Of a regular file's bytes, mode and time; or 0. */
static uint64_t digest(struct sbx_file entry)
{
    char block[32 * 1024];
    struct statx st;
    if (sbx_entry_stat(entry, &st) < 0 || !S_ISREG(st.stx_mode) || st.stx_size > LARGEST_DIGESTED)
        return 0;
    uint64_t sum = sbx_state_of(&st);
    sbx_autoclose int fd = sbx_entry_open_regular(entry);
    for (uint64_t done = 0; done < st.stx_size; done += sizeof block) {
        ssize_t count = sbx_read_all(fd, block, sizeof block);
        if (count < 0)
            return 0;
        sum = sbx_key_below(sum, block, (size_t)count);
    }
    return sum;
}

static int copy_file(struct mirror *mirror, uint32_t index, struct sbx_file from,
                     struct sbx_file to)
{
    struct sbx_node *node = &mirror->tree->nodes[index];
    struct statx st;
    uint64_t copied = ((const struct sbx_record *)sbx_map_find(&mirror->seen, node->key))->state;
    node->host_state = 0;
    if (node->state == WHITEOUT)
        return sbx_entry_remove(to) < 0 ? -1 : sbx_entry_make_whiteout(to);
    if (stamp_entry(from, &st, &node->state) < 0)
        return -1;
    if (S_ISREG(st.stx_mode) && has_writer(from))
        node->state = UNSURE;
    if (copied && !(node->flags & (NEW | SHARED)) && digest(from) == copied) {
        node->host_state = node->state == UNSURE ? copied : 0;
        return 0;
    }
    if (sbx_entry_remove(to) < 0)
        return -1;
    if (mirror->ended && sbx_entry_link(from, to) == 0)
        return 0;

    struct sbx_file first;
    struct link_group *group =
        node->flags & SHARED ? sbx_map_find(&mirror->groups, sbx_identity_of(&st)) : NULL;
    if (group && group->first_copy &&
        sbx_cursor_find(&mirror->earlier, group->first_copy, &first) == 0 &&
        sbx_entry_link(first, to) == 0)
        return 0;
    errno = ESTALE;
    if (S_ISDIR(st.stx_mode) || sbx_layer_copy(mirror->layer, from, &st, to) < 0)
        return -1;
    if (group)
        group->first_copy = index;
    node->host_state = node->state == UNSURE ? digest(to) : 0;
    return 0;
}

/* The overlay's marks on a directory are copied once. They say how it came to be. */
static int adopt_directory(struct mirror *mirror, uint32_t index, struct sbx_file from,
                           struct sbx_file to)
{
    const struct sbx_layer *layer = mirror->layer;
    const struct sbx_node *node = &mirror->tree->nodes[index];
    const struct sbx_record *seen = sbx_map_find(&mirror->seen, node->key);
    const char *const keys[] = { SBX_OVERLAY_KEY(layer, "opaque"),
                                 SBX_OVERLAY_KEY(layer, "redirect"),
                                 SBX_OVERLAY_KEY(layer, "origin") };
    char value[PATH_MAX];
    struct statx st;
    bool is_new = node->flags & NEW;
    /* One that is only copied up keeps what the scan has filled in below a renamed directory. */
    bool replaces = is_new && (seen->state || sbx_xattr_get(from, keys[0], NULL, 0) >= 0 ||
                               sbx_xattr_get(from, keys[1], NULL, 0) >= 0);
    if (sbx_entry_stat(to, &st) < 0 ||
        ((replaces || !S_ISDIR(st.stx_mode)) &&
         (sbx_entry_remove(to) < 0 || sbx_layer_make_directory(layer, from, to) < 0)))
        return -1;
    for (size_t i = 0; is_new && i < SBX_COUNT(keys); i++) {
        ssize_t size = sbx_xattr_get(from, keys[i], value, sizeof value);
        if (size >= 0 && sbx_layer_mark(layer, to, keys[i], value, (size_t)size) < 0)
            return -1;
    }
    return 0;
}

/*
 * The overlay makes no whiteout for an entry that only its own layer had. If that was applied
 * meanwhile, it is a deletion all the same. LISTED is the directory in the layer or on the host.
 */
static int drop_departed(struct mirror *mirror, uint32_t index, int listed)
{
    struct sbx_listing listing;
    sbx_autoclose int fd = sbx_entry_open_directory((struct sbx_file){ listed, "." }, O_RDONLY);
    if (fd < 0)
        return 0;
    sbx_listing_start(&listing, fd);
    for (const struct dirent64 *found; (found = sbx_listing_next(&listing));) {
        uint64_t key =
            sbx_key_below(mirror->tree->nodes[index].key, found->d_name, strlen(found->d_name));
        struct sbx_record *seen = sbx_map_find(&mirror->seen, key);
        const struct sbx_record *host = sbx_map_find(&mirror->layer->base, key);
        if (!seen || seen->flags != PRESENT)
            continue;
        struct sbx_file entry = { sbx_cursor_enter(&mirror->files, index), found->d_name };
        bool on_host = host && !(host->flags & (SBX_RECORD_ABSENT | SBX_RECORD_STALE));
        if (entry.fd < 0 || sbx_entry_remove(entry) < 0 ||
            (on_host && sbx_entry_make_whiteout(entry) < 0))
            return -1;
        *seen = (struct sbx_record){ .key = key };
    }
    return 0;
}

static int update_directory(struct mirror *mirror, uint32_t index)
{
    struct sbx_node *node = &mirror->tree->nodes[index];
    struct sbx_record *record = sbx_map_find(&mirror->layer->base, node->key);
    struct statx st;
    node->flags |= REACHED;
    if (drop_departed(mirror, index, sbx_cursor_enter(&mirror->files, index)) < 0)
        return -1;
    int host = sbx_cursor_enter(&mirror->host, index);
    if (host < 0 || sbx_entry_stat((struct sbx_file){ host, "." }, &st) < 0)
        return 0;
    /* It may be more than a mere parent now. */
    if (record && (!record->stamp || record->stamp == (int64_t)sbx_identity_of(&st)))
        record->flags &= ~SBX_RECORD_QUIET;
    return drop_departed(mirror, index, host);
}

static int update(struct mirror *mirror, uint32_t index)
{
    struct sbx_node *node = &mirror->tree->nodes[index];
    struct sbx_file from;
    struct sbx_file to;
    if (find_both(mirror, index, &from, &to) < 0)
        return -1;
    if (!S_ISDIR(node->mode))
        return copy_file(mirror, index, from, to);
    return adopt_directory(mirror, index, from, to) < 0 ? -1 : update_directory(mirror, index);
}

/* A directory gets its mode and time once it is full. */
static int finish_directory(struct mirror *mirror, uint32_t index)
{
    struct sbx_file from;
    struct sbx_file to;
    struct statx st;
    if (find_both(mirror, index, &from, &to) < 0 || sbx_entry_stat(from, &st) < 0)
        return -1;
    return sbx_entry_copy_attributes(from, &st, to, true);
}

static int update_all(struct mirror *mirror, struct sbx_error *err)
{
    struct sbx_tree *tree = mirror->tree;
    if (update_directory(mirror, 0) < 0)
        return sbx_fail_at(tree, 0, "copy the sandbox's", err);
    for (uint32_t i = 1; i < tree->count; i++) {
        struct sbx_node *node = &tree->nodes[i];
        const struct link_group *group =
            node->flags & SHARED ? sbx_map_find(&mirror->groups, node->host_identity) : NULL;
        node->flags |= group && group->due ? DUE : 0;
        int result = node->flags & DUE ? update(mirror, i) : 0;
        if (has_failed(mirror, result))
            return sbx_fail_at(tree, i, "copy the sandbox's", err);
        for (uint32_t below = i; result < 0 && below < node->end; below++)
            tree->nodes[below].flags = 0;
        sbx_report(tree, i, tree->count);
    }
    for (uint32_t i = tree->count; i-- > 1;) {
        const struct sbx_node *node = &tree->nodes[i];
        int result = node->flags & REACHED ? finish_directory(mirror, i) : 0;
        if (has_failed(mirror, result))
            return sbx_fail_at(tree, i, "copy the sandbox's", err);
        if (result == 0 && (node->flags & DUE))
            *(struct sbx_record *)sbx_map_find(&mirror->seen, node->key) =
                (struct sbx_record){ node->key,
                                     S_ISDIR(node->mode) ? node->host_identity : node->host_state,
                                     (int64_t)node->state, PRESENT };
    }
    return 0;
}

int sbx_mirror(struct sbx_layer *layer, const char *live, bool ended, struct sbx_error *err)
{
    sbx_autoclose int top = sbx_layer_open_top(live);
    if (top < 0)
        return sbx_fail(err, errno, "open %s", live);
    (void)mkdirat(layer->records, "seen", S_IRWXU);
    sbx_autoclose int records = sbx_open(layer->records, "seen", O_RDONLY | O_DIRECTORY, 0);
    if (records < 0)
        return sbx_fail(err, errno, "open the changeset's .sbx/seen");
    __attribute__((cleanup(release))) struct mirror mirror = {
        .layer = layer,
        .tree = &layer->tree,
        .live = SBX_CURSOR(layer, top),
        .files = SBX_CURSOR(layer, layer->files),
        .earlier = SBX_CURSOR(layer, layer->files),
        .host = SBX_CURSOR(layer, layer->host),
        .groups.item_size = sizeof(struct link_group),
        .ended = ended,
    };
    sbx_tree_free(mirror.tree);
    if (sbx_base_load(&mirror.seen, records, err) < 0)
        return -err->code;
    struct sbx_record *seen = (void *)mirror.seen.items.data;
    for (size_t i = 0; i < mirror.seen.items.size / sizeof *seen; i++)
        seen[i].flags &= PRESENT;
    /* What is about to be copied is saved first, so that an interrupted call leaves no stray. */
    if (walk(&mirror, err) < 0 || sbx_base_save(&mirror.seen, records, false, err) < 0 ||
        update_all(&mirror, err) < 0 || sbx_base_save(&layer->base, layer->records, false, err) < 0)
        return -err->code;
    return sbx_base_save(&mirror.seen, records, false, err);
}

int sbx_mirror_note_applied(struct sbx_layer *layer, const struct sbx_layer *to,
                            struct sbx_error *err)
{
    for (uint32_t i = 1; i < layer->tree.count; i++) {
        const struct sbx_node *node = &layer->tree.nodes[i];
        bool went = sbx_is_change(node) && (node->flags & SBX_SOME);
        const struct sbx_record *arrived = went ? sbx_map_find(&to->base, node->key) : NULL;
        if (!arrived || (arrived->flags & SBX_RECORD_QUIET))
            continue;
        struct sbx_record *record = sbx_map_put(&layer->base, node->key);
        if (!record)
            return sbx_fail_at(&layer->tree, i, "record", err);
        *record = *arrived;
        record->flags &= SBX_RECORD_ABSENT | SBX_RECORD_LINKED;
    }
    return sbx_base_save(&layer->base, layer->records, false, err);
}
