/*
 * sbx.core.diff: a layer and its scan. Lua names a node by its number, so that a million changes
 * need not be a million tables.
 */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "bindings/bindings.h"
#include "changes/entry.h"
#include "changes/mirror.h"
#include "sandbox/sandbox.h"

#define DIFF "sbx.Diff"

static const char *const KINDS[] = { NULL, "added", "modified", "deleted" };

struct diff {
    struct sbx_layer layer;
    struct sbx_cursor sides[2]; /* for reading: in the layer, and on the host */
    int reading;
};

static struct diff *check_diff(lua_State *L, int index)
{
    struct diff *diff = luaL_checkudata(L, index, DIFF);
    luaL_argcheck(L, diff->layer.files >= 0, index, "the diff is closed");
    return diff;
}

static uint32_t check_node(lua_State *L, const struct diff *diff)
{
    lua_Integer node = luaL_checkinteger(L, 2);
    luaL_argcheck(L, node >= 0 && node < diff->layer.tree.count, 2, "no such node");
    return (uint32_t)node;
}

static void forget_positions(struct diff *diff)
{
    sbx_cursor_close(&diff->sides[0]);
    sbx_cursor_close(&diff->sides[1]);
    sbx_close(&diff->reading);
}

static int diff_close(lua_State *L)
{
    struct diff *diff = luaL_checkudata(L, 1, DIFF);
    forget_positions(diff);
    sbx_layer_close(&diff->layer);
    return 0;
}

static int open_diff(lua_State *L)
{
    static const char *const keys[] = { "files",      "records",   "seed",        "since",
                                        "privileged", "displaced", "copy_always", "lasting",
                                        "excused",    "running",   NULL };
    sbx_check_keys(L, 1, "a layer", keys);
    const char *files = sbx_text_field(L, 1, "files");
    const char *records = sbx_text_field(L, 1, "records");
    luaL_argcheck(L, files && records, 1, "a layer needs files and records");
    struct sbx_layer layer = { .files = -1,
                               .records = -1,
                               .host = -1,
                               .seed = (uint64_t)sbx_integer_field(L, 1, "seed", 0),
                               .since = sbx_integer_field(L, 1, "since", 0),
                               .privileged = sbx_flag_field(L, 1, "privileged"),
                               .displaced = sbx_flag_field(L, 1, "displaced"),
                               .copy_always = sbx_flag_field(L, 1, "copy_always") };
    size_t size = 0;
    lua_getfield(L, 1, "excused");
    const char *periods = luaL_optlstring(L, -1, "", &size);
    memcpy(layer.excused, periods, size < sizeof layer.excused ? size : sizeof layer.excused);
    layer.lasting = sbx_flag_field(L, 1, "lasting");
    layer.running = sbx_flag_field(L, 1, "running");
    struct sbx_error err;
    struct diff *diff = lua_newuserdatauv(L, sizeof *diff, 0);
    *diff = (struct diff){ .layer = layer, .reading = -1 };
    luaL_setmetatable(L, DIFF);
    if (sbx_layer_open(&diff->layer, files, records, &err) < 0) {
        sbx_layer_close(&diff->layer);
        return sbx_push_failure(L, &err);
    }
    diff->sides[0] = (struct sbx_cursor)SBX_CURSOR(&diff->layer, diff->layer.files);
    diff->sides[1] = (struct sbx_cursor)SBX_CURSOR(&diff->layer, diff->layer.host);
    return 1;
}

/* The function is at index 3. An error in it must not jump over the engine's cleanup. */
static void report_progress(void *context, uint64_t done, uint64_t total)
{
    lua_State *L = context;
    lua_pushvalue(L, 3);
    lua_pushinteger(L, (lua_Integer)done);
    lua_pushinteger(L, (lua_Integer)total);
    if (lua_pcall(L, 2, 0, 0) != LUA_OK)
        lua_pop(L, 1);
}

