/* sbx.core.mount: the mount table, as libmount reads it. */
#include <errno.h>
#include <libmount/libmount.h>
#include <string.h>

#include "bindings/bindings.h"

#define READER "sbx.MountReader"

struct reader {
    struct libmnt_table *table;
    struct libmnt_iter *iterator;
};

static int reader_close(lua_State *L)
{
    struct reader *reader = luaL_checkudata(L, 1, READER);
    mnt_free_iter(reader->iterator);
    mnt_unref_table(reader->table);
    *reader = (struct reader){ 0 };
    return 0;
}

static bool has_option(const char *options, const char *name)
{
    return options && mnt_optstr_get_option(options, name, NULL, NULL) == 0;
}

static void push_mount(lua_State *L, struct libmnt_fs *mount)
{
    const char *options = mnt_fs_get_vfs_options(mount);
    lua_createtable(L, 0, 8);
    sbx_set_integer(L, "id", mnt_fs_get_id(mount));
    sbx_set_integer(L, "parent", mnt_fs_get_parent_id(mount));
    sbx_set_integer(L, "device", (lua_Integer)mnt_fs_get_devno(mount));
    sbx_set_text(L, "root", mnt_fs_get_root(mount));
    sbx_set_text(L, "target", mnt_fs_get_target(mount));
    sbx_set_text(L, "type", mnt_fs_get_fstype(mount));
    sbx_set_flag(L, "read_only",
                 has_option(options, "ro") || has_option(mnt_fs_get_fs_options(mount), "ro"));
    sbx_set_flag(L, "no_exec", has_option(options, "noexec"));
}

static int read_table(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    struct reader *reader = lua_newuserdatauv(L, sizeof *reader, 0);
    *reader = (struct reader){ 0 };
    luaL_setmetatable(L, READER);
    lua_toclose(L, -1);
    reader->table = mnt_new_table();
    reader->iterator = mnt_new_iter(MNT_ITER_FORWARD);
    int result =
        reader->table && reader->iterator ? mnt_table_parse_file(reader->table, path) : -ENOMEM;
    if (result < 0) {
        errno = -result;
        return sbx_push_result(L, result, "read the mount table", path);
    }
    lua_createtable(L, mnt_table_get_nents(reader->table), 0);
    struct libmnt_fs *mount;
    for (int i = 1; mnt_table_next_fs(reader->table, reader->iterator, &mount) == 0; i++) {
        push_mount(L, mount);
        lua_rawseti(L, -2, i);
    }
    return 1;
}

int luaopen_sbx_core_mount(lua_State *L)
{
    static const luaL_Reg methods[] = { { "close", reader_close }, { 0 } };
    static const luaL_Reg functions[] = { { "read_table", read_table }, { 0 } };
    sbx_define_class(L, READER, methods);
    luaL_newlib(L, functions);
    return 1;
}
