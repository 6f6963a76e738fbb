/* sbx.core.fs: the file calls that Lua lacks. These are for the host's files, not a sandbox's. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "bindings/bindings.h"
#include "files/listing.h"
#include "files/owner.h"
#include "files/remove.h"

#define HANDLE "sbx.Handle"

static int handle_close(lua_State *L)
{
    sbx_close(luaL_checkudata(L, 1, HANDLE));
    return 0;
}

static int handle_fd(lua_State *L)
{
    lua_pushinteger(L, *(int *)luaL_checkudata(L, 1, HANDLE));
    return 1;
}

static int push_handle(lua_State *L, const char *path, int flags)
{
    int *fd = lua_newuserdatauv(L, sizeof *fd, 0);
    *fd = -1;
    luaL_setmetatable(L, HANDLE);
    *fd = open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0600);
    return *fd;
}

/* Most look-ups at start-up are of absent paths, so this failure is cheap: nil alone. */
static int fs_stat(lua_State *L)
{
    struct stat st;
    int flags = AT_NO_AUTOMOUNT | (lua_toboolean(L, 2) ? 0 : AT_SYMLINK_NOFOLLOW);
    if (fstatat(AT_FDCWD, sbx_check_text(L, 1), &st, flags) < 0) {
        lua_pushnil(L);
        return 1;
    }
    lua_createtable(L, 0, 8);
    sbx_set_text(L, "type", sbx_type_name(st.st_mode));
    sbx_set_integer(L, "mode", st.st_mode & ALLPERMS);
    sbx_set_integer(L, "uid", st.st_uid);
    sbx_set_integer(L, "gid", st.st_gid);
    sbx_set_integer(L, "size", st.st_size);
    sbx_set_integer(L, "links", (lua_Integer)st.st_nlink);
    sbx_set_integer(L, "ctime", sbx_nanoseconds(st.st_ctim));
    sbx_set_integer(L, "mtime", sbx_nanoseconds(st.st_mtim));
    return 1;
}

static int fs_rights(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    int rights = 0;
    if (faccessat(AT_FDCWD, path, R_OK | X_OK, AT_EACCESS) == 0) /* as for most directories */
        rights = R_OK | X_OK;
    for (int right = X_OK; right <= R_OK; right <<= 1)
        rights |=
            !(rights & right) && faccessat(AT_FDCWD, path, right, AT_EACCESS) == 0 ? right : 0;
    lua_pushinteger(L, rights);
    return 1;
}

