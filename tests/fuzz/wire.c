/*
 * The messages between init and a launcher or guest, on any bytes. What is accepted lies within
 * the message, has what its users rely on, and means the same when it is sent on.
 */
#include "sandbox/wire.h"

#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/message.h"
#include "sandbox/sandbox.h"

union request {
    struct sbx_plan plan;
    struct sbx_command command;
    struct sbx_signal signal;
};

static void code(struct sbx_wire *wire, int kind, union request *request)
{
    if (kind == SBX_REQUEST_BUILD)
        sbx_wire_plan(wire, &request->plan);
    else if (kind == SBX_REQUEST_SPAWN)
        sbx_wire_command(wire, &request->command);
    else if (kind == SBX_REQUEST_SIGNAL)
        sbx_wire_signal(wire, &request->signal);
}

/* The wire's memory is mapped, so the sanitizer cannot see its bounds. */
static void check_strings(const struct sbx_wire *wire, const struct sbx_strings *list)
{
    assert(list->items[list->count] == NULL);
    assert((const char *)(list->items + list->count + 1) <= wire->data + wire->capacity);
    for (int64_t i = 0; i < list->count; i++)
        assert(list->items[i] >= wire->data &&
               strchr(list->items[i], '\0') < wire->data + wire->size);
}

static void check(const struct sbx_wire *wire, int kind, const union request *request)
{
    assert(wire->offset <= wire->size && wire->used <= wire->capacity);
    if (kind == SBX_REQUEST_SPAWN) {
        check_strings(wire, &request->command.argv);
        check_strings(wire, &request->command.environment);
        assert(request->command.argv.items[0] && request->command.directory);
        assert(request->command.descriptor_count == wire->fd_count);
    } else if (kind == SBX_REQUEST_BUILD) {
        check_strings(wire, &request->plan.capabilities);
        check_strings(wire, &request->plan.sockets);
        check_strings(wire, &request->plan.cgroups);
        for (int64_t i = 0; i < request->plan.step_count; i++)
            assert(request->plan.steps[i].target &&
                   (uint64_t)request->plan.steps[i].op < SBX_OP_COUNT);
    }
}

/* Returns a socket from which DATA and FD_COUNT descriptors can be read, and then the end. */
static int feed(struct iovec *parts, size_t part_count, int fd_count)
{
    const int fds[] = { STDERR_FILENO, STDERR_FILENO, STDERR_FILENO };
    int ends[2];
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    assert(sbx_send(ends[1], parts, part_count, fds, fd_count) == 0);
    (void)close(ends[1]);
    return ends[0];
}

static void pass_on(int kind, union request *request, const struct sbx_wire *received)
{
    sbx_autorelease struct sbx_wire sent = { .fd_count = received->fd_count };
    sbx_autorelease struct sbx_wire again = { 0 };
    sbx_autorelease struct sbx_wire resent = { .fd_count = received->fd_count };
    union request copy;
    int ends[2];
    memset(&copy, 0, sizeof copy);
    memcpy(sent.fds, received->fds, sizeof sent.fds);
    code(&sent, kind, request);
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    assert(sbx_wire_send(ends[0], kind, &sent) == 0 && sbx_wire_receive(ends[1], &again) == kind);
    code(&again, kind, &copy);
    code(&resent, kind, &copy);
    assert(!again.broken && again.offset == again.size && resent.size == sent.size);
    assert(!sent.size || memcmp(sent.data, resent.data, sent.size) == 0);
    (void)close(ends[0]);
    (void)close(ends[1]);
}

static void read_request(int socket)
{
    sbx_autorelease struct sbx_wire wire = { 0 };
    union request request;
    memset(&request, 0, sizeof request);
    int kind = sbx_wire_receive(socket, &wire);
    code(&wire, kind, &request);
    if (kind >= 0 && !wire.broken) {
        check(&wire, kind, &request);
        pass_on(kind, &request, &wire);
    }
}

static void read_events(int socket)
{
    struct sbx_sandbox sandbox = { .socket = socket, .carried = -1 };
    struct sbx_event event;
    struct sbx_error err;
    while (sbx_sandbox_event(&sandbox, &event, &err) == 0) {
        assert(event.kind >= 0 && event.kind < SBX_EVENT_KIND_COUNT);
        assert(event.limit >= 0 && event.limit < SBX_LIMIT_COUNT);
        assert(memchr(event.error.text, '\0', sizeof event.error.text));
    }
    sbx_close(&sandbox.carried);
}

static int lowest_free_descriptor(void)
{
    sbx_autoclose int fd = dup(STDERR_FILENO);
    return fd;
}

/* The first byte picks the direction, the descriptors, and whether the header is a true one. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    static char padding[sizeof(struct sbx_event)];
    bool events = (data[0] & 7) == 7;
    bool framed = (data[0] & 7) < 6;
    uint32_t header[] = { data[0] % 8 % 3, (uint32_t)size - 1 };
    struct iovec parts[] = { { header, framed ? sizeof header : 0 },
                             { (void *)(data + 1), size - 1 },
                             { padding, events ? sizeof padding : 0 } };
    memset(padding, data[size - 1], sizeof padding);
    int before = lowest_free_descriptor();
    int socket = feed(parts, SBX_COUNT(parts), data[0] >> 6);
    (events ? read_events : read_request)(socket);
    sbx_autoclose int next = dup(STDERR_FILENO);
    (void)close(socket);
    assert(next == before + 1); /* no descriptor that came with it stays open */
    return 0;
}
