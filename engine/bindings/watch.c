/* sbx.core.watch: tells when a name appears in a directory. */
#include <sys/inotify.h>
#include <unistd.h>

#include "base/fd.h"
#include "bindings/bindings.h"

#define WATCH "sbx.Watch"

static int *check_watch(lua_State *L)
{
    return luaL_checkudata(L, 1, WATCH);
}

static int start(lua_State *L)
{
    int *fd = lua_newuserdatauv(L, sizeof *fd, 0);
    *fd = -1;
    luaL_setmetatable(L, WATCH);
    *fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    return *fd < 0 ? sbx_push_result(L, -1, "watch", "files") : 1;
}

static int watch_add(lua_State *L)
{
    const char *path = sbx_check_text(L, 2);
    int id = inotify_add_watch(*check_watch(L), path,
                               IN_CREATE | IN_MOVED_TO | IN_ONLYDIR | IN_DONT_FOLLOW);
    lua_pushinteger(L, id);
    return id < 0 ? sbx_push_result(L, -1, "watch", path) : 1;
}

/* An event with the id -1 says that others were lost. */
static int watch_read(lua_State *L)
{
    _Alignas(struct inotify_event) char buffer[8192];
    ssize_t size = read(*check_watch(L), buffer, sizeof buffer);
    lua_newtable(L);
    for (ssize_t offset = 0, count = 0; offset < size;) {
        const struct inotify_event *event = (const void *)(buffer + offset);
        lua_createtable(L, 0, 2);
        sbx_set_integer(L, "id", event->wd);
        sbx_set_text(L, "name", event->len ? event->name : "");
        lua_rawseti(L, -2, ++count);
        offset += (ssize_t)(sizeof *event + event->len);
    }
    return 1;
}

static int watch_fd(lua_State *L)
{
    lua_pushinteger(L, *check_watch(L));
    return 1;
}

static int watch_close(lua_State *L)
{
    sbx_close(check_watch(L));
    return 0;
}

int luaopen_sbx_core_watch(lua_State *L)
{
    static const luaL_Reg methods[] = { { "add", watch_add },
                                        { "read", watch_read },
                                        { "fd", watch_fd },
                                        { "close", watch_close },
                                        { 0 } };
    static const luaL_Reg functions[] = { { "start", start }, { 0 } };
    sbx_define_class(L, WATCH, methods);
    luaL_newlib(L, functions);
    return 1;
}
