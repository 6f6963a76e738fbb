/* The sbx command: a Lua state that runs sbx.cli.main. */
#include <fcntl.h>
#include <lualib.h>
#include <stdio.h>
#include <unistd.h>

#include "bindings/bindings.h"
#include "bindings/heap.h"

enum {
    STATUS_FAILED = 125
};

static int run(lua_State *L)
{
    char **argv = lua_touserdata(L, 1);
    luaL_openlibs(L);
    sbx_preload(L);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "sbx.cli.main");
    lua_call(L, 1, 1);
    lua_newtable(L);
    for (int i = 0; argv[i]; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, -2, i);
    }
    lua_call(L, 1, 1);
    return 1;
}

int main(int argc, char **argv)
{
    /* Hold the numbers of closed standard streams. Close-on-exec keeps them closed for a command.
     */
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) != fd)
            return STATUS_FAILED;
    lua_State *L = argc > 0 ? sbx_new_state() : NULL;
    if (!L)
        return STATUS_FAILED;
    lua_gc(L, LUA_GCSTOP); /* start-up makes little garbage; sbx.cli restarts it for long work */
    lua_pushcfunction(L, run);
    lua_pushlightuserdata(L, argv);
    int status = STATUS_FAILED;
    if (lua_pcall(L, 1, 1, 0) == LUA_OK)
        status = (int)lua_tointeger(L, -1);
    else
        (void)fprintf(stderr, "sbx: %s\n", lua_tostring(L, -1));
#ifdef __SANITIZE_ADDRESS__
    lua_close(L);
#endif
    return status;
}
