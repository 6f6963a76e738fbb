#include "bindings/plan.h"

#include <limits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

struct named_flag {
    const char *key;
    int64_t flag;
};

static int64_t flag_fields(lua_State *L, int index, const struct named_flag *flags)
{
    int64_t set = 0;
    for (; flags->key; flags++)
        set |= sbx_flag_field(L, index, flags->key) ? flags->flag : 0;
    return set;
}

static struct sbx_step check_step(lua_State *L)
{
    static const char *const keys[] = { "op",         "target",   "source",    "mode",
                                        "text",       "mtime",    "patch",     "upper",
                                        "work",       "uid",      "gid",       "devices",
                                        "optional",   "fallback", "read_only", "no_exec",
                                        "volatile",   "writable", "lasting",   "fuse_lower",
                                        "fuse_whole", "squash",   "held",      NULL };
    static const char *const ops[] = { "directory", "file", "symlink", "whiteout", "bind",
                                       "tmpfs",     "proc", "devpts",  "overlay",  NULL };
    static const struct named_flag flags[] = {
        { "read_only", SBX_READ_ONLY },   { "devices", SBX_DEVICES },
        { "no_exec", SBX_NO_EXEC },       { "optional", SBX_OPTIONAL },
        { "fallback", SBX_FALLBACK },     { "volatile", SBX_VOLATILE },
        { "writable", SBX_WRITABLE },     { "lasting", SBX_LASTING },
        { "fuse_lower", SBX_FUSE_LOWER }, { "fuse_whole", SBX_FUSE_WHOLE },
        { "squash", SBX_SQUASH },         { 0 }
    };
    sbx_check_keys(L, -1, "a step", keys);
    struct sbx_step step = {
        .op = sbx_choice_field(L, -1, "op", ops),
        .flags = flag_fields(L, -1, flags),
        .target = sbx_text_field(L, -1, "target"),
        .source = sbx_text_field(L, -1, "source"),
        .text = sbx_text_field(L, -1, "text"),
        .patch = sbx_text_field(L, -1, "patch"),
        .upper = sbx_text_field(L, -1, "upper"),
        .work = sbx_text_field(L, -1, "work"),
        .mode = sbx_integer_field(L, -1, "mode", -1),
        .uid = sbx_integer_field(L, -1, "uid", -1),
        .gid = sbx_integer_field(L, -1, "gid", -1),
        .mtime = sbx_integer_field(L, -1, "mtime", -1),
        .held = sbx_integer_field(L, -1, "held", 0) - 1,
    };
    if (!step.target)
        luaL_error(L, "a %s step needs a target", ops[step.op]);
    else if (!step.source &&
             (step.op == SBX_BIND
                  ? step.held < 0
                  : step.op == SBX_OVERLAY && (step.flags & (SBX_FALLBACK | SBX_FUSE_LOWER))))
        luaL_error(L, "the %s step for %s needs a source", ops[step.op], step.target);
    else if (step.op == SBX_OVERLAY && step.target[0] != '/')
        luaL_error(L, "an overlay needs an absolute target, not %s", step.target);
    return step;
}

static int64_t check_timeout(lua_State *L, int index)
{
    if (lua_getfield(L, index, "timeout") == LUA_TNIL)
        return -1;
    lua_Number seconds = lua_tonumber(L, -1);
    if (!(seconds > 0 && seconds < 1e9))
        luaL_error(L, "timeout must be a number of seconds above 0");
    return (int64_t)(seconds * (lua_Number)SBX_SECOND);
}

