#include "net/stub.h"

#include <arpa/nameser.h>
#include <string.h>

enum {
    FLAG_RESPONSE = 0x80,
    FLAG_OPCODE = 0x78,
    FLAG_AUTHORITATIVE = 0x04,
    FLAG_RECURSION_WANTED = 0x01,
    FLAG_RECURSION_OFFERED = 0x80,
};

static unsigned word_at(const uint8_t *bytes)
{
    return (unsigned)bytes[0] << 8 | bytes[1];
}

/* Returns 0 for a byte that no host name has. The locale must have no say. */
static char name_character(uint8_t byte)
{
    if (byte >= 'A' && byte <= 'Z')
        return (char)(byte - 'A' + 'a');
    if ((byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '-' || byte == '_')
        return (char)byte;
    return 0;
}

bool sbx_stub_read(const uint8_t *packet, size_t size, struct sbx_question *question)
{
    if (size < NS_HFIXEDSZ || (packet[2] & (FLAG_RESPONSE | FLAG_OPCODE)) ||
        word_at(packet + 4) != 1)
        return false;
    size_t at = NS_HFIXEDSZ, length = 0;
    while (at < size && packet[at] != 0) {
        size_t label = packet[at++];
        /* The first test also refuses compression, which a lone question has no use for. */
        if (label > NS_MAXLABEL || label > size - at ||
            length + (length > 0) + label >= sizeof question->name)
            return false;
        if (length > 0)
            question->name[length++] = '.';
        for (; label > 0; label--)
            question->name[length++] = name_character(packet[at++]);
    }
    if (size - at < 1 + NS_QFIXEDSZ)
        return false;
    question->name[memchr(question->name, 0, length) ? 0 : length] = '\0';
    bool internet = word_at(packet + at + 3) == ns_c_in;
    question->wants_ipv4 = internet && word_at(packet + at + 1) == ns_t_a;
    question->wants_ipv6 = internet && word_at(packet + at + 1) == ns_t_aaaa;
    question->size = at + 1 + NS_QFIXEDSZ;
    return true;
}

size_t sbx_stub_answer(const uint8_t *packet, const struct sbx_question *question,
                       enum sbx_stub_verdict verdict, struct in_addr address,
                       uint8_t answer[SBX_STUB_PACKET_SIZE])
{
    /* A pointer to the question's name, the type, the class, a minute to live, four bytes. */
    static const uint8_t record[] = { 0xc0, NS_HFIXEDSZ, 0, ns_t_a, 0, ns_c_in, 0, 0, 0, 60, 0, 4 };
    size_t size = question->size;
    memcpy(answer, packet, size);
    answer[2] = FLAG_RESPONSE | FLAG_AUTHORITATIVE | (packet[2] & FLAG_RECURSION_WANTED);
    answer[3] = FLAG_RECURSION_OFFERED | verdict;
    memset(answer + 6, 0, NS_HFIXEDSZ - 6); /* the counts of records */
    if (verdict != SBX_STUB_KNOWN || !question->wants_ipv4)
        return size;
    answer[7] = 1;
    memcpy(answer + size, record, sizeof record);
    memcpy(answer + size + sizeof record, &address, sizeof address);
    return size + sizeof record + sizeof address;
}
