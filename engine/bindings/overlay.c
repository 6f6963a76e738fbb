/* sbx.core.overlay: where this kernel can keep an upper layer. */
#include "sandbox/overlay.h"

#include "bindings/bindings.h"

static int fits(lua_State *L)
{
    lua_pushboolean(L, sbx_overlay_fits(lua_isnoneornil(L, 1) ? NULL : sbx_check_text(L, 1)));
    return 1;
}

int luaopen_sbx_core_overlay(lua_State *L)
{
    static const luaL_Reg functions[] = { { "fits", fits }, { 0 } };
    luaL_newlib(L, functions);
    return 1;
}
