/* sbx.core.path: these only cut strings, but a start calls them thousands of times. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "bindings/bindings.h"

static int path_join(lua_State *L)
{
    size_t length;
    (void)luaL_checklstring(L, 1, &length);
    lua_settop(L, 2);
    if (length > 1) {
        lua_pushliteral(L, "/");
        lua_insert(L, 2);
    }
    lua_concat(L, lua_gettop(L));
    return 1;
}

static int path_name(lua_State *L)
{
    size_t length;
    const char *path = luaL_checklstring(L, 1, &length);
    const char *slash = memrchr(path, '/', length);
    const char *name = slash ? slash + 1 : path;
    lua_pushlstring(L, name, length - (size_t)(name - path));
    return 1;
}

static int path_within(lua_State *L)
{
    size_t length;
    size_t prefix;
    const char *path = luaL_checklstring(L, 1, &length);
    const char *directory = luaL_checklstring(L, 2, &prefix);
    bool is_root = prefix == 1 && directory[0] == '/';
    lua_pushboolean(L, is_root || (length >= prefix && (length == prefix || path[prefix] == '/') &&
                                   memcmp(path, directory, prefix) == 0));
    return 1;
}

static size_t parent_length(const char *path, size_t length)
{
    const char *slash = length > 1 ? memrchr(path, '/', length) : NULL;
    return !slash ? 0 : slash == path ? 1 : (size_t)(slash - path);
}

static int path_parent(lua_State *L)
{
    size_t length;
    const char *path = luaL_checklstring(L, 1, &length);
    length = parent_length(path, length);
    if (length)
        lua_pushlstring(L, path, length);
    else
        lua_pushnil(L);
    return 1;
}

static int path_nearest(lua_State *L)
{
    size_t length;
    const char *path = luaL_optlstring(L, 2, "", &length);
    luaL_checktype(L, 1, LUA_TTABLE);
    for (; length; length = parent_length(path, length), lua_pop(L, 2)) {
        lua_pushlstring(L, path, length);
        lua_pushvalue(L, -1);
        if (lua_rawget(L, 1) != LUA_TNIL) {
            lua_insert(L, -2);
            return 2;
        }
    }
    lua_pushnil(L);
    return 1;
}

/* One call to the kernel in place of one for each name. */
static int path_is_real(lua_State *L)
{
    size_t length;
    const char *path = luaL_checklstring(L, 1, &length);
    bool is_tidy = path[0] == '/' && strlen(path) == length;
    for (const char *slash = path; is_tidy && slash; slash = strchr(slash + 1, '/')) {
        size_t dots = strspn(slash + 1, ".");
        is_tidy = dots > 2 || (slash[dots + 1] != '/' && slash[dots + 1] != '\0');
    }
    sbx_autoclose int fd = is_tidy ? sbx_open(AT_FDCWD, path, O_PATH, 0) : -1;
    lua_pushboolean(L, is_tidy && (fd >= 0 || errno == ENOENT));
    return 1;
}

int luaopen_sbx_core_path(lua_State *L)
{
    static const luaL_Reg functions[] = { { "join", path_join },
                                          { "name", path_name },
                                          { "parent", path_parent },
                                          { "nearest", path_nearest },
                                          { "within", path_within },
                                          { "is_real", path_is_real },
                                          { 0 } };
    luaL_newlib(L, functions);
    return 1;
}
