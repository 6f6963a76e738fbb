/*
 * A changeset's `base` and `staged` files, on any bytes. A base is either refused, or holds just
 * what its file says. A sweep removes nothing but the layer's own temporary files.
 */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "changes/base.h"
#include "changes/transfer.h"
#include "files/remove.h"

static char scratch[] = "/tmp/sbx-fuzz.XXXXXX";
static struct sbx_layer layer = { .seed = 12345 };
static char litter[64];

static void put(int dir, const char *name, const void *data, size_t size)
{
    sbx_autoclose int fd = openat(dir, name, O_WRONLY | O_CREAT, 0600);
    assert(sbx_write_all(fd, data, size) == 0 && ftruncate(fd, (off_t)size) == 0);
}

static bool exists(int dir, const char *name)
{
    return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void clean_up(void)
{
    (void)sbx_remove_tree(AT_FDCWD, scratch);
}

/* The "host" has a/, a file b, and a link c that leads out of it, to more of the layer's litter. */
static void prepare(void)
{
    assert(mkdtemp(scratch) && atexit(clean_up) == 0);
    layer.records = open(scratch, O_RDONLY | O_DIRECTORY);
    assert(mkdirat(layer.records, "host", 0700) == 0);
    layer.host = openat(layer.records, "host", O_PATH);
    assert(mkdirat(layer.host, "a", 0700) == 0 && symlinkat("..", layer.host, "c") == 0);
    sbx_temporary_prefix(&layer, stpcpy(litter, "a/"));
    put(layer.records, litter + 2, "", 0);
    put(layer.host, "a/.sbx-00000000-1", "", 0);
    put(layer.host, "b", "", 0);
}

static void sweep(const uint8_t *data, size_t size)
{
    struct sbx_error err;
    put(layer.host, litter, "", 0);
    put(layer.records, "staged", data, size);
    int result = sbx_sweep(&layer, &err);
    assert(exists(layer.records, "staged") == (result < 0));
    assert(result != -EBADMSG || exists(layer.host, litter));
    assert(result < 0 || size < 3 || memcmp(data, "/a", 3) != 0 || !exists(layer.host, litter));
    assert(exists(layer.records, litter + 2) && exists(layer.host, "a/.sbx-00000000-1") &&
           exists(layer.host, "b") && exists(layer.host, "c"));
}

static int load(struct sbx_map *base)
{
    struct sbx_error err;
    int result = sbx_base_load(base, layer.records, &err);
    assert(result == 0 || result == -EBADMSG);
    return result;
}

static void load_raw(const uint8_t *data, size_t size)
{
    sbx_automap struct sbx_map base = { 0 };
    put(layer.records, "base", data, size);
    assert(load(&base) < 0 || size == 0 || (size - 16) % sizeof(struct sbx_record) == 0);
}

/* A fuzzer cannot guess a checksum, so this saves its records, and then changes, cuts or adds. */
static void save_and_damage(const uint8_t *data, size_t size)
{
    sbx_automap struct sbx_map saved = { .item_size = sizeof(struct sbx_record) };
    sbx_automap struct sbx_map loaded = { 0 };
    sbx_automap struct sbx_map damaged = { 0 };
    struct sbx_error err;
    struct sbx_record record;
    for (size_t at = 3; at + sizeof record <= size; at += sizeof record) {
        memcpy(&record, data + at, sizeof record);
        *(struct sbx_record *)sbx_map_put(&saved, record.key) = record;
    }
    assert(sbx_base_save(&saved, layer.records, false, &err) == 0 && load(&loaded) == 0);
    assert(loaded.items.size == saved.items.size);
    assert(!saved.items.size || memcmp(loaded.items.data, saved.items.data, saved.items.size) == 0);

    sbx_autoclose int fd = openat(layer.records, "base", O_RDWR);
    off_t end = lseek(fd, 0, SEEK_END);
    off_t at = (data[0] << 8 | data[1]) % (end + 64);
    uint8_t byte = 0;
    (void)!pread(fd, &byte, 1, at);
    byte ^= data[2];
    if (!data[2] && (at == 0 || at == end))
        return;
    assert(data[2] ? pwrite(fd, &byte, 1, at) == 1 : ftruncate(fd, at) == 0);
    assert(load(&damaged) < 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!litter[0])
        prepare();
    if (size > 0 && data[0] % 3 == 0)
        sweep(data + 1, size - 1);
    else if (size > 3 && data[0] % 3 == 1)
        save_and_damage(data + 1, size - 1);
    else if (size > 0)
        load_raw(data + 1, size - 1);
    return 0;
}
