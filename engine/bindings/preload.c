#include "bindings/bindings.h"
#include "bindings/embedded.h"

static int load_embedded(lua_State *L)
{
    const struct sbx_module *module = lua_touserdata(L, lua_upvalueindex(1));
    if (luaL_loadbufferx(L, (const char *)module->code, module->size, module->name, "b") != LUA_OK)
        return lua_error(L);
    lua_call(L, 0, 1);
    return 1;
}

void sbx_preload(lua_State *L)
{
    static const luaL_Reg native[] = {
        {"sbx.namespace", luaopen_sbx_namespace},
        {"sbx.core.console", luaopen_sbx_core_console},
        {"sbx.core.fs", luaopen_sbx_core_fs},
        {"sbx.core.janitor", luaopen_sbx_core_janitor},
        {"sbx.core.mount", luaopen_sbx_core_mount},
        {"sbx.core.overlay", luaopen_sbx_core_overlay},
        {"sbx.core.process", luaopen_sbx_core_process},
        {0},
    };
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    luaL_setfuncs(L, native, 0);
    for (const struct sbx_module *module = sbx_modules; module->name; module++) {
        lua_pushlightuserdata(L, (void *)module);
        lua_pushcclosure(L, load_embedded, 1);
        lua_setfield(L, -2, module->name);
    }
    lua_pop(L, 1);
}
