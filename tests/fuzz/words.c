/* A launcher's reply, on any bytes: each word lies within it, and plain words come back whole. */
#include "client/words.h"

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sbx_reader reader = { (const char *)data, (const char *)data + size, 0 };
    sbx_autofree struct sbx_buffer again = { 0 };
    bool plain = true;
    for (const char *word; (word = sbx_words_next(&reader));) {
        assert(reader.at <= reader.end && word + reader.size + 1 == reader.at);
        plain &= strlen(word) == reader.size;
        assert(sbx_words_add(&again, (const char *[]){ word, NULL }) == 0);
    }
    assert(!plain || again.size == (size_t)(reader.at - (const char *)data));
    assert(!plain || !again.size || memcmp(again.data, data, again.size) == 0);
    return 0;
}
