/*
 * What a client and its launcher say to each other: lists of words, where a word is a 32-bit size,
 * that many bytes and a NUL. A request starts with the last command's status and a verb. A reply
 * starts with an empty word, or is the name of an errno and a message. sbx.live.words is the same
 * in Lua.
 */
#ifndef SBX_WORDS_H
#define SBX_WORDS_H

#include "base/buffer.h"

/* A client and a launcher must have the same. Change it with the words, or with sandbox/wire.h. */
#define SBX_DIALECT "1"

/* These return -1 with errno set. */
int sbx_words_add(struct sbx_buffer *words, const char *const *list);
int sbx_words_send(int socket, const char *data, size_t size, int fd);

/* A descriptor that comes with the words goes to *FD, unless that is NULL. */
int sbx_words_receive(int socket, struct sbx_buffer *words, int *fd);

struct sbx_reader {
    const char *at, *end;
    size_t size; /* of the latest word */
};

/* Returns NULL after the last. */
const char *sbx_words_next(struct sbx_reader *reader);

#endif
