/* The name stub, on any bytes: its answer fits, and a name that it reads is clean text. */
#include "net/stub.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sbx_question question, again;
    uint8_t answer[SBX_STUB_PACKET_SIZE];
    if (!sbx_stub_read(data, size, &question))
        return 0;
    assert(question.size <= size);
    assert(strspn(question.name, "abcdefghijklmnopqrstuvwxyz0123456789_-.") ==
           strlen(question.name));

    size_t length = sbx_stub_answer(data, &question, SBX_STUB_KNOWN, (struct in_addr){ 1 }, answer);
    assert(length <= sizeof answer && memcmp(answer, data, 2) == 0);
    assert((length > question.size) == question.wants_ipv4);
    assert(
        !sbx_stub_read(answer, length, &again)); /* or two stubs could answer each other forever */
    return 0;
}
