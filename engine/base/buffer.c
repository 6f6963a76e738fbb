#include "base/buffer.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void *sbx_buffer_extend(struct sbx_buffer *buffer, size_t size)
{
    if (!buffer->data || size > buffer->capacity - buffer->size) {
        size_t capacity = (buffer->size + size) * 3 / 2 + 4096;
        /* Nodes and names are numbered with 32 bits. */
        char *data = capacity < UINT32_MAX ? realloc(buffer->data, capacity) : NULL;
        if (!data) {
            errno = ENOMEM;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

void sbx_buffer_free(struct sbx_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct sbx_buffer){ 0 };
}

int sbx_buffer_append(struct sbx_buffer *buffer, const void *data, size_t size)
{
    void *room = sbx_buffer_extend(buffer, size);
    if (room && size > 0)
        memcpy(room, data, size);
    return room ? 0 : -1;
}
