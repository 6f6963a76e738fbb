/* Bytes that grow at the end. */
#ifndef SBX_BUFFER_H
#define SBX_BUFFER_H

#include <stddef.h>

struct sbx_buffer {
    char *data;
    size_t size, capacity;
};

/* Returns room for SIZE more bytes at the end, or NULL with errno set. */
void *sbx_buffer_extend(struct sbx_buffer *buffer, size_t size);

/* Returns 0, or -1 with errno set. */
int sbx_buffer_append(struct sbx_buffer *buffer, const void *data, size_t size);

void sbx_buffer_free(struct sbx_buffer *buffer);
#define sbx_autofree __attribute__((cleanup(sbx_buffer_free)))

#endif
