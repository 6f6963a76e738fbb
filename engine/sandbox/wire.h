/*
 * Requests from the launcher to init, on a stream socket: a header that carries the descriptors,
 * then numbers and strings. Each request has one function that both writes and reads it, so the
 * two directions cannot drift apart. Memory comes from mmap, as init must not call malloc.
 * What was read points into the wire, and lasts until it is released.
 */
#ifndef SBX_WIRE_H
#define SBX_WIRE_H

#include <stdbool.h>

#include "sandbox/plan.h"

enum sbx_request {
    SBX_REQUEST_BUILD,
    SBX_REQUEST_SPAWN,
    SBX_REQUEST_SIGNAL,
    /* Carries a socket, on which init answers in kind with its user, mount and network namespaces.
     */
    SBX_REQUEST_NAMESPACES,
    /* Carries a pipe that nobody will read, so that those who still write to it are not killed. */
    SBX_REQUEST_DRAIN,
};

struct sbx_wire {
    bool reading, broken;
    char *data;
    size_t size, capacity, offset; /* when reading, arrays are laid out after `size` */
    size_t used;
    int fds[SBX_MAX_FDS];
    int fd_count;
};

#define sbx_autorelease __attribute__((cleanup(sbx_wire_release)))

/* Also closes the descriptors that were received and not taken. */
void sbx_wire_release(struct sbx_wire *wire);

void sbx_wire_plan(struct sbx_wire *wire, struct sbx_plan *plan);
void sbx_wire_command(struct sbx_wire *wire, struct sbx_command *command);
void sbx_wire_signal(struct sbx_wire *wire, struct sbx_signal *signal);

/* Return 0 and the request's kind; or -1 with errno set, to EPIPE if the other side has gone. */
int sbx_wire_send(int socket, enum sbx_request kind, const struct sbx_wire *wire);
int sbx_wire_receive(int socket, struct sbx_wire *wire);

/* Init's side of an event. If the launcher has gone, init learns it from its next read. */
void sbx_wire_report(int socket, const struct sbx_event *event);
void sbx_wire_report_with(int socket, const struct sbx_event *event, int fd);

/* The other side. A descriptor that comes with the event replaces *CARRIED. Returns 0 or -1. */
int sbx_wire_await(int socket, struct sbx_event *event, int *carried);

#endif