void sbx_check_plan(lua_State *L, int index, struct sbx_plan *plan)
{
    static const char *const keys[] = {
        "steps",       "capabilities",   "sockets",       "cgroups",
        "oom_cgroup",  "max_processes",  "timeout",       "hold",
        "deny_mounts", "scope_abstract", "scope_signals", "scope_sockets",
        "privileged",  "carry_renames",  "deny_cgroups",  "fuse",
        NULL
    };
    static const struct named_flag guards[] = {
        { "deny_mounts", SBX_DENY_MOUNTS },      { "scope_abstract", SBX_SCOPE_ABSTRACT },
        { "scope_signals", SBX_SCOPE_SIGNALS },  { "scope_sockets", SBX_SCOPE_SOCKETS },
        { "privileged", SBX_PRIVILEGED_LAYERS }, { "carry_renames", SBX_CARRY_RENAMES },
        { "deny_cgroups", SBX_DENY_CGROUPS },    { 0 }
    };
    sbx_check_keys(L, index, "a plan", keys);
    plan->step_count = sbx_list_field(L, index, "steps");
    plan->steps = lua_newuserdatauv(L, (size_t)plan->step_count * sizeof *plan->steps, 0);
    for (int64_t i = 0; i < plan->step_count; i++) {
        lua_rawgeti(L, -2, i + 1);
        plan->steps[i] = check_step(L);
        lua_pop(L, 1);
    }
    plan->guards = flag_fields(L, index, guards);
    plan->capabilities = sbx_strings_field(L, index, "capabilities");
    plan->sockets = sbx_strings_field(L, index, "sockets");
    plan->cgroups = sbx_strings_field(L, index, "cgroups");
    plan->fuse = sbx_strings_field(L, index, "fuse");
    plan->oom_cgroup = sbx_text_field(L, index, "oom_cgroup");
    plan->max_processes = sbx_integer_field(L, index, "max_processes", -1);
    plan->timeout = check_timeout(L, index);
}

/* Leaves the path on the stack. */
static const char *push_path_of(lua_State *L, int fd)
{
    char path[PATH_MAX];
    ssize_t size = readlink(sbx_fd_path(fd, NULL).text, path, sizeof path);
    luaL_checkstack(L, 4, "descriptors");
    lua_pushlstring(L, path, size > 0 ? (size_t)size : 0);
    return size > 0 && path[0] == '/' ? lua_tostring(L, -1) : NULL;
}

static void check_descriptors(lua_State *L, int index, struct sbx_command *command, int *fds)
{
    struct sbx_descriptor *list = lua_newuserdatauv(L, SBX_MAX_FDS * sizeof *list, 0);
    int count = 0;
    if (lua_getfield(L, index, "fds") == LUA_TNIL) {
        for (; count <= STDERR_FILENO; count++)
            list[count].number = fds[count] = count;
    } else {
        luaL_argcheck(L, lua_istable(L, -1), index, "fds must be a table");
        for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1), count++) {
            if (count == SBX_MAX_FDS)
                luaL_error(L, "a command can be given at most %d open descriptors", SBX_MAX_FDS);
            if (!lua_isinteger(L, -2) || !lua_isinteger(L, -1))
                luaL_error(L, "fds must map numbers to numbers");
            list[count].number = lua_tointeger(L, -2);
            fds[count] = (int)lua_tointeger(L, -1);
        }
    }
    for (int i = 0; i < count; i++)
        list[i].path = push_path_of(L, fds[i]);
    command->descriptors = list;
    command->descriptor_count = count;
}

void sbx_check_command(lua_State *L, int index, struct sbx_command *command, int *fds)
{
    static const char *const keys[] = { "argv", "env",     "cwd",     "fds", "group",
                                        "last", "blocked", "ignored", NULL };
    static const char *const groups[] = { "session",    "terminal",   "shared",
                                          "background", "foreground", NULL };
    sbx_check_keys(L, index, "a command", keys);
    command->argv = sbx_strings_field(L, index, "argv");
    luaL_argcheck(L, command->argv.count > 0, index, "argv must name a program");
    command->environment = sbx_strings_field(L, index, "env");
    command->directory = sbx_text_field(L, index, "cwd");
    if (!command->directory)
        command->directory = "/";
    command->group = sbx_choice_field(L, index, "group", groups);
    luaL_argcheck(L, command->group != SBX_GROUP_TERMINAL, index,
                  "only box:spawn makes a terminal");
    command->last = sbx_flag_field(L, index, "last");
    command->blocked = sbx_integer_field(L, index, "blocked", 0);
    command->ignored = sbx_integer_field(L, index, "ignored", 0);
    check_descriptors(L, index, command, fds);
}
