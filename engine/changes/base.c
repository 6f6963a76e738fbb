#include "changes/base.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"

#define FILE_NAME "base"
#define NEXT_NAME "base.next"

struct header {
    char magic[8];
    uint64_t checksum;
};

static const char MAGIC[8] = "sbxbase1";

static uint64_t checksum(uint64_t sum, const struct sbx_record *record)
{
    sum = sbx_mix(sbx_mix(sum, record->key), record->state);
    return sbx_mix(sbx_mix(sum, (uint64_t)record->stamp), record->flags);
}

/* Returns 1 if the file ends within a record. */
static int read_records(struct sbx_map *base, int fd, uint64_t *sum)
{
    struct sbx_record block[1024];
    for (ssize_t size; (size = sbx_read_all(fd, block, sizeof block)) != 0;) {
        if (size < 0)
            return -1;
        for (size_t i = 0; i < (size_t)size / sizeof *block; i++) {
            struct sbx_record *record = sbx_map_put(base, block[i].key);
            if (!record)
                return -1;
            *record = block[i];
            *sum = checksum(*sum, record);
        }
        if ((size_t)size % sizeof *block)
            return 1;
    }
    return 0;
}

int sbx_base_load(struct sbx_map *base, int dir, struct sbx_error *err)
{
    struct header header;
    uint64_t sum = 1;
    base->item_size = sizeof(struct sbx_record);
    sbx_autoclose int fd = sbx_open(dir, FILE_NAME, O_RDONLY | O_NONBLOCK, 0);
    ssize_t size = fd < 0 ? -1 : sbx_read_all(fd, &header, sizeof header);
    /* A power cut can leave it empty. Without records, more counts as a conflict, never less. */
    if (size == 0 || (fd < 0 && errno == ENOENT))
        return 0;
    int torn = size < 0 ? -1 : read_records(base, fd, &sum);
    if (torn < 0)
        return sbx_fail(err, errno, "read the changeset's records");
    if (torn || size != sizeof header || memcmp(header.magic, MAGIC, sizeof MAGIC) != 0 ||
        header.checksum != sum)
        return sbx_fail(err, EBADMSG,
                        "read a `base` file in the changeset's .sbx, which is damaged (without it, "
                        "more counts as a conflict)");
    return 0;
}

int sbx_base_save(const struct sbx_map *base, int dir, bool durable, struct sbx_error *err)
{
    struct header header = { .checksum = 1 };
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    const struct sbx_record *records = (const void *)base->items.data;
    for (size_t i = 0; i < base->items.size / sizeof *records; i++)
        header.checksum = checksum(header.checksum, &records[i]);

    sbx_autoclose int fd = sbx_open(dir, NEXT_NAME, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd < 0 || sbx_write_all(fd, &header, sizeof header) < 0 ||
        sbx_write_all(fd, records, base->items.size) < 0 || (durable && fdatasync(fd) < 0) ||
        renameat(dir, NEXT_NAME, dir, FILE_NAME) < 0 || (durable && fsync(dir) < 0))
        return sbx_fail(err, errno, "write the changeset's records");
    return 0;
}

struct sbx_record sbx_record_of_host(const struct sbx_node *node)
{
    struct sbx_record record = { node->key, node->host_state, node->host_ctime, 0 };
    if (S_ISDIR(node->host_mode)) {
        record.stamp = (int64_t)node->host_identity;
        record.flags |= node->host_mode & S_IWUSR ? SBX_RECORD_WRITABLE : 0;
    }
    record.flags |= (node->host_mode ? 0 : SBX_RECORD_ABSENT) |
                    (node->flags & SBX_HOST_LINKED ? SBX_RECORD_LINKED : 0) |
                    (node->flags & SBX_WAS_CONFLICT ? SBX_RECORD_WAS_CONFLICT : 0) |
                    (sbx_is_merged(node) && !node->kind ? SBX_RECORD_QUIET : 0);
    return record;
}

static bool host_changed(const struct sbx_record *record, const struct sbx_node *node)
{
    bool in_flight = record->flags & SBX_RECORD_IN_FLIGHT;
    if (record->flags & SBX_RECORD_STALE)
        return true;
    if (!node->host_mode)
        return !in_flight && !(record->flags & SBX_RECORD_ABSENT);
    if (S_ISDIR(node->host_mode) && in_flight)
        return false;
    if ((record->flags & SBX_RECORD_ABSENT) || record->state != node->host_state)
        return true;
    return !S_ISDIR(node->host_mode) && !in_flight && !(record->flags & SBX_RECORD_LINKED) &&
           node->host_ctime > record->stamp;
}

/* A directory that has been made read-only is as closed to us as one that is gone. */
static bool host_replaced(const struct sbx_record *record, const struct sbx_node *node)
{
    if (record->flags & SBX_RECORD_REPLACED)
        return true;
    if (!S_ISDIR(node->mode) || !(record->flags & SBX_RECORD_QUIET))
        return false;
    return !S_ISDIR(node->host_mode) ||
           (record->stamp && record->stamp != (int64_t)node->host_identity) ||
           ((record->flags & SBX_RECORD_WRITABLE) && !(node->host_mode & S_IWUSR));
}

uint32_t sbx_base_judge(const struct sbx_record *record, const struct sbx_node *node, int64_t since)
{
    if (!record)
        return node->host_mode && node->host_ctime > since ? SBX_CONFLICT : 0;
    return (host_changed(record, node) ? SBX_CONFLICT : 0) |
           (host_replaced(record, node) ? SBX_REPLACED : 0) |
           (record->flags & SBX_RECORD_WAS_CONFLICT ? SBX_WAS_CONFLICT : 0);
}
