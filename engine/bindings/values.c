/* Passing values between Lua and C. */
#include "bindings/bindings.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

int sbx_push_failure(lua_State *L, const struct sbx_error *err)
{
    lua_pushnil(L);
    lua_pushstring(L, err->text);
    lua_pushstring(L, strerrorname_np(err->code));
    return 3;
}

int sbx_push_outcome(lua_State *L, int result, const struct sbx_error *err)
{
    lua_pushboolean(L, true);
    return result < 0 ? sbx_push_failure(L, err) : 1;
}

int sbx_push_result(lua_State *L, long result, const char *action, const char *path)
{
    if (result < 0) {
        struct sbx_error err;
        (void)sbx_fail(&err, errno, "%s %s", action, path);
        return sbx_push_failure(L, &err);
    }
    lua_pushboolean(L, true);
    return 1;
}

const char *sbx_type_name(mode_t mode)
{
    switch (mode & S_IFMT) {
    case S_IFREG:
        return "file";
    case S_IFDIR:
        return "directory";
    case S_IFLNK:
        return "symlink";
    case S_IFIFO:
        return "fifo";
    case S_IFSOCK:
        return "socket";
    case S_IFCHR:
    case S_IFBLK:
        return "device";
    default:
        return "unknown";
    }
}

const char *sbx_text_at(lua_State *L, int index, const char *what)
{
    size_t size = 0;
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &size) : NULL;
    if (!text)
        luaL_error(L, "%s must be a string, not a %s", what, luaL_typename(L, index));
    else if (strlen(text) != size)
        luaL_error(L, "%s must not hold a NUL byte", what);
    return text;
}

const char *sbx_check_text(lua_State *L, int index)
{
    return sbx_text_at(L, index, "the argument");
}

static int position(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcmp(words[i], word) == 0)
            return i;
    return -1;
}

void sbx_check_keys(lua_State *L, int index, const char *what, const char *const *known)
{
    index = lua_absindex(L, index);
    if (!lua_istable(L, index))
        luaL_error(L, "%s must be a table, not a %s", what, luaL_typename(L, index));
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        if (lua_type(L, -2) != LUA_TSTRING || position(lua_tostring(L, -2), known) < 0)
            luaL_error(L, "unknown key '%s' in %s", luaL_tolstring(L, -2, NULL), what);
}

/* Raw, so that the table itself keeps the value alive. */
static int push_field(lua_State *L, int index, const char *key)
{
    index = lua_absindex(L, index);
    lua_pushstring(L, key);
    return lua_rawget(L, index);
}

const char *sbx_text_field(lua_State *L, int index, const char *key)
{
    const char *text = push_field(L, index, key) == LUA_TNIL ? NULL : sbx_text_at(L, -1, key);
    lua_pop(L, 1);
    return text;
}

lua_Integer sbx_integer_at(lua_State *L, int index, const char *what)
{
    int whole;
    lua_Integer value = lua_tointegerx(L, index, &whole);
    return whole ? value : luaL_error(L, "%s must be a whole number", what);
}

bool sbx_flag_at(lua_State *L, int index, const char *what)
{
    if (!lua_isboolean(L, index))
        luaL_error(L, "%s must be true or false", what);
    return lua_toboolean(L, index);
}

int sbx_choice_at(lua_State *L, int index, const char *what, const char *const *choices)
{
    const char *word = sbx_text_at(L, index, what);
    int choice = position(word, choices);
    return choice >= 0 ? choice : luaL_error(L, "unknown %s '%s'", what, word);
}

lua_Integer sbx_integer_field(lua_State *L, int index, const char *key, lua_Integer absent)
{
    lua_Integer value = push_field(L, index, key) == LUA_TNIL ? absent : sbx_integer_at(L, -1, key);
    lua_pop(L, 1);
    return value;
}

bool sbx_flag_field(lua_State *L, int index, const char *key)
{
    bool value = push_field(L, index, key) != LUA_TNIL && sbx_flag_at(L, -1, key);
    lua_pop(L, 1);
    return value;
}

int sbx_choice_field(lua_State *L, int index, const char *key, const char *const *choices)
{
    int choice = push_field(L, index, key) == LUA_TNIL ? 0 : sbx_choice_at(L, -1, key, choices);
    lua_pop(L, 1);
    return choice;
}

lua_Integer sbx_list_field(lua_State *L, int index, const char *key)
{
    luaL_checkstack(L, 8, key);
    int type = push_field(L, index, key);
    if (type == LUA_TNIL) {
        lua_pop(L, 1);
        lua_newtable(L);
    } else if (type != LUA_TTABLE) {
        luaL_error(L, "%s must be a list", key);
    }
    return (lua_Integer)lua_rawlen(L, -1);
}

struct sbx_strings sbx_strings_field(lua_State *L, int index, const char *key)
{
    struct sbx_strings list = { .count = sbx_list_field(L, index, key) };
    list.items = lua_newuserdatauv(L, ((size_t)list.count + 1) * sizeof *list.items, 0);
    for (int64_t i = 0; i < list.count; i++) {
        lua_rawgeti(L, -2, i + 1);
        list.items[i] = sbx_text_at(L, -1, key);
        lua_pop(L, 1);
    }
    list.items[list.count] = NULL;
    lua_remove(L, -2);
    return list;
}

void sbx_set_integer(lua_State *L, const char *key, lua_Integer value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

void sbx_set_text(lua_State *L, const char *key, const char *value)
{
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

void sbx_set_flag(lua_State *L, const char *key, bool value)
{
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}

void sbx_define_class(lua_State *L, const char *name, const luaL_Reg *methods)
{
    luaL_newmetatable(L, name);
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_getfield(L, -1, "close");
    lua_setfield(L, -3, "__close");
    lua_getfield(L, -1, "close");
    lua_setfield(L, -3, "__gc");
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}
