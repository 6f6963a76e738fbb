/*
 * PID 1 of a sandbox. It builds the view, starts commands on request, relays their signals and
 * stops, reaps orphans and keeps the time limit. It runs in a copy of the launcher, so it calls
 * neither Lua nor malloc.
 */
#ifndef SBX_INIT_H
#define SBX_INIT_H

#include "sandbox/namespaces.h"

/* Every signal must be blocked. */
_Noreturn void sbx_init_main(int launcher, const struct sbx_namespaces *namespaces);

#endif
