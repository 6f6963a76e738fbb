/*
 * The methods of a diff that ask about its scan, or mark nodes in it. Lua names a node by its
 * number, so that a million changes need not be a million tables.
 */
#include <string.h>
#include <sys/stat.h>

#include "bindings/diff.h"

static const char *const KINDS[] = { NULL, "added", "modified", "deleted" };

uint32_t sbx_check_node(lua_State *L, const struct sbx_tree *tree)
{
    lua_Integer node = luaL_checkinteger(L, 2);
    luaL_argcheck(L, node >= 0 && node < tree->count, 2, "no such node");
    return (uint32_t)node;
}

static int diff_node(lua_State *L)
{
    struct sbx_tree *tree = sbx_check_tree(L);
    uint32_t index = sbx_check_node(L, tree);
    const struct sbx_node *node = &tree->nodes[index];
    lua_pushstring(L, sbx_name_of(tree, index));
    lua_pushinteger(L, node->end);
    lua_pushstring(L, KINDS[node->kind]);
    lua_pushstring(L, sbx_type_name(node->mode ? node->mode : node->host_mode));
    lua_pushboolean(L, (node->flags & (SBX_CONFLICT | SBX_REPLACED)) != 0);
    return 5;
}

static int diff_details(lua_State *L)
{
    struct sbx_tree *tree = sbx_check_tree(L);
    const struct sbx_node *node = &tree->nodes[sbx_check_node(L, tree)];
    lua_createtable(L, 0, 8);
    sbx_set_integer(L, "parent", node->parent);
    sbx_set_integer(L, "size", node->size);
    if (node->mode) {
        sbx_set_text(L, "type", sbx_type_name(node->mode));
        sbx_set_integer(L, "mode", node->mode & ALLPERMS);
    }
    if (node->host_mode) {
        sbx_set_text(L, "host_type", sbx_type_name(node->host_mode));
        sbx_set_integer(L, "host_mode", node->host_mode & ALLPERMS);
    }
    sbx_set_flag(L, "protected", node->flags & SBX_PROTECTED);
    sbx_set_flag(L, "hidden", node->flags & SBX_HIDDEN);
    sbx_set_flag(L, "replaced", node->flags & SBX_REPLACED);
    return 1;
}

static int diff_path(lua_State *L)
{
    struct sbx_tree *tree = sbx_check_tree(L);
    lua_pushstring(L, sbx_path_of(tree, sbx_check_node(L, tree)));
    return 1;
}

static int diff_child(lua_State *L)
{
    const struct sbx_tree *tree = sbx_check_tree(L);
    uint32_t parent = sbx_check_node(L, tree);
    const char *name = sbx_check_text(L, 3);
    for (uint32_t i = parent + 1; i < tree->nodes[parent].end; i = tree->nodes[i].end) {
        if (strcmp(sbx_name_of(tree, i), name) == 0) {
            lua_pushinteger(L, i);
            return 1;
        }
    }
    return 0;
}

/* Text that needs escaping goes through the function at index 4. */
static void add_json_string(lua_State *L, luaL_Buffer *rows, const char *key, const char *text)
{
    const char *end = text;
    while (*end >= ' ' && *end <= '~' && *end != '"' && *end != '\\')
        end++;
    luaL_addstring(rows, key);
    if (*end) {
        lua_pushvalue(L, 4);
        lua_pushstring(L, text);
        lua_call(L, 1, 1);
        luaL_addvalue(rows);
        return;
    }
    luaL_addchar(rows, '"');
    luaL_addlstring(rows, text, (size_t)(end - text));
    luaL_addchar(rows, '"');
}

/* Formatting these in Lua takes twice as long as finding them. */
static int diff_json(lua_State *L)
{
    struct sbx_tree *tree = sbx_check_tree(L);
    uint32_t index = sbx_check_node(L, tree);
    size_t length;
    const char *project = luaL_checklstring(L, 3, &length);
    luaL_Buffer rows;
    length = length == 1 ? 0 : length;
    luaL_buffinit(L, &rows);
    for (; index < tree->count && luaL_bufflen(&rows) < 65536; index++) {
        const struct sbx_node *node = &tree->nodes[index];
        if (!node->kind || !(node->flags & SBX_SELECTED))
            continue;
        const char *path = sbx_path_of(tree, index);
        add_json_string(L, &rows, ",\n{\"path\": ", path);
        if (strncmp(path, project, length) == 0 && (!path[length] || path[length] == '/'))
            add_json_string(L, &rows, ", \"relative\": ", path[length] ? path + length + 1 : ".");
        add_json_string(L, &rows, ", \"kind\": ", KINDS[node->kind]);
        add_json_string(L, &rows,
                        ", \"type\": ", sbx_type_name(node->mode ? node->mode : node->host_mode));
        luaL_addstring(&rows,
                       node->flags & (SBX_CONFLICT | SBX_REPLACED) ? ", \"conflict\": true}" : "}");
    }
    luaL_pushresult(&rows);
    lua_pushinteger(L, index);
    return index < tree->count ? 2 : (lua_pop(L, 1), 1);
}

