/* The entry point of `require("sbx")` in a Lua 5.4 interpreter. */
#include "bindings/bindings.h"

__attribute__((visibility("default"))) int luaopen_sbx(lua_State *L);

int luaopen_sbx(lua_State *L)
{
    sbx_preload(L);
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_getfield(L, -1, "sbx");
    lua_call(L, 0, 1);
    return 1;
}
