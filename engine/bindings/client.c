/* sbx.core.client: libsbx's boxes and jobs. sbx.live checks the arguments and adds the rest. */
#include <stdlib.h>

#include "bindings/bindings.h"
#include "client/job.h"

#define CLIENT "sbx.Client"
#define JOB "sbx.ClientJob"

/* It owns whatever a call returns, until that has been pushed. */
struct client {
    struct sbx_box *box;
    struct sbx_buffer reply;
    struct sbx_result result;
};

static struct client *push_client(lua_State *L)
{
    struct client *client = lua_newuserdatauv(L, sizeof *client, 0);
    *client = (struct client){ 0 };
    luaL_setmetatable(L, CLIENT);
    return client;
}

static struct client *check_client(lua_State *L)
{
    struct client *client = luaL_checkudata(L, 1, CLIENT);
    luaL_argcheck(L, client->box, 1, "the sandbox is closed");
    return client;
}

static void forget_results(struct client *client)
{
    sbx_buffer_free(&client->reply);
    free(client->result.output.data);
    free(client->result.errors.data);
    client->result = (struct sbx_result){ 0 };
}

static int client_close(lua_State *L)
{
    struct client *client = luaL_checkudata(L, 1, CLIENT);
    forget_results(client);
    if (client->box)
        sbx_box_abandon(client->box);
    client->box = NULL;
    return 0;
}

/* At Ctrl-C the stand-alone interpreter sets such a hook, and waits for Lua code to run. */
static bool is_interrupted(void *L)
{
    return lua_gethookcount(L) == 1 && (lua_gethookmask(L) & LUA_MASKCOUNT);
}

static int open_box(lua_State *L)
{
    const char *recipe = sbx_text_field(L, 1, "recipe");
    const char *directory = sbx_text_field(L, 1, "cwd");
    struct sbx_strings options = sbx_strings_field(L, 1, "options");
    struct sbx_error err;
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    lua_State *main_thread = lua_tothread(L, -1);
    struct client *client = push_client(L);
    if (sbx_box_open(&client->box, recipe, directory, options.items, &err) < 0)
        return sbx_push_failure(L, &err);
    client->box->gives_up = is_interrupted;
    client->box->context = main_thread;
    return 1;
}

static int borrow(lua_State *L)
{
    size_t size;
    const char *door = sbx_check_text(L, 1);
    const char *description = luaL_checklstring(L, 2, &size);
    struct sbx_error err;
    int result = sbx_box_borrow(&push_client(L)->box, door, description, size, &err);
    return result < 0 ? sbx_push_failure(L, &err) : 1;
}

