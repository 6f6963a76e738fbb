/*
 * When root renames one of the host's directories, overlayfs moves only an empty directory and
 * notes where its entries are. The old place may change or go before the changes are applied, so
 * the scan copies them in, one level each time that it meets such a note.
 */
#ifndef SBX_RENAMED_H
#define SBX_RENAMED_H

#include "changes/layer.h"

/*
 * Makes the directory NODE, open as DIR, whole and opaque, if it was renamed. MARKS has the keys of
 * the paths that must not be copied. Returns 0, or -1 with errno set.
 */
int sbx_fill_renamed(struct sbx_layer *layer, uint32_t node, int dir,
                     const struct sbx_scan_options *options, const struct sbx_map *marks);

/* The flags that a path and its ancestors get from the options of a scan. */
struct sbx_mark {
    uint64_t key;
    uint32_t flags;
};

/* The key of the first LENGTH bytes of an absolute path. */
uint64_t sbx_key_of(const struct sbx_layer *layer, const char *path, size_t length);

#endif
