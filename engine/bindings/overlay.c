/* sbx.core.overlay: where this kernel can keep an upper layer, and moving one. */
#include "sandbox/overlay.h"

#include "bindings/bindings.h"
#include "changes/layer.h"

static int fits(lua_State *L)
{
    lua_pushboolean(L, sbx_overlay_fits(lua_isnoneornil(L, 1) ? NULL : sbx_check_text(L, 1)));
    return 1;
}

static int memory(lua_State *L)
{
    bool privileged = lua_toboolean(L, 1);
    int *fd = lua_newuserdatauv(L, sizeof *fd, 0);
    *fd = -1;
    luaL_setmetatable(L, "sbx.Handle");
    *fd = sbx_overlay_memory(privileged);
    return *fd < 0 ? sbx_push_result(L, -1, "mount", "a tmpfs for the changes") : 1;
}

static int clone_layer(lua_State *L)
{
    struct sbx_layer *layer = luaL_checkudata(L, 1, "sbx.Diff"); /* which begins with its layer */
    struct sbx_error err;
    luaL_argcheck(L, layer->files >= 0 && layer->tree.count > 0, 1, "the diff is not scanned");
    int bare = sbx_layer_clone(layer, sbx_check_text(L, 2), &err);
    lua_pushinteger(L, bare);
    return bare < 0 ? sbx_push_failure(L, &err) : 1;
}

int luaopen_sbx_core_overlay(lua_State *L)
{
    static const luaL_Reg functions[] = {
        { "fits", fits }, { "memory", memory }, { "clone", clone_layer }, { 0 }
    };
    luaL_newlib(L, functions);
    return 1;
}
