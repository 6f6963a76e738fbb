/* sbx.core.net: answering lookups as a Lua function decides. */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "bindings/net.h"
#include "net/stub.h"

static int answer_lookup(lua_State *L)
{
    int fd = *sbx_check_socket(L, 1);
    uint8_t packet[SBX_STUB_PACKET_SIZE], answer[SBX_STUB_PACKET_SIZE];
    struct sockaddr_storage asker;
    socklen_t asker_size = sizeof asker;
    struct sbx_question question;
    luaL_checktype(L, 2, LUA_TFUNCTION);
    ssize_t size = recvfrom(fd, packet, sizeof packet, 0, (struct sockaddr *)&asker, &asker_size);
    if (size >= 0 && sbx_stub_read(packet, (size_t)size, &question)) {
        struct in_addr address = { 0 };
        lua_pushvalue(L, 2);
        lua_pushstring(L, question.name);
        lua_pushboolean(L, question.wants_ipv4 || question.wants_ipv6);
        lua_call(L, 2, 1);
        enum sbx_stub_verdict verdict = lua_isnil(L, -1) ? SBX_STUB_UNKNOWN : SBX_STUB_FAILED;
        if (lua_isstring(L, -1) && inet_pton(AF_INET, lua_tostring(L, -1), &address) == 1)
            verdict = SBX_STUB_KNOWN;
        (void)sendto(fd, answer, sbx_stub_answer(packet, &question, verdict, address, answer),
                     MSG_NOSIGNAL, (struct sockaddr *)&asker, asker_size);
    }
    lua_pushboolean(L, size >= 0);
    return 1;
}

void sbx_add_stub(lua_State *L)
{
    lua_pushcfunction(L, answer_lookup);
    lua_setfield(L, -2, "answer_lookup");
}
