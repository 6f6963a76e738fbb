#include "changes/map.h"

#include <stdlib.h>
#include <string.h>

void sbx_map_free(struct sbx_map *map)
{
    sbx_buffer_free(&map->items);
    free(map->slots);
    map->slots = NULL;
    map->slot_count = 0;
}

/* Slots hold an item's position counted from 1, and 0 when they are free. */
static uint64_t *item_at(const struct sbx_map *map, size_t position)
{
    return (void *)(map->items.data + (position - 1) * map->item_size);
}

static uint32_t *slot_for(const struct sbx_map *map, uint64_t key)
{
    for (uint64_t at = sbx_mix(0, key);; at++) {
        uint32_t *slot = &map->slots[at & (map->slot_count - 1)];
        if (!*slot || *item_at(map, *slot) == key)
            return slot;
    }
}

void *sbx_map_find(const struct sbx_map *map, uint64_t key)
{
    uint32_t position = map->slots ? *slot_for(map, key) : 0;
    return position ? item_at(map, position) : NULL;
}

static bool grow(struct sbx_map *map, size_t count)
{
    size_t slot_count = map->slot_count ? map->slot_count * 2 : 64;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    free(map->slots);
    map->slots = slots;
    map->slot_count = slot_count;
    for (uint32_t position = 1; position <= count; position++)
        *slot_for(map, *item_at(map, position)) = position;
    return true;
}

void *sbx_map_put(struct sbx_map *map, uint64_t key)
{
    size_t count = map->items.size / map->item_size;
    if (count * 4 >= map->slot_count * 3 && !grow(map, count))
        return NULL;
    uint32_t *slot = slot_for(map, key);
    if (*slot)
        return item_at(map, *slot);
    uint64_t *item = sbx_buffer_extend(&map->items, map->item_size);
    if (item) {
        memset(item, 0, map->item_size);
        *item = key;
        *slot = (uint32_t)count + 1;
    }
    return item;
}
