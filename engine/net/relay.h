/*
 * Copies bytes between pairs of connected sockets, and watches other descriptors meanwhile.
 *
 * It holds no byte of any connection: it looks at what has arrived, sends what the other side will
 * take, and consumes just that. So a slow reader slows its writer, and a connection costs no
 * memory here. The end of input and a reset are each passed on as what they are. Nothing times out.
 */
#ifndef SBX_RELAY_H
#define SBX_RELAY_H

#include <stdbool.h>

#include "base/error.h"

enum {
    SBX_RELAY_FDS = 16384, /* every descriptor must be below this */
    SBX_RELAY_BATCH = 64,
};

struct sbx_relay_end {
    int peer;
    bool joined;
    bool inner;   /* its other end is in the sandbox */
    bool muted;   /* what it says is dropped */
    bool drained; /* nothing more will be read from it */
    bool broken;
};

struct sbx_relay {
    int epoll; /* -1 when closed */
    int pairs;
    int sending; /* pairs whose inner end has not been drained */
    bool brisk;  /* the last wait was very short */
    struct sbx_relay_end ends[SBX_RELAY_FDS];
    char buffer[256 * 1024];
};

int sbx_relay_open(struct sbx_relay *relay, struct sbx_error *err);

/* Takes both descriptors, even if it fails. With MUTED, only INNER's end of input is passed on. */
int sbx_relay_join(struct sbx_relay *relay, int inner, int outer, bool muted,
                   struct sbx_error *err);

/* Has FD reported once, when it is ready. A report may be false, so try and be ready to wait. */
int sbx_relay_watch(struct sbx_relay *relay, int fd, bool writing, struct sbx_error *err);

/* Waits for one batch of events and serves it. Returns how many watched descriptors are READY. */
int sbx_relay_step(struct sbx_relay *relay, int milliseconds, int ready[SBX_RELAY_BATCH]);

/* Closes *FD so that its peer sees a failure, and not the end of the data. */
void sbx_reset_connection(int *fd);

/* Resets the connections that remain. */
void sbx_relay_close(struct sbx_relay *relay);

#endif
