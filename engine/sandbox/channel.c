/* Requests to init and its events. This is all that a guest needs, so it links none of init. */
#include <errno.h>

#include "sandbox/door.h"
#include "sandbox/sandbox.h"
#include "sandbox/wire.h"

int sbx_sandbox_connect(struct sbx_sandbox *sandbox, int door, struct sbx_error *err)
{
    *sandbox = (struct sbx_sandbox){ .socket = sbx_door_enter(door), .carried = -1 };
    if (sandbox->socket < 0)
        return sbx_fail(err, errno == ECONNREFUSED ? ESRCH : errno, "reach the sandbox");
    return 0;
}

static int attach(struct sbx_wire *wire, const int *fds, int64_t count, struct sbx_error *err)
{
    if (count > SBX_MAX_FDS)
        return sbx_fail(err, EMFILE, "pass more than %d descriptors to a sandbox", SBX_MAX_FDS);
    for (wire->fd_count = 0; wire->fd_count < count; wire->fd_count++)
        wire->fds[wire->fd_count] = fds[wire->fd_count];
    return 0;
}

static int request(struct sbx_sandbox *sandbox, enum sbx_request kind, struct sbx_wire *wire,
                   struct sbx_error *err)
{
    if (sbx_wire_send(sandbox->socket, kind, wire) < 0 && errno != EPIPE && errno != ECONNRESET)
        return sbx_fail(err, errno, "send a request to the sandbox");
    return 0;
}

int sbx_sandbox_build(struct sbx_sandbox *sandbox, struct sbx_plan *plan, const int *hold,
                      int hold_count, struct sbx_error *err)
{
    sbx_autorelease struct sbx_wire wire = { 0 };
    if (attach(&wire, hold, hold_count, err) < 0)
        return -err->code;
    sbx_wire_plan(&wire, plan);
    return request(sandbox, SBX_REQUEST_BUILD, &wire, err);
}

int sbx_sandbox_spawn(struct sbx_sandbox *sandbox, struct sbx_command *command, const int *fds,
                      struct sbx_error *err)
{
    sbx_autorelease struct sbx_wire wire = { 0 };
    if (attach(&wire, fds, command->descriptor_count, err) < 0)
        return -err->code;
    sbx_wire_command(&wire, command);
    return request(sandbox, SBX_REQUEST_SPAWN, &wire, err);
}

int sbx_sandbox_signal(struct sbx_sandbox *sandbox, struct sbx_signal signal, struct sbx_error *err)
{
    sbx_autorelease struct sbx_wire wire = { 0 };
    sbx_wire_signal(&wire, &signal);
    return request(sandbox, SBX_REQUEST_SIGNAL, &wire, err);
}

int sbx_sandbox_drain(struct sbx_sandbox *sandbox, int pipe, struct sbx_error *err)
{
    struct sbx_wire wire = { .fds = { pipe }, .fd_count = 1 };
    return request(sandbox, SBX_REQUEST_DRAIN, &wire, err);
}

int sbx_sandbox_event(struct sbx_sandbox *sandbox, struct sbx_event *event, struct sbx_error *err)
{
    if (sbx_wire_await(sandbox->socket, event, &sandbox->carried) < 0)
        return sbx_fail(err, ESRCH, "reach the sandbox's init process");
    event->error.text[sizeof event->error.text - 1] = '\0';
    if ((unsigned)event->kind >= SBX_EVENT_KIND_COUNT || (unsigned)event->limit >= SBX_LIMIT_COUNT)
        return sbx_fail(err, EPROTO, "read a message from the sandbox");
    return 0;
}
