#include "net/relay.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

enum {
    ROUNDS_IN_A_TURN = 8,
    BRISK_GAP = 60 * 1000, /* nanoseconds */
};
static const uint32_t JOINED_EVENTS = EPOLLIN | EPOLLOUT | EPOLLET;

int sbx_relay_open(struct sbx_relay *relay, struct sbx_error *err)
{
    relay->pairs = relay->sending = 0;
    relay->brisk = false;
    memset(relay->ends, 0, sizeof relay->ends);
    relay->epoll = epoll_create1(EPOLL_CLOEXEC);
    return relay->epoll < 0 ? sbx_fail(err, errno, "make an epoll instance") : 0;
}

void sbx_reset_connection(int *fd)
{
    static const struct linger at_once = { .l_onoff = 1 };
    if (*fd >= 0)
        (void)setsockopt(*fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    sbx_close(fd);
}

static int subscribe(struct sbx_relay *relay, int fd, uint32_t events)
{
    struct epoll_event event = { .events = events, .data.fd = fd };
    if (fd >= SBX_RELAY_FDS) {
        errno = EMFILE;
        return -1;
    }
    if (epoll_ctl(relay->epoll, EPOLL_CTL_ADD, fd, &event) == 0)
        return 0;
    return errno == EEXIST ? epoll_ctl(relay->epoll, EPOLL_CTL_MOD, fd, &event) : -1;
}

int sbx_relay_watch(struct sbx_relay *relay, int fd, bool writing, struct sbx_error *err)
{
    if (subscribe(relay, fd, (writing ? EPOLLOUT : EPOLLIN) | EPOLLONESHOT) < 0)
        return sbx_fail(err, errno, "watch a descriptor");
    return 0;
}

static void stop_reading(struct sbx_relay *relay, int fd)
{
    struct sbx_relay_end *end = &relay->ends[fd];
    relay->sending -= end->inner && !end->drained;
    end->drained = true;
}

/* Nothing can be sent to FD any more. What it sent before it broke is still passed on. */
static void mark_broken(struct sbx_relay *relay, int fd)
{
    relay->ends[fd].broken = true;
    stop_reading(relay, relay->ends[fd].peer);
}

/* Returns whether there may be more to move at once. */
static bool move_bytes(struct sbx_relay *relay, int from)
{
    struct sbx_relay_end *end = &relay->ends[from];
    ssize_t count = recv(from, relay->buffer, sizeof relay->buffer, MSG_PEEK | MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN)
        return false;
    if (count <= 0) {
        stop_reading(relay, from);
        if (count < 0)
            mark_broken(relay, from);
        else if (!end->broken && !relay->ends[end->peer].drained) /* or closing will say it */
            (void)shutdown(end->peer, SHUT_WR);
        return false;
    }
    if (!end->muted)
        count = send(end->peer, relay->buffer, (size_t)count, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0) {
        if (errno != EAGAIN)
            mark_broken(relay, end->peer);
        return false;
    }
    /* TCP drops the bytes without copying them again. */
    if (recv(from, relay->buffer, (size_t)count, MSG_TRUNC | MSG_DONTWAIT) != count) {
        stop_reading(relay, from);
        mark_broken(relay, from);
    }
    return true;
}

static void take_turn(struct sbx_relay *relay, int from)
{
    for (int round = 0; round < ROUNDS_IN_A_TURN; round++)
        if (relay->ends[from].drained || !move_bytes(relay, from))
            return;
    /* A fast stream goes to the back of the queue. */
    (void)subscribe(relay, from, JOINED_EVENTS);
}

static void part(struct sbx_relay *relay, int fd, bool reset)
{
    int fds[] = { fd, relay->ends[fd].peer };
    for (size_t i = 0; i < SBX_COUNT(fds); i++) {
        stop_reading(relay, fds[i]);
        relay->ends[fds[i]].joined = false;
        (reset ? sbx_reset_connection : sbx_close)(&fds[i]);
    }
    relay->pairs--;
}

static void serve(struct sbx_relay *relay, int fd, uint32_t events)
{
    struct sbx_relay_end *end = &relay->ends[fd], *peer = &relay->ends[end->peer];
    if (events & EPOLLERR)
        mark_broken(relay, fd);
    if (events & ~(uint32_t)EPOLLOUT)
        take_turn(relay, fd);
    if (events & (EPOLLOUT | EPOLLHUP))
        take_turn(relay, end->peer);
    if (end->drained && peer->drained)
        part(relay, fd, end->broken || peer->broken);
}

int sbx_relay_join(struct sbx_relay *relay, int inner, int outer, bool muted, struct sbx_error *err)
{
    if (inner >= SBX_RELAY_FDS || outer >= SBX_RELAY_FDS) {
        sbx_reset_connection(&inner);
        sbx_reset_connection(&outer);
        return sbx_fail(err, EMFILE, "relay a connection");
    }
    relay->ends[inner] =
        (struct sbx_relay_end){ .peer = outer, .joined = true, .inner = true, .muted = muted };
    relay->ends[outer] = (struct sbx_relay_end){ .peer = inner, .joined = true };
    relay->pairs++;
    relay->sending++;
    (void)move_bytes(relay, inner); /* the request is usually here, and the server awake */
    if (subscribe(relay, inner, JOINED_EVENTS) < 0 || subscribe(relay, outer, JOINED_EVENTS) < 0) {
        int result = sbx_fail(err, errno, "relay a connection");
        part(relay, inner, true);
        return result;
    }
    return 0;
}

/* On loopback the next event is often nearer than the cost of going to sleep and being woken. */
static int await_events(struct sbx_relay *relay, struct epoll_event *events, int milliseconds)
{
    int64_t start = sbx_now(CLOCK_MONOTONIC);
    int count = 0;
    while (relay->brisk && milliseconds != 0 && sbx_now(CLOCK_MONOTONIC) - start < BRISK_GAP) {
        if ((count = epoll_wait(relay->epoll, events, SBX_RELAY_BATCH, 0)) != 0)
            return count;
        (void)sched_yield();
    }
    count = epoll_wait(relay->epoll, events, SBX_RELAY_BATCH, milliseconds);
    relay->brisk = sbx_now(CLOCK_MONOTONIC) - start < BRISK_GAP;
    return count;
}

int sbx_relay_step(struct sbx_relay *relay, int milliseconds, int ready[SBX_RELAY_BATCH])
{
    struct epoll_event events[SBX_RELAY_BATCH];
    int count = await_events(relay, events, milliseconds), reported = 0;
    for (int i = 0; i < count; i++) {
        int fd = events[i].data.fd;
        if (relay->ends[fd].joined)
            serve(relay, fd, events[i].events);
        else
            ready[reported++] = fd;
    }
    return reported;
}

void sbx_relay_close(struct sbx_relay *relay)
{
    for (int fd = 0; relay->epoll >= 0 && relay->pairs > 0 && fd < SBX_RELAY_FDS; fd++) {
        const struct sbx_relay_end *end = &relay->ends[fd];
        /* A reset would drop what the kernel has yet to send of a finished upload. */
        if (end->joined && end->inner)
            part(relay, fd, !end->drained);
    }
    sbx_close(&relay->epoll);
}
