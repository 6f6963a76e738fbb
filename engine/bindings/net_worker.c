/* sbx.core.net: programs that a service runs without waiting for them. */
#include <unistd.h>

#include "base/fd.h"
#include "bindings/net.h"
#include "net/worker.h"

#define WORKER "sbx.Worker"

static struct sbx_worker *check_worker(lua_State *L)
{
    struct sbx_worker *worker = luaL_checkudata(L, 1, WORKER);
    luaL_argcheck(L, worker->pid > 0, 1, "the worker is closed");
    return worker;
}

static int start_worker(lua_State *L)
{
    static const char *const keys[] = { "argv", "env", "cwd", NULL };
    sbx_check_keys(L, 1, "a worker", keys);
    struct sbx_strings argv = sbx_strings_field(L, 1, "argv");
    struct sbx_strings env = sbx_strings_field(L, 1, "env");
    const char *directory = sbx_text_field(L, 1, "cwd");
    struct sbx_error err;
    luaL_argcheck(L, argv.count > 0, 1, "argv must name a program");
    struct sbx_worker *worker = lua_newuserdatauv(L, sizeof *worker, 0);
    *worker = (struct sbx_worker){ 0, -1, { -1, -1 } };
    luaL_setmetatable(L, WORKER);
    if (sbx_worker_start(worker, argv.items, env.items, directory ? directory : "/", &err) == 0)
        return 1;
    (void)sbx_worker_stop(worker);
    return sbx_push_failure(L, &err);
}

static int worker_fd(lua_State *L)
{
    lua_pushinteger(L, check_worker(L)->exited);
    return 1;
}

static int worker_output(lua_State *L)
{
    struct sbx_worker *worker = check_worker(L);
    for (size_t i = 0; i < SBX_COUNT(worker->outputs); i++) {
        luaL_Buffer text;
        off_t offset = lseek(worker->outputs[i], 0, SEEK_CUR);
        size_t size = offset > 0 ? (size_t)offset : 0;
        ssize_t count = pread(worker->outputs[i], luaL_buffinitsize(L, &text, size), size, 0);
        luaL_pushresultsize(&text, count > 0 ? (size_t)count : 0);
    }
    return SBX_COUNT(worker->outputs);
}

static int worker_close(lua_State *L)
{
    lua_pushboolean(L, sbx_worker_stop(luaL_checkudata(L, 1, WORKER)) == 0);
    return 1;
}

void sbx_add_worker(lua_State *L)
{
    static const luaL_Reg methods[] = {
        { "fd", worker_fd }, { "output", worker_output }, { "close", worker_close }, { 0 }
    };
    sbx_define_class(L, WORKER, methods);
    lua_pushcfunction(L, start_worker);
    lua_setfield(L, -2, "worker");
}
