/* What an apply writes down before it acts, so that an interrupted one can be picked up. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "changes/base.h"
#include "changes/entry.h"
#include "changes/transfer.h"
#include "files/listing.h"

#define STAGED "staged"

void sbx_temporary_prefix(const struct sbx_layer *layer, char prefix[static 32])
{
    /* Sandboxes may see these names, so they must not give the seed away. */
    (void)snprintf(prefix, 32, ".sbx-%08" PRIx32 "-", (uint32_t)sbx_mix(layer->seed, 1));
}

int sbx_journal_staging(struct sbx_transfer *transfer, struct sbx_error *err)
{
    struct sbx_tree *tree = transfer->tree;
    int records = transfer->from->records;
    sbx_automap struct sbx_map listed = { .item_size = sizeof(uint64_t) };
    sbx_autoclose int fd = sbx_open(records, STAGED, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    bool written = fd >= 0;
    for (uint32_t i = 1; i < tree->count && written; i++) {
        uint32_t parent = tree->nodes[i].parent;
        if (!(tree->nodes[i].flags & SBX_COPIED) || sbx_map_find(&listed, parent))
            continue;
        const char *path = sbx_path_of(tree, parent);
        written = sbx_map_put(&listed, parent) && sbx_write_all(fd, path, strlen(path) + 1) == 0;
    }
    if (!written || fdatasync(fd) < 0 || fsync(records) < 0)
        return sbx_fail(err, errno, "write the changeset's journal");
    return 0;
}

int sbx_journal_forget_staging(const struct sbx_layer *layer, struct sbx_error *err)
{
    if (unlinkat(layer->records, STAGED, 0) < 0 && errno != ENOENT)
        return sbx_fail(err, errno, "clear the changeset's journal");
    return 0;
}

/* PATH may be longer than the kernel takes at once. It is cut up on the way. */
static int sweep_directory(const struct sbx_layer *layer, char *path, const char *prefix)
{
    sbx_autoclose int dir = sbx_entry_open_directory((struct sbx_file){ layer->host, "." }, O_PATH);
    char *rest = NULL;
    for (char *name = strtok_r(path, "/", &rest); name && dir >= 0;
         name = strtok_r(NULL, "/", &rest)) {
        sbx_autoclose int above = dir;
        dir = sbx_entry_open_directory((struct sbx_file){ above, name }, O_PATH);
    }
    if (dir < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
    sbx_autoclose int readable = sbx_entry_open_directory((struct sbx_file){ dir, "." }, O_RDONLY);
    struct sbx_listing listing;
    sbx_listing_start(&listing, readable);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));)
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
            sbx_entry_remove((struct sbx_file){ dir, entry->d_name }) < 0)
            return -1;
    return 0;
}

/* A kill can cut the list short, and a power cut can leave zeros, so those are no damage. */
static bool is_sound(const char *list, size_t size)
{
    for (const char *name = list; name < list + size; name += strcspn(name, "/") + 1) {
        size_t length = strcspn(name, "/");
        if (length > NAME_MAX || (length == 2 && memcmp(name, "..", 2) == 0))
            return false;
    }
    return true;
}

int sbx_sweep(struct sbx_layer *layer, struct sbx_error *err)
{
    char prefix[32];
    struct stat st;
    sbx_autofree struct sbx_buffer list = { 0 };
    sbx_autoclose int fd = sbx_open(layer->records, STAGED, O_RDONLY | O_NONBLOCK, 0);
    if (fd < 0 && errno == ENOENT)
        return 0;
    ssize_t size = -1;
    if (fd >= 0 && fstat(fd, &st) == 0 && sbx_buffer_extend(&list, (size_t)st.st_size + 1))
        size = sbx_read_all(fd, list.data, (size_t)st.st_size);
    if (size < 0)
        return sbx_fail(err, errno, "read the changeset's journal");
    list.data[size] = '\0';
    sbx_temporary_prefix(layer, prefix);
    if (!is_sound(list.data, (size_t)size))
        return sbx_fail(err, EBADMSG,
                        "read a `staged` file in the changeset's .sbx, which is damaged (without "
                        "it, files named %s* may stay on the host)",
                        prefix);
    for (char *path = list.data, *next; path < list.data + size; path = next) {
        next = path + strlen(path) + 1;
        if (sweep_directory(layer, path, prefix) < 0)
            return sbx_fail(err, errno, "remove the temporary files %s* from the host", prefix);
    }
    return sbx_journal_forget_staging(layer, err);
}

