/*
 * sbx.core.service: a Lua function that runs beside a sandbox, in a fork of the launcher. So it
 * goes on while the launcher is stopped, and can still clean up after the launcher is killed.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"
#include "bindings/bindings.h"
#include "sandbox/sandbox.h"

#define SERVICE "sbx.Service"

struct service {
    pid_t pid;
    int leash;
};

static _Noreturn void serve(lua_State *L, int leash)
{
    struct sbx_sandbox *sandbox = sbx_check_sandbox(L, 2);
    sigset_t all;
    size_t size;
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    (void)prctl(PR_SET_NAME, "service");
    lua_gc(L, LUA_GCRESTART);
    lua_gc(L, LUA_GCSTEP, -1024); /* not yet: a collection would copy every page of the launcher */
    lua_pushvalue(L, 1);
    lua_pushinteger(L, leash);
    /* A sandbox must not go on without what guards it. */
    if (lua_pcall(L, 1, 1, 0) != LUA_OK)
        (void)shutdown(sandbox->socket, SHUT_WR);
    const char *report = luaL_tolstring(L, -1, &size);
    (void)sbx_write_all(leash, report, size);
    /* Pipes and locks go before the launcher hears of our end, and the slow descriptor after. */
    (void)dup2((int)luaL_optinteger(L, 3, leash), STDIN_FILENO);
    (void)dup2(leash, STDOUT_FILENO);
    (void)syscall(SYS_close_range, STDERR_FILENO, ~0U, 0);
    (void)shutdown(STDOUT_FILENO, SHUT_WR);
    _exit(0);
}

static int start(lua_State *L)
{
    int ends[2];
    luaL_checktype(L, 1, LUA_TFUNCTION);
    (void)sbx_check_sandbox(L, 2);
    lua_settop(L, 3);
    struct service *service = lua_newuserdatauv(L, sizeof *service, 0);
    service->leash = -1;
    luaL_setmetatable(L, SERVICE);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return sbx_push_result(L, -1, "make", "a socket pair");
    sbx_autoclose int ours = ends[0];
    sbx_autoclose int theirs = ends[1];
    service->pid = fork();
    if (service->pid < 0)
        return sbx_push_result(L, -1, "start", "a service");
    if (service->pid == 0) {
        sbx_close(&ours);
        serve(L, theirs);
    }
    (void)setpgid(service->pid, service->pid); /* a signal to the whole job must miss it */
    service->leash = sbx_take_fd(&ours);
    return 1;
}

static int service_release(lua_State *L)
{
    (void)shutdown(((struct service *)luaL_checkudata(L, 1, SERVICE))->leash, SHUT_WR);
    return 0;
}

/* Returns what the function returned, or its error. With `true`, the process is left unreaped. */
static int service_close(lua_State *L)
{
    struct service *service = luaL_checkudata(L, 1, SERVICE);
    luaL_Buffer report;
    lua_settop(L, 2);
    luaL_buffinit(L, &report);
    if (service->leash >= 0) {
        (void)shutdown(service->leash, SHUT_WR);
        for (ssize_t count;
             (count = sbx_read_all(service->leash, luaL_prepbuffsize(&report, 1024), 1024)) > 0;)
            luaL_addsize(&report, (size_t)count);
        sbx_close(&service->leash);
        if (!lua_isboolean(L, 2) || !lua_toboolean(L, 2))
            (void)sbx_reap(service->pid);
    }
    luaL_pushresult(&report);
    return 1;
}

int luaopen_sbx_core_service(lua_State *L)
{
    static const luaL_Reg methods[] = { { "release", service_release },
                                        { "close", service_close },
                                        { 0 } };
    static const luaL_Reg functions[] = { { "start", start }, { 0 } };
    sbx_define_class(L, SERVICE, methods);
    luaL_newlib(L, functions);
    return 1;
}
