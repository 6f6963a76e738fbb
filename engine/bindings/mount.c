/* sbx.core.mount: the mount table, as libmount reads it, and mounts in a running sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <libmount/libmount.h>
#include <string.h>

#include "base/fd.h"
#include "bindings/bindings.h"
#include "sandbox/mounts.h"
#include "sandbox/sandbox.h"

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

static int cover_inside(void *argument, struct sbx_error *err)
{
    const char **paths = argument;
    sbx_autoclose int source = sbx_open(AT_FDCWD, paths[0], O_PATH | O_NOFOLLOW, 0);
    sbx_autoclose int mount = source < 0 ? -1 : sbx_mount_clone(source, SBX_READ_ONLY);
    sbx_autoclose int target =
        mount < 0 ? -1 : sbx_open(AT_FDCWD, paths[1], O_PATH | O_NOFOLLOW, 0);
    if (target < 0 || sbx_mount_attach(mount, target, "") < 0)
        return sbx_fail(err, errno, "mount %s on %s", paths[0], paths[1]);
    return 0;
}

/* Binds one path of a running sandbox on another, read-only. */
static int cover(lua_State *L)
{
    struct sbx_sandbox *sandbox = sbx_check_sandbox(L, 1);
    const char *paths[] = { sbx_check_text(L, 2), sbx_check_text(L, 3) };
    struct sbx_error err;
    lua_pushboolean(L, true);
    return sbx_sandbox_visit(sandbox, cover_inside, paths, &err) < 0 ? sbx_push_failure(L, &err)
                                                                     : 1;
}

int luaopen_sbx_core_mount(lua_State *L)
{
    static const luaL_Reg methods[] = { { "close", reader_close }, { 0 } };
    static const luaL_Reg functions[] = { { "read_table", read_table }, { "cover", cover }, { 0 } };
    sbx_define_class(L, READER, methods);
    luaL_newlib(L, functions);
    return 1;
}