/* Starts a long call whose third argument may be a function that shows progress. */
static struct sbx_layer *begin(lua_State *L)
{
    struct diff *diff = check_diff(L, 1);
    lua_settop(L, 3);
    forget_positions(diff);
    diff->layer.tree.progress =
        (struct sbx_progress){ lua_isfunction(L, 3) ? report_progress : NULL, L };
    return &diff->layer;
}

static int diff_scan(lua_State *L)
{
    static const char *const keys[] = { "hidden", "protected", "overlays", "steady", NULL };
    struct sbx_layer *layer = begin(L);
    struct sbx_error err;
    sbx_check_keys(L, 2, "a scan", keys);
    struct sbx_scan_options options;
    options.hidden = sbx_strings_field(L, 2, "hidden");
    options.protected = sbx_strings_field(L, 2, "protected");
    options.overlays = sbx_strings_field(L, 2, "overlays");
    options.steady = sbx_strings_field(L, 2, "steady");
    int result = sbx_scan(layer, &options, &err);
    if (result < 0)
        sbx_tree_free(&layer->tree);
    return sbx_push_outcome(L, result, &err);
}

static int diff_settle(lua_State *L)
{
    struct sbx_error err;
    struct sbx_layer *layer = begin(L);
    return sbx_push_outcome(L, sbx_settle(layer, lua_toboolean(L, 2), &err), &err);
}

static int diff_discard(lua_State *L)
{
    struct sbx_error err;
    return sbx_push_outcome(L, sbx_discard(begin(L), &err), &err);
}

static int diff_apply(lua_State *L)
{
    struct sbx_error err;
    struct sbx_layer *to = &check_diff(L, 2)->layer;
    struct sbx_layer *from = begin(L);
    int result = sbx_apply(from, to, &err);
    if (result == 0 && from->running)
        result = sbx_mirror_note_applied(from, to, &err);
    return sbx_push_outcome(L, result, &err);
}

static int diff_mirror(lua_State *L)
{
    struct sbx_error err;
    struct sbx_layer *layer = begin(L);
    return sbx_push_outcome(L, sbx_mirror(layer, sbx_check_text(L, 2), !layer->running, &err),
                            &err);
}

static int diff_revert(lua_State *L)
{
    struct sbx_error err;
    struct sbx_sandbox *sandbox = sbx_check_sandbox(L, 2);
    return sbx_push_outcome(L, sbx_sandbox_visit(sandbox, sbx_revert, begin(L), &err), &err);
}

static int diff_sweep(lua_State *L)
{
    struct sbx_error err;
    return sbx_push_outcome(L, sbx_sweep(begin(L), &err), &err);
}

static int diff_node(lua_State *L)
{
    struct diff *diff = check_diff(L, 1);
    uint32_t index = check_node(L, diff);
    const struct sbx_node *node = &diff->layer.tree.nodes[index];
    lua_pushstring(L, sbx_name_of(&diff->layer.tree, index));
    lua_pushinteger(L, node->end);
    lua_pushstring(L, KINDS[node->kind]);
    lua_pushstring(L, sbx_type_name(node->mode ? node->mode : node->host_mode));
    lua_pushboolean(L, (node->flags & (SBX_CONFLICT | SBX_REPLACED)) != 0);
    return 5;
}

static int diff_details(lua_State *L)
{
    struct diff *diff = check_diff(L, 1);
    const struct sbx_node *node = &diff->layer.tree.nodes[check_node(L, diff)];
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
    struct diff *diff = check_diff(L, 1);
    lua_pushstring(L, sbx_path_of(&diff->layer.tree, check_node(L, diff)));
    return 1;
}