static int fs_list(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    lua_Integer most = luaL_optinteger(L, 2, LUA_MAXINTEGER);
    int fd = push_handle(L, path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return sbx_push_result(L, -1, "read", path);
    lua_toclose(L, -1);
    struct sbx_listing listing;
    sbx_listing_start(&listing, fd);
    lua_newtable(L);
    for (const struct dirent64 *entry; most-- > 0 && (entry = sbx_listing_next(&listing));)
        sbx_set_text(L, entry->d_name, sbx_type_name(DTTOIF(entry->d_type)));
    errno = listing.error;
    return listing.error ? sbx_push_result(L, -1, "read", path) : 1;
}

static int fs_readlink(lua_State *L)
{
    char text[PATH_MAX];
    ssize_t size = readlink(sbx_check_text(L, 1), text, sizeof text);
    if (size < 0)
        lua_pushnil(L);
    else
        lua_pushlstring(L, text, (size_t)size);
    return 1;
}

static int fs_glob(lua_State *L)
{
    glob_t found = { 0 };
    (void)glob(sbx_check_text(L, 1), 0, NULL, &found);
    lua_createtable(L, (int)found.gl_pathc, 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        lua_pushstring(L, found.gl_pathv[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    globfree(&found);
    return 1;
}

static int fs_mkdir(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    return sbx_push_result(L, mkdir(path, (mode_t)luaL_optinteger(L, 2, 0777)), "make", path);
}

/* A ninth field would double the size of each table from fs_stat, and a start makes many. */
static int fs_inode(lua_State *L)
{
    struct stat st;
    lua_pushinteger(L, lstat(sbx_check_text(L, 1), &st) < 0 ? 0 : (lua_Integer)st.st_ino);
    return 1;
}

static int fs_rename(lua_State *L)
{
    const char *from = sbx_check_text(L, 1);
    const char *to = sbx_check_text(L, 2);
    long flags = lua_toboolean(L, 3) ? RENAME_EXCHANGE : 0;
    long result = sbx_as_owner(SYS_renameat2, AT_FDCWD, (long)from, AT_FDCWD, (long)to, flags);
    return sbx_push_result(L, result, "move", from);
}

static int fs_symlink(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    return sbx_push_result(L, symlink(sbx_check_text(L, 2), path), "make", path);
}

static int fs_chmod(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    return sbx_push_result(L, chmod(path, (mode_t)luaL_checkinteger(L, 2)), "change", path);
}

static int fs_chown(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    int result = lchown(path, (uid_t)luaL_checkinteger(L, 2), (gid_t)luaL_checkinteger(L, 3));
    return sbx_push_result(L, result, "change the owner of", path);
}

static int fs_remove_tree(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    return sbx_push_result(L, sbx_remove_tree(AT_FDCWD, path), "remove", path);
}

static int fs_read(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    size_t most = (size_t)luaL_optinteger(L, 2, 64 << 20);
    int fd = push_handle(L, path, O_RDONLY);
    if (fd < 0)
        return sbx_push_result(L, -1, "read", path);
    lua_toclose(L, -1);
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    for (size_t room = 1024;; room = luaL_bufflen(&text)) {
        ssize_t count = sbx_read_all(fd, luaL_prepbuffsize(&text, room), room);
        if (count >= 0 && luaL_bufflen(&text) + (size_t)count > most) {
            errno = EFBIG;
            count = -1;
        }
        if (count < 0)
            return sbx_push_result(L, -1, "read", path);
        luaL_addsize(&text, (size_t)count);
        if ((size_t)count < room)
            break;
    }
    luaL_pushresult(&text);
    return 1;
}

static int fs_write(lua_State *L)
{
    static const char *const ways[] = { "replace", "setting", "durable", NULL };
    static const int flags[] = { O_CREAT | O_TRUNC, 0, O_CREAT | O_TRUNC | O_SYNC };
    const char *path = sbx_check_text(L, 1);
    size_t size;
    const char *text = luaL_checklstring(L, 2, &size);
    int way = luaL_checkoption(L, 3, "replace", ways);
    int fd = push_handle(L, path, O_WRONLY | flags[way]);
    lua_toclose(L, -1);
    return sbx_push_result(L, fd < 0 ? -1 : sbx_write_all(fd, text, size), "write", path);
}

static int fs_lock(lua_State *L)
{
    const char *path = sbx_check_text(L, 1);
    int fd = push_handle(L, path, O_RDONLY | O_NOFOLLOW);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return 1;
    if (fd >= 0 && errno == EBADF) { /* NFS locks only what is open for writing */
        sbx_close(lua_touserdata(L, -1));
        fd = push_handle(L, path, O_RDWR | O_NOFOLLOW);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            return 1;
    }
    lua_toclose(L, -1);
    return sbx_push_result(L, -1, "lock", path);
}

/* A file's times come from the coarse clock, which lags by a tick. */
static int fs_now(lua_State *L)
{
    lua_pushinteger(L, sbx_now(CLOCK_REALTIME_COARSE) - 1);
    return 1;
}

static int fs_await_tick(lua_State *L)
{
    sbx_await_tick(luaL_checkinteger(L, 1));
    return 0;
}

int luaopen_sbx_core_fs(lua_State *L)
{
    static const luaL_Reg methods[] = { { "fd", handle_fd }, { "close", handle_close }, { 0 } };
    static const luaL_Reg functions[] = { { "stat", fs_stat },
                                          { "rights", fs_rights },
                                          { "list", fs_list },
                                          { "readlink", fs_readlink },
                                          { "glob", fs_glob },
                                          { "mkdir", fs_mkdir },
                                          { "rename", fs_rename },
                                          { "inode", fs_inode },
                                          { "symlink", fs_symlink },
                                          { "chmod", fs_chmod },
                                          { "remove_tree", fs_remove_tree },
                                          { "read", fs_read },
                                          { "write", fs_write },
                                          { "lock", fs_lock },
                                          { "now", fs_now },
                                          { "await_tick", fs_await_tick },
                                          { "chown", fs_chown },
                                          { 0 } };
    sbx_define_class(L, HANDLE, methods);
    luaL_newlib(L, functions);
    return 1;
}
