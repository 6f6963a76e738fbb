/* sbx.namespace: a set of namespaces with an init that runs commands in them. */
#include <sched.h>
#include <string.h>

#include "bindings/plan.h"
#include "sandbox/privileges.h"
#include "sandbox/sandbox.h"

#define SANDBOX "sbx.Sandbox"

struct handle {
    struct sbx_sandbox sandbox;
    int commands;
};

struct sbx_sandbox *sbx_check_sandbox(lua_State *L, int index)
{
    struct sbx_sandbox *sandbox = luaL_checkudata(L, index, SANDBOX);
    luaL_argcheck(L, sandbox->socket >= 0, index, "the sandbox is closed");
    return sandbox;
}

static struct handle *check_open(lua_State *L)
{
    return (struct handle *)sbx_check_sandbox(L, 1);
}

static int start(lua_State *L)
{
    static const char *const names[] = { "user", "uts", "ipc", "network", "root", NULL };
    static const int flags[] = { CLONE_NEWUSER, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWNET,
                                 SBX_AS_ROOT };
    int namespaces = 0;
    sbx_check_keys(L, 1, "the namespaces", names);
    for (int i = 0; names[i]; i++)
        namespaces |= sbx_flag_field(L, 1, names[i]) ? flags[i] : 0;

    struct sbx_error err;
    struct handle *handle = lua_newuserdatauv(L, sizeof *handle, 0);
    *handle = (struct handle){ .sandbox.socket = -1 };
    luaL_setmetatable(L, SANDBOX);
    return sbx_sandbox_start(&handle->sandbox, namespaces, &err) < 0 ? sbx_push_failure(L, &err)
                                                                     : 1;
}

static void push_event(lua_State *L, const struct sbx_event *event)
{
    static const char *const kinds[] = { "skipped", "ready",     "failed", "unstarted",
                                         "stopped", "continued", "exited", "terminal" };
    static const char *const limits[] = { NULL, "time", "memory" };
    lua_createtable(L, 0, 6);
    sbx_set_text(L, "kind", kinds[event->kind]);
    sbx_set_integer(L, "id", event->id + 1);
    sbx_set_integer(L, "code", event->code);
    sbx_set_text(L, "limit", limits[event->limit]);
    if (event->signal)
        sbx_set_integer(L, "signal", event->signal);
    if (event->error.code) {
        sbx_set_text(L, "message", event->error.text);
        sbx_set_text(L, "error", strerrorname_np(event->error.code));
    }
}

static int sandbox_build(lua_State *L)
{
    struct sbx_sandbox *sandbox = &check_open(L)->sandbox;
    struct sbx_plan plan;
    struct sbx_event event;
    struct sbx_error err;
    int hold[SBX_MAX_FDS];
    lua_settop(L, 3);
    sbx_check_plan(L, 2, &plan);
    lua_Integer hold_count = sbx_list_field(L, 2, "hold");
    luaL_argcheck(L, hold_count <= SBX_MAX_FDS, 2, "too many descriptors to hold");
    for (int i = 0; i < hold_count; lua_pop(L, 1), i++) {
        lua_rawgeti(L, -1, i + 1);
        hold[i] = (int)luaL_checkinteger(L, -1);
    }
    if (sbx_sandbox_build(sandbox, &plan, hold, (int)hold_count, &err) < 0)
        return sbx_push_failure(L, &err);
    if (!lua_isnoneornil(L, 3)) {
        lua_pushvalue(L, 3);
        lua_call(L, 0, 0);
    }

    lua_newtable(L);
    for (lua_Integer skipped = 1;; skipped++) {
        if (sbx_sandbox_event(sandbox, &event, &err) < 0)
            return sbx_push_failure(L, &err);
        if (event.kind == SBX_EVENT_READY)
            return 1;
        if (event.kind != SBX_EVENT_SKIPPED)
            return sbx_push_failure(L, &event.error);
        push_event(L, &event);
        lua_rawseti(L, -2, skipped);
    }
}

static int sandbox_spawn(lua_State *L)
{
    struct handle *handle = check_open(L);
    struct sbx_command command = { .id = handle->commands };
    struct sbx_error err;
    int fds[SBX_MAX_FDS];
    sbx_check_command(L, 2, &command, fds);
    if (sbx_sandbox_spawn(&handle->sandbox, &command, fds, &err) < 0)
        return sbx_push_failure(L, &err);
    lua_pushinteger(L, ++handle->commands);
    return 1;
}

static int sandbox_signal(lua_State *L)
{
    static const char *const deliveries[] = { "command", "relay", "foreground", NULL };
    struct sbx_sandbox *sandbox = &check_open(L)->sandbox;
    struct sbx_signal signal = { luaL_checkinteger(L, 2) - 1, luaL_checkinteger(L, 3),
                                 luaL_checkoption(L, 4, "command", deliveries) };
    struct sbx_error err;
    if (sbx_sandbox_signal(sandbox, signal, &err) < 0)
        return sbx_push_failure(L, &err);
    lua_pushboolean(L, true);
    return 1;
}

static int sandbox_event(lua_State *L)
{
    struct sbx_event event;
    struct sbx_error err;
    if (sbx_sandbox_event(&check_open(L)->sandbox, &event, &err) < 0)
        return sbx_push_failure(L, &err);
    push_event(L, &event);
    return 1;
}

static int sandbox_fd(lua_State *L)
{
    lua_pushinteger(L, check_open(L)->sandbox.socket);
    return 1;
}

static int sandbox_pid(lua_State *L)
{
    lua_pushinteger(L, check_open(L)->sandbox.init);
    return 1;
}

static int sandbox_close(lua_State *L)
{
    sbx_sandbox_close(luaL_checkudata(L, 1, SANDBOX), true);
    return 0;
}

static int sandbox_abandon(lua_State *L)
{
    sbx_sandbox_close(luaL_checkudata(L, 1, SANDBOX), false);
    return 0;
}

static int landlock(lua_State *L)
{
    lua_pushinteger(L, sbx_landlock_abi());
    return 1;
}

static int may_administer(lua_State *L)
{
    lua_pushboolean(L, sbx_may_administer());
    return 1;
}

int luaopen_sbx_namespace(lua_State *L)
{
    static const luaL_Reg methods[] = {
        { "build", sandbox_build }, { "spawn", sandbox_spawn },     { "signal", sandbox_signal },
        { "event", sandbox_event }, { "fd", sandbox_fd },           { "pid", sandbox_pid },
        { "close", sandbox_close }, { "abandon", sandbox_abandon }, { 0 }
    };
    static const luaL_Reg functions[] = {
        { "start", start }, { "landlock", landlock }, { "may_administer", may_administer }, { 0 }
    };
    sbx_define_class(L, SANDBOX, methods);
    luaL_newlib(L, functions);
    return 1;
}
