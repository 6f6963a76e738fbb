#include "bindings/plan.h"

#include <limits.h>
#include <stddef.h>
#include <string.h>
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

static const char *const OPS[] = { "directory", "file", "symlink", "whiteout", "bind",
                                   "tmpfs",     "proc", "devpts",  "overlay",  NULL };

struct step_key {
    const char *key;
    enum {
        OP,
        TEXT,
        NUMBER,
        FLAG
    } kind;
    size_t place; /* its offset in a step, or its flag */
};

#define MEMBER(name, kind)                                                                         \
    {                                                                                              \
#name, kind, offsetof(struct sbx_step, name)                                               \
    }

static const struct step_key STEP_KEYS[] = {
    MEMBER(op, OP),
    MEMBER(target, TEXT),
    MEMBER(source, TEXT),
    MEMBER(text, TEXT),
    MEMBER(patch, TEXT),
    MEMBER(upper, TEXT),
    MEMBER(work, TEXT),
    MEMBER(mode, NUMBER),
    MEMBER(uid, NUMBER),
    MEMBER(gid, NUMBER),
    MEMBER(mtime, NUMBER),
    MEMBER(held, NUMBER),
    { "read_only", FLAG, SBX_READ_ONLY },
    { "devices", FLAG, SBX_DEVICES },
    { "no_exec", FLAG, SBX_NO_EXEC },
    { "optional", FLAG, SBX_OPTIONAL },
    { "fallback", FLAG, SBX_FALLBACK },
    { "volatile", FLAG, SBX_VOLATILE },
    { "writable", FLAG, SBX_WRITABLE },
    { "lasting", FLAG, SBX_LASTING },
    { "fuse_lower", FLAG, SBX_FUSE_LOWER },
    { "fuse_whole", FLAG, SBX_FUSE_WHOLE },
    { "squash", FLAG, SBX_SQUASH },
};

/* The key and its value are on top of the stack. */
static void read_step_key(lua_State *L, struct sbx_step *step)
{
    const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
    const struct step_key *it = STEP_KEYS;
    while (it < STEP_KEYS + SBX_COUNT(STEP_KEYS) &&
           (it->key[0] != key[0] || strcmp(it->key, key) != 0))
        it++;
    if (it == STEP_KEYS + SBX_COUNT(STEP_KEYS))
        luaL_error(L, "unknown key '%s' in a step", luaL_tolstring(L, -2, NULL));
    else if (it->kind == OP)
        step->op = sbx_choice_at(L, -1, key, OPS);
    else if (it->kind == TEXT)
        *(const char **)((char *)step + it->place) = sbx_text_at(L, -1, key);
    else if (it->kind == NUMBER)
        *(int64_t *)((char *)step + it->place) = sbx_integer_at(L, -1, key);
    else if (sbx_flag_at(L, -1, key))
        step->flags |= (int64_t)it->place;
}

/* A step has few of the keys that it may, so this goes through those that it has. */
static struct sbx_step check_step(lua_State *L)
{
    struct sbx_step step = { .mode = -1, .uid = -1, .gid = -1, .mtime = -1 };
    if (!lua_istable(L, -1))
        luaL_error(L, "a step must be a table, not a %s", luaL_typename(L, -1));
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        read_step_key(L, &step);
    step.held--;
    if (!step.target)
        luaL_error(L, "a %s step needs a target", OPS[step.op]);
    else if (!step.source &&
             (step.op == SBX_BIND
                  ? step.held < 0
                  : step.op == SBX_OVERLAY && (step.flags & (SBX_FALLBACK | SBX_FUSE_LOWER))))
        luaL_error(L, "the %s step for %s needs a source", OPS[step.op], step.target);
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
