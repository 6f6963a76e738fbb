/* The shipped Lua as bytecode. tools/embed.lua writes the table, which ends with a NULL name. */
#ifndef SBX_EMBEDDED_H
#define SBX_EMBEDDED_H

#include <stddef.h>

struct sbx_module {
    const char *name;
    const unsigned char *code;
    size_t size;
};

extern const struct sbx_module sbx_modules[];

#endif
