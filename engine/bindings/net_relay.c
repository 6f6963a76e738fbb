/* sbx.core.net: the relay, on which a service's event loop is built. */
#include <signal.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/fd.h"
#include "bindings/net.h"
#include "net/relay.h"

#define RELAY "sbx.Relay"

static struct sbx_relay *check_relay(lua_State *L)
{
    struct sbx_relay *relay = luaL_checkudata(L, 1, RELAY);
    luaL_argcheck(L, relay->epoll >= 0, 1, "the relay is closed");
    return relay;
}

static int open_relay(lua_State *L)
{
    struct sbx_error err;
    struct sbx_relay *relay = lua_newuserdatauv(L, sizeof *relay, 0);
    relay->epoll = -1;
    luaL_setmetatable(L, RELAY);
    return sbx_relay_open(relay, &err) < 0 ? sbx_push_failure(L, &err) : 1;
}

static int relay_join(lua_State *L)
{
    struct sbx_relay *relay = check_relay(L);
    int *inner = sbx_check_socket(L, 2), *outer = sbx_check_socket(L, 3);
    struct sbx_error err;
    luaL_argcheck(L, inner != outer, 3, "a socket cannot be joined to itself");
    if (sbx_relay_join(relay, sbx_take_fd(inner), sbx_take_fd(outer), lua_toboolean(L, 4), &err))
        return sbx_push_failure(L, &err);
    lua_pushboolean(L, true);
    return 1;
}

static int relay_watch(lua_State *L)
{
    struct sbx_relay *relay = check_relay(L);
    struct sbx_error err;
    if (sbx_relay_watch(relay, (int)luaL_checkinteger(L, 2), lua_toboolean(L, 3), &err) < 0)
        return sbx_push_failure(L, &err);
    lua_pushboolean(L, true);
    return 1;
}

static int relay_step(lua_State *L)
{
    struct sbx_relay *relay = check_relay(L);
    int ready[SBX_RELAY_BATCH];
    luaL_checkstack(L, SBX_RELAY_BATCH, "ready descriptors");
    int count = sbx_relay_step(relay, (int)luaL_checkinteger(L, 2), ready);
    for (int i = 0; i < count; i++)
        lua_pushinteger(L, ready[i]);
    return count;
}

static int relay_counts(lua_State *L)
{
    struct sbx_relay *relay = check_relay(L);
    lua_pushinteger(L, relay->pairs);
    lua_pushinteger(L, relay->sending);
    return 2;
}

static int relay_close(lua_State *L)
{
    sbx_relay_close(luaL_checkudata(L, 1, RELAY));
    return 0;
}

/* For a service's own process only: it changes what the whole process has. */
static int claim_process(lua_State *L)
{
    struct rlimit limit = { 0 };
    (void)signal(SIGCHLD, SIG_DFL); /* if the caller ignored it, no worker would leave a status */
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max < SBX_RELAY_FDS ? limit.rlim_max : SBX_RELAY_FDS;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
    lua_pushinteger(L, (lua_Integer)limit.rlim_cur);
    return 1;
}

static int clock_seconds(lua_State *L)
{
    lua_pushnumber(L, (lua_Number)sbx_now(CLOCK_MONOTONIC) / SBX_SECOND);
    return 1;
}

void sbx_add_relay(lua_State *L)
{
    static const luaL_Reg methods[] = { { "join", relay_join },   { "watch", relay_watch },
                                        { "step", relay_step },   { "counts", relay_counts },
                                        { "close", relay_close }, { 0 } };
    static const luaL_Reg functions[] = { { "relay", open_relay },
                                          { "claim_process", claim_process },
                                          { "clock", clock_seconds },
                                          { 0 } };
    sbx_define_class(L, RELAY, methods);
    luaL_setfuncs(L, functions, 0);
}