static int diff_child(lua_State *L)
{
    struct diff *diff = check_diff(L, 1);
    const struct sbx_tree *tree = &diff->layer.tree;
    uint32_t parent = check_node(L, diff);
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
    struct diff *diff = check_diff(L, 1);
    struct sbx_tree *tree = &diff->layer.tree;
    uint32_t index = check_node(L, diff);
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
    struct diff *diff = check_diff(L, 1);
    const struct sbx_node *nodes = diff->layer.tree.nodes;
    uint32_t top = check_node(L, diff);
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
    struct sbx_tree *tree = &check_diff(L, 1)->layer.tree;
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
    const struct sbx_tree *tree = &check_diff(L, 1)->layer.tree;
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
    struct diff *diff = check_diff(L, 1);
    struct sbx_node *nodes = diff->layer.tree.nodes;
    uint32_t top = check_node(L, diff);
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
    struct diff *diff = check_diff(L, 1);
    diff->layer.tree.nodes[check_node(L, diff)].flags &= ~SBX_CONFLICT;
    return 0;
}

static int diff_selected(lua_State *L)
{
    struct diff *diff = check_diff(L, 1);
    lua_pushboolean(L, (diff->layer.tree.nodes[check_node(L, diff)].flags & SBX_SELECTED) != 0);
    return 1;
}

static ssize_t read_side(lua_State *L, struct diff *diff, uint32_t node, int side, size_t most,
                         luaL_Buffer *text)
{
    const struct sbx_node *it = &diff->layer.tree.nodes[node];
    struct sbx_file entry;
    struct stat st;
    if (sbx_cursor_find(&diff->sides[side], node, &entry) < 0)
        return -1;
    if (S_ISLNK(side ? it->host_mode : it->mode))
        return sbx_entry_read_link(entry, luaL_buffinitsize(L, text, PATH_MAX), PATH_MAX);
    errno = EINVAL;
    sbx_close(&diff->reading);
    diff->reading = S_ISREG(side ? it->host_mode : it->mode) ? sbx_entry_open_regular(entry) : -1;
    if (diff->reading < 0 || fstat(diff->reading, &st) < 0)
        return -1;
    errno = EFBIG;
    if ((size_t)st.st_size > most)
        return -1;
    char *room = luaL_buffinitsize(L, text, (size_t)st.st_size);
    return sbx_read_all(diff->reading, room, (size_t)st.st_size);
}

static int diff_read(lua_State *L)
{
    static const char *const sides[] = { "layer", "host", NULL };
    struct diff *diff = check_diff(L, 1);
    uint32_t node = check_node(L, diff);
    int side = luaL_checkoption(L, 3, NULL, sides);
    luaL_Buffer text;
    ssize_t size = read_side(L, diff, node, side, (size_t)luaL_checkinteger(L, 4), &text);
    sbx_close(&diff->reading);
    if (size < 0) {
        struct sbx_error err;
        (void)sbx_fail_at(&diff->layer.tree, node, "read", &err);
        return sbx_push_failure(L, &err);
    }
    luaL_pushresultsize(&text, (size_t)size);
    return 1;
}

static int diff_write(lua_State *L)
{
    struct diff *diff = check_diff(L, 1);
    uint32_t node = check_node(L, diff);
    const char *name = sbx_check_text(L, 3);
    size_t size;
    const char *bytes = luaL_checklstring(L, 4, &size);
    struct sbx_error err;
    luaL_argcheck(L, !strchr(name, '/'), 3, "a name has no slash");
    return sbx_push_outcome(L, sbx_layer_write(&diff->layer, node, name, bytes, size, 0644, &err),
                            &err);
}

int luaopen_sbx_core_diff(lua_State *L)
{
    static const luaL_Reg methods[] = { { "scan", diff_scan },
                                        { "json", diff_json },
                                        { "settle", diff_settle },
                                        { "discard", diff_discard },
                                        { "apply", diff_apply },
                                        { "sweep", diff_sweep },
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
                                        { "read", diff_read },
                                        { "write", diff_write },
                                        { "mirror", diff_mirror },
                                        { "revert", diff_revert },
                                        { "close", diff_close },
                                        { 0 } };
    static const luaL_Reg functions[] = { { "open", open_diff }, { 0 } };
    sbx_define_class(L, DIFF, methods);
    luaL_newlib(L, functions);
    return 1;
}
