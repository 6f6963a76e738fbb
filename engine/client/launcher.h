/*
 * The process that runs a recipe for a client: `sbx --launcher`, with a socket as its standard
 * input. It is a fresh program, so nothing of the client's memory, threads or handlers is in it, or
 * in the init that it forks.
 */
#ifndef SBX_LAUNCHER_H
#define SBX_LAUNCHER_H

#include "base/error.h"

struct sbx_launcher {
    int socket, process; /* -1 when there is none */
};

int sbx_launcher_start(struct sbx_launcher *launcher, struct sbx_error *err);

/* Has it end the sandbox, and waits for that. */
void sbx_launcher_finish(struct sbx_launcher *launcher);

#endif