static int client_facts(lua_State *L)
{
    const struct sbx_box *box = check_client(L)->box;
    lua_createtable(L, 0, 4);
    sbx_set_text(L, "name", box->name);
    sbx_set_text(L, "cwd", box->directory);
    sbx_set_text(L, "project", box->project);
    lua_newtable(L);
    for (int i = 0; box->command[i]; i++) {
        lua_pushstring(L, box->command[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "command");
    return 1;
}

static int client_last_code(lua_State *L)
{
    lua_pushinteger(L, sbx_box_status(check_client(L)->box, lua_toboolean(L, 2)));
    return 1;
}

static int client_ask(lua_State *L)
{
    size_t size;
    struct sbx_box *box = check_client(L)->box;
    const char *request = luaL_checklstring(L, 2, &size);
    struct sbx_error err;
    lua_pushinteger(L, box->launcher.socket);
    return sbx_box_ask(box, request, size, &err) < 0 ? sbx_push_failure(L, &err) : 1;
}

static int client_answer(lua_State *L)
{
    struct client *client = check_client(L);
    struct sbx_reader reader;
    struct sbx_error err;
    if (sbx_box_answer(client->box, &client->reply, &reader, &err) < 0)
        return sbx_push_failure(L, &err);
    lua_pushlstring(L, reader.at, (size_t)(reader.end - reader.at));
    forget_results(client);
    return 1;
}

static struct sbx_job_options check_options(lua_State *L)
{
    struct sbx_job_options options = {
        .directory = sbx_text_field(L, 2, "cwd"),
        .environment = sbx_strings_field(L, 2, "env").items,
        .inherit = (unsigned)sbx_integer_field(L, 2, "inherit", 0),
        .rows = (unsigned short)sbx_integer_field(L, 2, "rows", 0),
        .columns = (unsigned short)sbx_integer_field(L, 2, "columns", 0),
    };
    lua_getfield(L, 2, "timeout");
    options.timeout = lua_tonumber(L, -1);
    lua_getfield(L, 2, "input");
    options.input = lua_tolstring(L, -1, &options.input_size);
    return options;
}

static void push_status(lua_State *L, struct sbx_status status)
{
    lua_createtable(L, 0, 4);
    sbx_set_integer(L, "code", status.code);
    if (status.signal)
        sbx_set_integer(L, "signal", status.signal);
    if (status.timed_out)
        sbx_set_flag(L, "timed_out", true);
}

static int client_run(lua_State *L)
{
    struct client *client = check_client(L);
    struct sbx_strings argv = sbx_strings_field(L, 2, "argv");
    struct sbx_job_options options = check_options(L);
    struct sbx_error err;
    forget_results(client);
    if (sbx_box_run(client->box, argv.items, &options, &client->result, &err) < 0)
        return sbx_push_failure(L, &err);
    push_status(L, client->result.status);
    lua_pushlstring(L, client->result.output.data, client->result.output.size);
    lua_setfield(L, -2, "stdout");
    lua_pushlstring(L, client->result.errors.data, client->result.errors.size);
    lua_setfield(L, -2, "stderr");
    forget_results(client);
    return 1;
}

static int client_spawn(lua_State *L)
{
    struct sbx_box *box = check_client(L)->box;
    struct sbx_strings argv = sbx_strings_field(L, 2, "argv");
    struct sbx_job_options options = check_options(L);
    struct sbx_error err;
    struct sbx_job **job = lua_newuserdatauv(L, sizeof(struct sbx_job *), 0);
    *job = NULL;
    luaL_setmetatable(L, JOB);
    return sbx_box_spawn(box, argv.items, &options, job, &err) < 0 ? sbx_push_failure(L, &err) : 1;
}

static struct sbx_job *check_job(lua_State *L)
{
    struct sbx_job **job = luaL_checkudata(L, 1, JOB);
    luaL_argcheck(L, *job, 1, "the job is closed");
    return *job;
}

static int job_next(lua_State *L)
{
    struct sbx_job_event event;
    struct sbx_error err;
    int result = sbx_job_next(check_job(L), (int)luaL_checkinteger(L, 2), &event, &err);
    if (result < 0)
        return sbx_push_failure(L, &err);
    if (result == 0) {
        lua_pushboolean(L, false);
    } else if (!event.stream) {
        push_status(L, event.status);
        sbx_set_text(L, "kind", "exit");
    } else {
        lua_createtable(L, 0, 2);
        sbx_set_text(L, "kind", event.stream == SBX_STDOUT ? "stdout" : "stderr");
        lua_pushlstring(L, event.data, event.size);
        lua_setfield(L, -2, "data");
    }
    return 1;
}

static int job_write(lua_State *L)
{
    size_t size = 0;
    const char *data = luaL_optlstring(L, 2, NULL, &size);
    struct sbx_error err;
    return sbx_push_outcome(L, sbx_job_write(check_job(L), data, size, &err), &err);
}

static int job_signal(lua_State *L)
{
    struct sbx_error err;
    return sbx_push_outcome(L, sbx_job_signal(check_job(L), (int)luaL_checkinteger(L, 2), &err),
                            &err);
}

static int job_resize(lua_State *L)
{
    struct sbx_error err;
    unsigned short rows = (unsigned short)luaL_checkinteger(L, 2);
    unsigned short columns = (unsigned short)luaL_checkinteger(L, 3);
    return sbx_push_outcome(L, sbx_job_resize(check_job(L), rows, columns, &err), &err);
}

static int job_fd(lua_State *L)
{
    lua_pushinteger(L, sbx_job_fd(check_job(L)));
    return 1;
}

static int job_close(lua_State *L)
{
    struct sbx_job **job = luaL_checkudata(L, 1, JOB);
    sbx_job_close(*job);
    *job = NULL;
    return 0;
}

int luaopen_sbx_core_client(lua_State *L)
{
    static const luaL_Reg client[] = { { "facts", client_facts }, { "last_code", client_last_code },
                                       { "ask", client_ask },     { "answer", client_answer },
                                       { "run", client_run },     { "spawn", client_spawn },
                                       { "close", client_close }, { 0 } };
    static const luaL_Reg job[] = { { "next", job_next },
                                    { "write", job_write },
                                    { "signal", job_signal },
                                    { "resize", job_resize },
                                    { "fd", job_fd },
                                    { "close", job_close },
                                    { 0 } };
    static const luaL_Reg functions[] = { { "open", open_box }, { "borrow", borrow }, { 0 } };
    sbx_define_class(L, CLIENT, client);
    sbx_define_class(L, JOB, job);
    luaL_newlib(L, functions);
    return 1;
}
