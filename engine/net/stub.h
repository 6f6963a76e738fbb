/*
 * The wire format of a name server that asks nobody else. Both functions are pure, and take any
 * bytes at all.
 */
#ifndef SBX_STUB_H
#define SBX_STUB_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SBX_STUB_NAME_SIZE = 254,
    SBX_STUB_PACKET_SIZE = 512,
};

enum sbx_stub_verdict {
    SBX_STUB_KNOWN = 0,
    SBX_STUB_FAILED = 2,
    SBX_STUB_UNKNOWN = 3,
};

struct sbx_question {
    char name[SBX_STUB_NAME_SIZE]; /* in lower case; empty unless all of [a-z0-9_-] and dots */
    bool wants_ipv4, wants_ipv6;
    size_t size; /* of the header and the question */
};

/* Returns false for a packet that deserves no answer. */
bool sbx_stub_read(const uint8_t *packet, size_t size, struct sbx_question *question);

/* Writes the answer to a PACKET that was read as QUESTION, and returns its size. */
size_t sbx_stub_answer(const uint8_t *packet, const struct sbx_question *question,
                       enum sbx_stub_verdict verdict, struct in_addr address,
                       uint8_t answer[SBX_STUB_PACKET_SIZE]);

#endif
