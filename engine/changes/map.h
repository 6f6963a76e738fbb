/* A hash table of items of one size, each of which starts with its uint64_t key. */
#ifndef SBX_MAP_H
#define SBX_MAP_H

#include "changes/tree.h"

struct sbx_map {
    size_t item_size;
    struct sbx_buffer items; /* in the order of their arrival */
    uint32_t *slots;
    size_t slot_count;
};

#define sbx_automap __attribute__((cleanup(sbx_map_free)))

void sbx_map_free(struct sbx_map *map);
void *sbx_map_find(const struct sbx_map *map, uint64_t key);

/* Finds the item, or adds a zeroed one, which may move the others. Returns NULL with errno set. */
void *sbx_map_put(struct sbx_map *map, uint64_t key);

#endif
