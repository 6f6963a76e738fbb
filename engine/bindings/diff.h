/* What the two parts of sbx.core.diff share. */
#ifndef SBX_BINDINGS_DIFF_H
#define SBX_BINDINGS_DIFF_H

#include "bindings/bindings.h"
#include "changes/layer.h"

/* These raise unless the first argument is an open diff, and the second one of its nodes. */
struct sbx_tree *sbx_check_tree(lua_State *L);
uint32_t sbx_check_node(lua_State *L, const struct sbx_tree *tree);

/* Adds them to the table on the stack. */
void sbx_add_tree_methods(lua_State *L);

#endif
