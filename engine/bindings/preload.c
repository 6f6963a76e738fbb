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

static int return_all(lua_State *L, int status, lua_KContext context)
{
    (void)status;
    (void)context;
    return lua_gettop(L);
}

static int call_anchored(lua_State *L)
{
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return lua_gettop(L);
}

/* `return f()` erases the caller's frame, and with it the line of a mistake, unless f is C. */
static int anchor(lua_State *L)
{
    lua_settop(L, 1);
    lua_pushcclosure(L, call_anchored, 1);
    return 1;
}

static int luaopen_sbx_core_anchor(lua_State *L)
{
    lua_pushcfunction(L, anchor);
    return 1;
}

void sbx_preload(lua_State *L)
{
    static const luaL_Reg native[] = {
        { "sbx.namespace", luaopen_sbx_namespace },
        { "sbx.core.anchor", luaopen_sbx_core_anchor },
        { "sbx.core.client", luaopen_sbx_core_client },
        { "sbx.core.console", luaopen_sbx_core_console },
        { "sbx.core.diff", luaopen_sbx_core_diff },
        { "sbx.core.fs", luaopen_sbx_core_fs },
        { "sbx.core.janitor", luaopen_sbx_core_janitor },
        { "sbx.core.launcher", luaopen_sbx_core_launcher },
        { "sbx.core.mount", luaopen_sbx_core_mount },
        { "sbx.core.net", luaopen_sbx_core_net },
        { "sbx.core.overlay", luaopen_sbx_core_overlay },
        { "sbx.core.path", luaopen_sbx_core_path },
        { "sbx.core.process", luaopen_sbx_core_process },
        { "sbx.core.service", luaopen_sbx_core_service },
        { "sbx.core.watch", luaopen_sbx_core_watch },
        { 0 },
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
