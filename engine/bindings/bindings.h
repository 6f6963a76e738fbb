/*
 * What the Lua bindings share. A caller's mistake raises; the world's failure returns
 * nil, message, "ECODE". Raising skips C's cleanup, so a binding checks its arguments first and
 * lets a userdata own what it acquires. The annotations are in lua/types/.
 */
#ifndef SBX_BINDINGS_H
#define SBX_BINDINGS_H

#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <sys/types.h>

#include "sandbox/plan.h"

/* Makes the C modules and the embedded Lua modules available to `require`. */
void sbx_preload(lua_State *L);

int luaopen_sbx_namespace(lua_State *L);
int luaopen_sbx_core_client(lua_State *L);
int luaopen_sbx_core_console(lua_State *L);
int luaopen_sbx_core_diff(lua_State *L);
int luaopen_sbx_core_fs(lua_State *L);
int luaopen_sbx_core_janitor(lua_State *L);
int luaopen_sbx_core_launcher(lua_State *L);
int luaopen_sbx_core_mount(lua_State *L);
int luaopen_sbx_core_net(lua_State *L);
int luaopen_sbx_core_overlay(lua_State *L);
int luaopen_sbx_core_path(lua_State *L);
int luaopen_sbx_core_process(lua_State *L);
int luaopen_sbx_core_service(lua_State *L);
int luaopen_sbx_core_watch(lua_State *L);

/* Raises unless the argument is an open sandbox. */
struct sbx_sandbox *sbx_check_sandbox(lua_State *L, int index);

int sbx_push_failure(lua_State *L, const struct sbx_error *err);

/* Pushes true, or the failure if RESULT is negative. */
int sbx_push_outcome(lua_State *L, int result, const struct sbx_error *err);

/* Pushes true; or, if RESULT is negative, the failure "cannot ACTION PATH" from errno. */
int sbx_push_result(lua_State *L, long result, const char *action, const char *path);

/* The name of the file type in MODE. */
const char *sbx_type_name(mode_t mode);

/* Raises if the argument is not a string, or has a NUL in it. */
const char *sbx_check_text(lua_State *L, int index);

/* Raises unless the value is a table with no key but those in KNOWN, which ends with NULL. */
void sbx_check_keys(lua_State *L, int index, const char *what, const char *const *known);

/* The value at INDEX. A mistake calls it WHAT. */
const char *sbx_text_at(lua_State *L, int index, const char *what);
lua_Integer sbx_integer_at(lua_State *L, int index, const char *what);
bool sbx_flag_at(lua_State *L, int index, const char *what);
int sbx_choice_at(lua_State *L, int index, const char *what, const char *const *choices);

/* Fields of the table at INDEX. A string lasts as long as the table does. */
const char *sbx_text_field(lua_State *L, int index, const char *key);
lua_Integer sbx_integer_field(lua_State *L, int index, const char *key, lua_Integer absent);
bool sbx_flag_field(lua_State *L, int index, const char *key);
int sbx_choice_field(lua_State *L, int index, const char *key, const char *const *choices);

/* Pushes the list in a field, or an empty one, and returns its length. */
lua_Integer sbx_list_field(lua_State *L, int index, const char *key);

/* Leaves on the stack the userdata that holds the result. */
struct sbx_strings sbx_strings_field(lua_State *L, int index, const char *key);

/* Set a field of the table on top of the stack. */
void sbx_set_integer(lua_State *L, const char *key, lua_Integer value);
void sbx_set_text(lua_State *L, const char *key, const char *value);
void sbx_set_flag(lua_State *L, const char *key, bool value);

/* Registers a type of userdata. Its `close` method also serves as __close and __gc. */
void sbx_define_class(lua_State *L, const char *name, const luaL_Reg *methods);

#endif
