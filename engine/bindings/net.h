/* What the parts of sbx.core.net share. Each adds its functions to the table on the stack. */
#ifndef SBX_BINDINGS_NET_H
#define SBX_BINDINGS_NET_H

#include "bindings/bindings.h"

void sbx_add_relay(lua_State *L);
void sbx_add_stub(lua_State *L);
void sbx_add_worker(lua_State *L);

/* Raises unless the argument is an open socket. */
int *sbx_check_socket(lua_State *L, int index);

#endif
