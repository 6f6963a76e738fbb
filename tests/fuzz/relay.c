/*
 * The relay, driven by peers that write, read, half-close and vanish in any order. Bytes arrive in
 * order; all arrive unless a peer vanished; and in the end no connection is left.
 */
#include "net/relay.h"

#include <assert.h>
#include <stdint.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"

enum {
    PEERS = 6, /* peer N is joined to peer N ^ 1 */
    PERIOD = 251,
    MOST_BYTES = 255 * 64,
    MUTED_PEER = 4,
};

struct peer {
    int fd;
    size_t sent, received;
    bool vanished, saw_end;
};

static struct sbx_relay relay;
static uint8_t pattern[PERIOD + MOST_BYTES];

static bool receive(struct peer *peer, size_t most)
{
    uint8_t bytes[MOST_BYTES];
    ssize_t count = recv(peer->fd, bytes, most, 0);
    for (ssize_t i = 0; i < count; i++)
        assert(bytes[i] == peer->received++ % PERIOD);
    peer->saw_end |= count == 0;
    return count > 0;
}

static void step(void)
{
    int ready[SBX_RELAY_BATCH];
    (void)sbx_relay_step(&relay, 0, ready);
}

static void act(struct peer *peer, int action, size_t amount)
{
    if (action < 3) {
        ssize_t count = send(peer->fd, pattern + peer->sent % PERIOD, amount, MSG_NOSIGNAL);
        peer->sent += count > 0 ? (size_t)count : 0;
    } else if (action == 3) {
        (void)receive(peer, amount);
    } else if (action == 4) {
        (void)shutdown(peer->fd, SHUT_WR);
    } else if (action == 5) {
        sbx_close(&peer->fd);
        peer->vanished = true;
    } else {
        step();
    }
}

static void connect_peers(struct peer *peers)
{
    struct sbx_error err;
    int near[PEERS], small = 4096;
    assert(sbx_relay_open(&relay, &err) == 0);
    for (int i = 0; i < PEERS; i++) {
        int ends[2];
        assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
        (void)setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
        near[i] = ends[0];
        peers[i] = (struct peer){ .fd = ends[1] };
        if (i % 2)
            assert(sbx_relay_join(&relay, near[i - 1], near[i], i - 1 == MUTED_PEER, &err) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct peer peers[PEERS];
    for (size_t i = 0; !pattern[sizeof pattern - 1] && i < sizeof pattern; i++)
        pattern[i] = i % PERIOD;
    connect_peers(peers);
    for (size_t at = 0; at + 1 < size; at += 2)
        act(&peers[(data[at] >> 3) % PEERS], data[at] & 7, data[at + 1] ? data[at + 1] * 64 : 1);

    for (int i = 0; i < PEERS; i++)
        (void)shutdown(peers[i].fd, SHUT_WR);
    for (int idle = 0; idle < 8 * PEERS; idle++) {
        step();
        for (int i = 0; i < PEERS; i++)
            idle = receive(&peers[i], MOST_BYTES) ? 0 : idle;
    }
    assert(relay.pairs == 0 && relay.sending == 0);
    for (int i = 0; i < PEERS; i++) {
        size_t due = (i ^ 1) == MUTED_PEER ? 0 : peers[i ^ 1].sent;
        assert(peers[i].received <= due);
        assert(peers[i].vanished || (peers[i].received == due && peers[i].saw_end));
        sbx_close(&peers[i].fd);
    }
    sbx_relay_close(&relay);
    return 0;
}
