/*
 * Sockets that never block, on the host or in a sandbox's network. An ADDRESS is numeric, or the
 * absolute path of a Unix socket. A NULL interior means the host. Success returns a descriptor.
 */
#ifndef SBX_SOCKET_H
#define SBX_SOCKET_H

#include "net/interior.h"

/* TYPE is SOCK_STREAM or SOCK_DGRAM. Port 0 picks one. */
int sbx_socket_listen(const struct sbx_interior *interior, int type, const char *address, int port,
                      struct sbx_error *err);

/* Listens at a PATH of the sandbox's own. No command may have run there yet. */
int sbx_socket_listen_at(struct sbx_sandbox *sandbox, const char *path, struct sbx_error *err);

/* The connection may still be on its way. */
int sbx_socket_connect(const struct sbx_interior *interior, const char *address, int port,
                       struct sbx_error *err);

/* Returns 0 once FD is connected, -EAGAIN until then, or why it never will be. */
int sbx_socket_progress(int fd);

#endif
