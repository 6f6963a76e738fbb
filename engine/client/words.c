#include "client/words.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "base/fd.h"
#include "base/message.h"

int sbx_words_add(struct sbx_buffer *words, const char *const *list)
{
    for (; list && *list; list++) {
        uint32_t size = (uint32_t)strlen(*list);
        if (sbx_buffer_append(words, &size, sizeof size) < 0 ||
            sbx_buffer_append(words, *list, (size_t)size + 1) < 0)
            return -1;
    }
    return 0;
}

int sbx_words_send(int socket, const char *data, size_t size, int fd)
{
    uint64_t header = size;
    struct iovec parts[] = { { &header, sizeof header }, { (void *)data, size } };
    return sbx_send(socket, parts, SBX_COUNT(parts), &fd, fd >= 0);
}

int sbx_words_receive(int socket, struct sbx_buffer *words, int *fd)
{
    uint64_t size;
    int count = fd != NULL;
    words->size = 0;
    int result = sbx_receive(socket, &size, sizeof size, fd, &count);
    if (fd && count > 0)
        *fd = sbx_lift(*fd);
    if (result < 0 || !sbx_buffer_extend(words, size))
        return -1;
    ssize_t received = sbx_read_all(socket, words->data, size);
    errno = EPIPE;
    return received == (ssize_t)size ? 0 : -1;
}

const char *sbx_words_next(struct sbx_reader *reader)
{
    uint32_t size;
    size_t left = (size_t)(reader->end - reader->at);
    if (left <= sizeof size)
        return NULL;
    memcpy(&size, reader->at, sizeof size);
    const char *word = reader->at + sizeof size;
    if (size >= left - sizeof size || word[size] != '\0')
        return NULL;
    reader->size = size;
    reader->at = word + size + 1;
    return word;
}
