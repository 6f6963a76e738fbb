/* sbx.core.janitor: removal of a directory or a cgroup that survives our death. */
#include "files/janitor.h"

#include "base/fd.h"
#include "bindings/bindings.h"

#define JANITOR "sbx.Janitor"

static enum sbx_litter check_kind(lua_State *L)
{
    static const char *const kinds[] = { "tree", "cgroup", NULL };
    return (enum sbx_litter)luaL_checkoption(L, 2, NULL, kinds);
}

static int start(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    enum sbx_litter kind = check_kind(L);
    struct sbx_error err;
    struct sbx_janitor *janitor = lua_newuserdatauv(L, sizeof *janitor, 0);
    *janitor = (struct sbx_janitor){ .leash = -1 };
    luaL_setmetatable(L, JANITOR);
    return sbx_janitor_start(janitor, path, kind, &err) < 0 ? sbx_push_failure(L, &err) : 1;
}

static int remove_now(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    return sbx_push_result(L, sbx_remove_litter(path, check_kind(L)), "remove", path);
}

static int janitor_close(lua_State *L)
{
    sbx_janitor_finish(luaL_checkudata(L, 1, JANITOR));
    return 0;
}

static int janitor_release(lua_State *L)
{
    struct sbx_janitor *janitor = luaL_checkudata(L, 1, JANITOR);
    sbx_close(&janitor->leash);
    janitor->pid = lua_toboolean(L, 2) ? 0 : janitor->pid;
    return 0;
}

int luaopen_sbx_core_janitor(lua_State *L)
{
    static const luaL_Reg methods[] = { { "close", janitor_close },
                                        { "release", janitor_release },
                                        { 0 } };
    static const luaL_Reg functions[] = { { "start", start }, { "remove", remove_now }, { 0 } };
    sbx_define_class(L, JANITOR, methods);
    luaL_newlib(L, functions);
    return 1;
}
