/* sbx.core.diff: a layer, and the calls that read or change files. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "bindings/diff.h"
#include "changes/entry.h"
#include "changes/mirror.h"
#include "sandbox/sandbox.h"

#define DIFF "sbx.Diff"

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

struct sbx_tree *sbx_check_tree(lua_State *L)
{
    return &check_diff(L, 1)->layer.tree;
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
    uint32_t node = sbx_check_node(L, &diff->layer.tree);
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
    uint32_t node = sbx_check_node(L, &diff->layer.tree);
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
                                        { "settle", diff_settle },
                                        { "discard", diff_discard },
                                        { "apply", diff_apply },
                                        { "sweep", diff_sweep },
                                        { "read", diff_read },
                                        { "write", diff_write },
                                        { "mirror", diff_mirror },
                                        { "revert", diff_revert },
                                        { "close", diff_close },
                                        { 0 } };
    static const luaL_Reg functions[] = { { "open", open_diff }, { 0 } };
    sbx_define_class(L, DIFF, methods);
    luaL_getmetatable(L, DIFF);
    lua_getfield(L, -1, "__index");
    sbx_add_tree_methods(L);
    lua_pop(L, 2);
    luaL_newlib(L, functions);
    return 1;
}
