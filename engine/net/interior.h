/*
 * A sandbox's own network, seen from outside. A socket stays in the namespace where it was made,
 * so a process on the host can listen and connect in there, and no command can see that process.
 */
#ifndef SBX_INTERIOR_H
#define SBX_INTERIOR_H

#include "sandbox/sandbox.h"

struct sbx_interior {
    int network; /* -1 when closed */
    int user;    /* -1 if the sandbox has no user namespace */
};

int sbx_interior_open(struct sbx_interior *interior, struct sbx_sandbox *sandbox,
                      struct sbx_error *err);

/* Like socket(2). */
int sbx_interior_socket(const struct sbx_interior *interior, int family, int type, int protocol);

/*
 * Makes every IPv4 address lead to the loopback, and gives that ADDRESS too: with only 127.0.0.1,
 * getaddrinfo takes IPv4 to be absent. Returns a raw socket, which receives the packet with which
 * the kernel refuses each TCP connection to an address outside 127.0.0.0/8.
 */
int sbx_interior_capture(const struct sbx_interior *interior, const char *address,
                         struct sbx_error *err);

void sbx_interior_close(struct sbx_interior *interior);

#endif