static int put(struct sbx_map *base, struct sbx_record record)
{
    struct sbx_record *slot = sbx_map_put(base, record.key);
    if (slot)
        *slot = record;
    return slot ? 0 : -1;
}

static bool takes_part(const struct sbx_node *node)
{
    if (S_ISDIR(node->mode) && !S_ISDIR(node->host_mode))
        return node->flags & SBX_SOME;
    bool whole = sbx_is_merged(node) || !(node->flags & SBX_PARTIAL);
    return whole && !sbx_stays(node) && sbx_is_change(node) && (node->flags & SBX_SELECTED);
}

int sbx_journal_departures(struct sbx_transfer *transfer, struct sbx_error *err)
{
    struct sbx_tree *tree = transfer->tree;
    bool any = false;
    for (uint32_t i = 1; i < tree->count; i++) {
        const struct sbx_node *node = &tree->nodes[i];
        if (!takes_part(node) || !node->host_mode || (node->flags & SBX_CONFLICT))
            continue;
        struct sbx_record record = sbx_record_of_host(node);
        record.flags |= SBX_RECORD_IN_FLIGHT;
        if (put(&transfer->from->base, record) < 0)
            return sbx_fail_at(tree, i, "record", err);
        any = true;
    }
    return any ? sbx_base_save(&transfer->from->base, transfer->from->records, true, err) : 0;
}

static struct sbx_record arrival(const struct sbx_node *node)
{
    struct sbx_record record = { node->key, node->state, 0, SBX_RECORD_IN_FLIGHT };
    record.flags |= (node->mode ? 0 : SBX_RECORD_ABSENT) |
                    (node->flags & SBX_LINKED ? SBX_RECORD_LINKED : 0) |
                    (node->flags & SBX_CONFLICT ? SBX_RECORD_WAS_CONFLICT : 0) |
                    (node->flags & SBX_WAS_CONFLICT ? SBX_RECORD_STALE : 0);
    return record;
}

int sbx_journal_arrivals(struct sbx_transfer *transfer, struct sbx_error *err)
{
    struct sbx_tree *tree = transfer->tree;
    struct sbx_layer *to = transfer->to;
    for (uint32_t i = 1; i < tree->count; i++) {
        const struct sbx_node *node = &tree->nodes[i];
        struct sbx_record record = arrival(node);
        struct sbx_record *earlier = sbx_stays(node) ? sbx_map_find(&to->base, node->key) : NULL;
        if (earlier)
            earlier->flags |= SBX_RECORD_LINKED;
        if (!takes_part(node)) {
            if (!(node->flags & SBX_SOME) || (node->flags & (SBX_KNOWN | SBX_COVERED)))
                continue;
            record = sbx_record_of_host(node);
            record.stamp = to->displaced ? 0 : record.stamp;
            record.flags = (record.flags & SBX_RECORD_WRITABLE) | SBX_RECORD_QUIET;
        } else if (!to->displaced) {
            record.flags &= ~SBX_RECORD_WAS_CONFLICT;
        }
        if (put(&to->base, record) < 0)
            return sbx_fail_at(tree, i, "record", err);
    }
    return sbx_base_save(&to->base, to->records, true, err);
}

int sbx_journal_seal(struct sbx_transfer *transfer, struct sbx_error *err)
{
    const struct sbx_tree *tree = transfer->tree;
    int64_t now = sbx_now(CLOCK_REALTIME);
    for (const struct sbx_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
        struct sbx_record *record = sbx_map_find(&transfer->to->base, node->key);
        if (record && (record->flags & SBX_RECORD_IN_FLIGHT)) {
            record->flags &= ~SBX_RECORD_IN_FLIGHT;
            record->stamp = S_ISDIR(node->mode) ? 0 : now;
        }
    }
    return sbx_base_save(&transfer->to->base, transfer->to->records, false, err);
}
