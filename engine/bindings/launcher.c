/* sbx.core.launcher: the side of a live sandbox that runs the recipe and answers its client. */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "bindings/bindings.h"
#include "client/words.h"
#include "sandbox/sandbox.h"

#define HELD "sbx.Held"

struct held {
    int fd;
    struct sbx_buffer words;
};

static struct held *push_held(lua_State *L)
{
    struct held *held = lua_newuserdatauv(L, sizeof *held, 0);
    *held = (struct held){ .fd = -1 };
    luaL_setmetatable(L, HELD);
    return held;
}

static int held_close(lua_State *L)
{
    struct held *held = luaL_checkudata(L, 1, HELD);
    sbx_close(&held->fd);
    sbx_buffer_free(&held->words);
    return 0;
}

static int held_fd(lua_State *L)
{
    lua_pushinteger(L, ((struct held *)luaL_checkudata(L, 1, HELD))->fd);
    return 1;
}

/* Keeps nothing of the client's but its standard error. It changes the whole process. */
static int adopt(lua_State *L)
{
    (void)prctl(PR_SET_NAME, "sbx");
    (void)syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
    int socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    sbx_autoclose int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (socket < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return sbx_push_result(L, -1, "take over", "the client's socket");
    /* A child that the client has forked would keep the socket open after its death. */
    int client = (int)syscall(SYS_pidfd_open, getppid(), 0);
    lua_pushinteger(L, socket);
    lua_pushinteger(L, client);
    return 2;
}

static int receive(lua_State *L)
{
    int socket = (int)luaL_checkinteger(L, 1);
    struct held *held = push_held(L);
    lua_toclose(L, -1);
    if (sbx_words_receive(socket, &held->words, NULL) < 0)
        return 0;
    lua_pushlstring(L, held->words.data, held->words.size);
    return 1;
}

static int reply(lua_State *L)
{
    size_t size;
    const char *words = luaL_checklstring(L, 2, &size);
    int result =
        sbx_words_send((int)luaL_checkinteger(L, 1), words, size, (int)luaL_optinteger(L, 3, -1));
    return sbx_push_result(L, result, "answer", "the client");
}

static int door(lua_State *L)
{
    lua_pushinteger(L, sbx_check_sandbox(L, 1)->carried);
    return 1;
}

static int publish(lua_State *L)
{
    size_t size;
    const char *name = sbx_check_text(L, 1);
    const char *text = luaL_checklstring(L, 2, &size);
    int *fd = &push_held(L)->fd;
    *fd = memfd_create(name, MFD_CLOEXEC);
    return *fd < 0 || sbx_write_all(*fd, text, size) < 0 ? sbx_push_result(L, -1, "make", name) : 1;
}

static int open_root(void *root, struct sbx_error *err)
{
    *(int *)root = sbx_open(AT_FDCWD, "/", O_PATH | O_DIRECTORY, 0);
    return *(int *)root < 0 ? sbx_fail(err, errno, "open the sandbox's root directory") : 0;
}

static int view(lua_State *L)
{
    struct sbx_sandbox *sandbox = sbx_check_sandbox(L, 1);
    struct sbx_error err;
    int result = sbx_sandbox_visit(sandbox, open_root, &push_held(L)->fd, &err);
    return result < 0 ? sbx_push_failure(L, &err) : 1;
}

/* Links lead where they do inside. The handle opens nothing, so the type can be checked first. */
static int find_regular(lua_State *L)
{
    int root = (int)luaL_checkinteger(L, 1);
    const char *path = sbx_check_text(L, 2);
    struct open_how how = { .flags = O_PATH | O_CLOEXEC,
                            .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
    struct stat st;
    int *fd = &push_held(L)->fd;
    *fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (*fd >= 0 && fstat(*fd, &st) == 0) {
        if (S_ISREG(st.st_mode))
            return 1;
        errno = S_ISDIR(st.st_mode) ? EISDIR : EINVAL;
    }
    lua_toclose(L, -1);
    return sbx_push_result(L, -1, "read", path);
}

int luaopen_sbx_core_launcher(lua_State *L)
{
    static const luaL_Reg methods[] = { { "fd", held_fd }, { "close", held_close }, { 0 } };
    static const luaL_Reg functions[] = { { "adopt", adopt },
                                          { "receive", receive },
                                          { "reply", reply },
                                          { "door", door },
                                          { "publish", publish },
                                          { "view", view },
                                          { "find_regular", find_regular },
                                          { 0 } };
    sbx_define_class(L, HELD, methods);
    luaL_newlib(L, functions);
    sbx_set_text(L, "dialect", SBX_DIALECT);
    return 1;
}