static int diff_total(lua_State *L)
{
    struct sbx_tree *tree = sbx_check_tree(L);
    const struct sbx_node *nodes = tree->nodes;
    uint32_t top = sbx_check_node(L, tree);
    uint32_t needed = lua_toboolean(L, 3) ? SBX_SELECTED : 0;
    lua_Integer counts[SBX_DELETED + 1] = { 0 };
    uint64_t bytes = 0;
    for (const struct sbx_node *node = nodes + top; node < nodes + nodes[top].end; node++) {
        if (!node->kind || (node->flags & needed) != needed)
            continue;
        counts[node->kind]++;
        bytes += S_ISREG(node->mode ? node->mode : node->host_mode) ? (uint64_t)node->size : 0;
    }
    lua_pushinteger(L, counts[SBX_ADDED] + counts[SBX_MODIFIED] + counts[SBX_DELETED]);
    lua_pushinteger(L, (lua_Integer)bytes);
    lua_pushinteger(L, counts[SBX_ADDED]);
    lua_pushinteger(L, counts[SBX_DELETED]);
    return 4;
}

static bool matches(const struct sbx_node *node, int question)
{
    switch (question) {
    case 0:
        return sbx_blocks(node);
    case 1:
        return node->kind && (node->flags & SBX_PROTECTED);
    default:
        return node->kind && S_ISREG(node->mode) && (node->mode & (S_ISUID | S_ISGID));
    }
}

static int diff_find(lua_State *L)
{
    static const char *const questions[] = { "blocking", "protected", "setuid", NULL };
    struct sbx_tree *tree = sbx_check_tree(L);
    int question = luaL_checkoption(L, 2, NULL, questions);
    lua_Integer found = 0;
    sbx_tree_weigh_selection(tree);
    lua_newtable(L);
    for (uint32_t i = 1; i < tree->count; i++) {
        if (matches(&tree->nodes[i], question)) {
            lua_pushinteger(L, i);
            lua_rawseti(L, -2, ++found);
        }
    }
    return 1;
}

static int diff_named(lua_State *L)
{
    const struct sbx_tree *tree = sbx_check_tree(L);
    lua_Integer found = 0;
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_newtable(L);
    for (uint32_t i = 1; i < tree->count; i++) {
        if (lua_getfield(L, 2, sbx_name_of(tree, i)) != LUA_TNIL) {
            lua_pushinteger(L, i);
            lua_rawseti(L, -3, ++found);
        }
        lua_pop(L, 1);
    }
    return 1;
}

static int set_flag(lua_State *L, uint32_t flag)
{
    struct sbx_tree *tree = sbx_check_tree(L);
    struct sbx_node *nodes = tree->nodes;
    uint32_t top = sbx_check_node(L, tree);
    uint32_t end = lua_toboolean(L, 4) ? top + 1 : nodes[top].end;
    bool on = lua_toboolean(L, 3);
    for (uint32_t i = top; i < end; i++)
        nodes[i].flags = on ? nodes[i].flags | flag : nodes[i].flags & ~flag;
    return 0;
}

static int diff_select(lua_State *L)
{
    return set_flag(L, SBX_SELECTED);
}

static int diff_force(lua_State *L)
{
    return set_flag(L, SBX_FORCED);
}

static int diff_excuse(lua_State *L)
{
    struct sbx_tree *tree = sbx_check_tree(L);
    tree->nodes[sbx_check_node(L, tree)].flags &= ~SBX_CONFLICT;
    return 0;
}

static int diff_selected(lua_State *L)
{
    struct sbx_tree *tree = sbx_check_tree(L);
    lua_pushboolean(L, (tree->nodes[sbx_check_node(L, tree)].flags & SBX_SELECTED) != 0);
    return 1;
}

void sbx_add_tree_methods(lua_State *L)
{
    static const luaL_Reg methods[] = { { "json", diff_json },
                                        { "node", diff_node },
                                        { "path", diff_path },
                                        { "details", diff_details },
                                        { "child", diff_child },
                                        { "total", diff_total },
                                        { "find", diff_find },
                                        { "named", diff_named },
                                        { "select", diff_select },
                                        { "selected", diff_selected },
                                        { "force", diff_force },
                                        { "excuse", diff_excuse },
                                        { 0 } };
    luaL_setfuncs(L, methods, 0);
}
