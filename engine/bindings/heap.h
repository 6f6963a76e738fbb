/*
 * The sbx program's memory for Lua. A start makes thousands of small objects that live until the
 * end, so they come from one region, which is faulted in by the block and is left out of init.
 */
#ifndef SBX_HEAP_H
#define SBX_HEAP_H

#include <lua.h>

lua_State *sbx_new_state(void);

#endif
