/*
 * An overlay is *stuck* with a directory that has a part in a lower layer: it will not rename it.
 * No call says which those are, so it is told from signs, the cheapest first.
 */
#ifndef SBX_STUCK_H
#define SBX_STUCK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum sbx_filesystem {
    SBX_ON_OTHER,
    SBX_ON_OVERLAYFS,
    SBX_ON_FUSE,
};

enum sbx_filesystem sbx_filesystem_of(int fd);

/* For overlayfs. It copies the directory itself up, which touches its ctime. */
bool sbx_is_merged_directory(int directory);

/* What a renamer has learnt of mounts. It starts as all zero, but for `built`. */
struct sbx_mount_memory {
    int64_t built; /* when the view was, if every upper layer is in memory; else 0 */
    struct sbx_known_mount {
        uint64_t id;
        enum sbx_filesystem filesystem;
        bool numbers_layers;
    } mounts[31];
};

bool sbx_knows_mount(const struct sbx_mount_memory *memory, const struct statx *st);

/* DIRECTORY must be on a mount that lasts, or another could get its number. */
void sbx_learn_mount(struct sbx_mount_memory *memory, int directory);

/* Whether ST alone, with its mount id and birth time, shows that an entry is not stuck. */
bool sbx_is_plainly_free(const struct sbx_mount_memory *memory, const struct statx *st);

#endif
