/* Reads plans and commands from Lua tables. Both leave userdata on the stack that they point to. */
#ifndef SBX_BINDINGS_PLAN_H
#define SBX_BINDINGS_PLAN_H

#include "bindings/bindings.h"

void sbx_check_plan(lua_State *L, int index, struct sbx_plan *plan);

/* FDS gets our own descriptor for each of the command's, and has room for SBX_MAX_FDS. */
void sbx_check_command(lua_State *L, int index, struct sbx_command *command, int *fds);

#endif
