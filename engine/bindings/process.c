/* sbx.core.process: facts about this process, and helper programs that run outside a sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "bindings/bindings.h"

#define STREAMS "sbx.Streams"

static int ids(lua_State *L)
{
    lua_pushinteger(L, geteuid());
    lua_pushinteger(L, getegid());
    lua_pushinteger(L, getpid());
    return 3;
}

static int cwd(lua_State *L)
{
    char path[PATH_MAX];
    if (!getcwd(path, sizeof path))
        return sbx_push_result(L, -1, "find", "the working directory");
    lua_pushstring(L, path);
    return 1;
}

static int environment(lua_State *L)
{
    lua_createtable(L, 64, 0);
    for (int i = 0; environ && environ[i]; i++) {
        lua_pushstring(L, environ[i]);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int now(lua_State *L)
{
    lua_pushinteger(L, sbx_now(CLOCK_REALTIME));
    return 1;
}

static int wait_for(lua_State *L)
{
    int milliseconds = (int)luaL_checkinteger(L, 1);
    int count = lua_gettop(L) - 1;
    luaL_checkstack(L, count + 1, "too many descriptors");
    struct pollfd *sources = lua_newuserdatauv(L, (size_t)count * sizeof *sources, 0);
    for (int i = 0; i < count; i++)
        sources[i] = (struct pollfd){ (int)luaL_checkinteger(L, i + 2), POLLIN, 0 };
    (void)poll(sources, (nfds_t)count, milliseconds);
    for (int i = 0; i < count; i++)
        lua_pushboolean(L, sources[i].revents);
    return count;
}

static int read_some(lua_State *L)
{
    char block[64 * 1024];
    ssize_t count = TEMP_FAILURE_RETRY(read((int)luaL_checkinteger(L, 1), block, sizeof block));
    lua_pushlstring(L, block, count > 0 ? (size_t)count : 0);
    return count > 0 || (count < 0 && errno == EAGAIN);
}

static int streams_close(lua_State *L)
{
    int *streams = luaL_checkudata(L, 1, STREAMS);
    for (int i = 0; i <= STDERR_FILENO; i++)
        sbx_close(&streams[i]);
    return 0;
}

/* Returns the wait status, or -1. STREAMS has the three standard streams; -1 passes ours on. */
static int spawn_and_wait(const char **argv, char *const *env, const char *directory,
                          const int *streams)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t pid;
    (void)sigemptyset(&none);
    (void)posix_spawnattr_init(&attributes);
    (void)posix_spawnattr_setsigmask(&attributes, &none);
    (void)posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    (void)posix_spawn_file_actions_init(&actions);
    int code = directory ? posix_spawn_file_actions_addchdir_np(&actions, directory) : 0;
    for (int i = 0; i <= STDERR_FILENO && !code; i++)
        code = streams[i] < 0 ? 0 : posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    if (!code)
        code = posix_spawnp(&pid, argv[0], &actions, &attributes, (char *const *)argv, env);
    (void)posix_spawn_file_actions_destroy(&actions);
    (void)posix_spawnattr_destroy(&attributes);
    errno = code;
    return code ? -1 : sbx_reap(pid);
}

static void set_output(lua_State *L, const char *key, int fd)
{
    luaL_Buffer text;
    off_t size = lseek(fd, 0, SEEK_END);
    char *room = luaL_buffinitsize(L, &text, size > 0 ? (size_t)size : 0);
    ssize_t count = size > 0 && lseek(fd, 0, SEEK_SET) == 0 ? sbx_read_all(fd, room, size) : 0;
    luaL_pushresultsize(&text, count > 0 ? (size_t)count : 0);
    lua_setfield(L, -2, key);
}

/* Input and output go through files in memory, which never fill up as pipes do. */
static int run(lua_State *L)
{
    static const char *const keys[] = { "argv", "env", "cwd", "input", "terminal", NULL };
    sbx_check_keys(L, 1, "a helper", keys);
    struct sbx_strings argv = sbx_strings_field(L, 1, "argv");
    struct sbx_strings env = sbx_strings_field(L, 1, "env");
    const char *directory = sbx_text_field(L, 1, "cwd");
    bool terminal = sbx_flag_field(L, 1, "terminal");
    size_t size = 0;
    lua_getfield(L, 1, "input");
    const char *input = luaL_optlstring(L, -1, "", &size);
    luaL_argcheck(L, argv.count > 0, 1, "argv must name a program");

    int *streams = lua_newuserdatauv(L, 3 * sizeof *streams, 0);
    streams[0] = streams[1] = streams[2] = -1;
    luaL_setmetatable(L, STREAMS);
    lua_toclose(L, -1);
    for (int i = 0; i <= STDERR_FILENO; i++) {
        streams[i] = terminal && i > 0 ? open("/dev/tty", O_RDWR | O_CLOEXEC)
                                       : memfd_create("stream", MFD_CLOEXEC);
        if (streams[i] < 0)
            return sbx_push_result(L, -1, "run", argv.items[0]);
    }
    int status = -1;
    if (sbx_write_all(streams[0], input, size) == 0 && lseek(streams[0], 0, SEEK_SET) == 0)
        status = spawn_and_wait(argv.items, env.count ? (char *const *)env.items : environ,
                                directory, streams);
    if (status < 0)
        return sbx_push_result(L, -1, "run", argv.items[0]);
    lua_createtable(L, 0, 3);
    sbx_set_integer(L, "code", WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    set_output(L, "stdout", streams[1]);
    set_output(L, "stderr", streams[2]);
    return 1;
}

int luaopen_sbx_core_process(lua_State *L)
{
    static const luaL_Reg methods[] = { { "close", streams_close }, { 0 } };
    static const luaL_Reg functions[] = {
        { "ids", ids },       { "cwd", cwd }, { "environ", environment }, { "now", now },
        { "wait", wait_for }, { "run", run }, { "read", read_some },      { 0 }
    };
    sbx_define_class(L, STREAMS, methods);
    luaL_newlib(L, functions);
    return 1;
}
