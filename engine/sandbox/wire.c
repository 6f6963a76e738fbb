#include "sandbox/wire.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/message.h"

enum {
    MAX_SIZE = 256 << 20,
    FIRST_SIZE = 64 << 10
};

struct header {
    uint32_t kind, size;
};

static bool reserve(struct sbx_wire *wire, size_t size)
{
    if (size <= wire->capacity)
        return true;
    size_t capacity = size * 2 + FIRST_SIZE;
    void *data = MAP_FAILED;
    if (size <= MAX_SIZE && wire->data)
        data = mremap(wire->data, wire->capacity, capacity, MREMAP_MAYMOVE);
    else if (size <= MAX_SIZE)
        data = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return false;
    wire->data = data;
    wire->capacity = capacity;
    return true;
}

void sbx_wire_release(struct sbx_wire *wire)
{
    if (wire->data)
        (void)munmap(wire->data, wire->capacity);
    wire->data = NULL;
    for (int i = 0; wire->reading && i < wire->fd_count; i++)
        sbx_close(&wire->fds[i]);
}

static void put(struct sbx_wire *wire, const void *bytes, size_t size)
{
    if (!reserve(wire, wire->size + size)) {
        wire->broken = true;
        return;
    }
    memcpy(wire->data + wire->size, bytes, size);
    wire->size += size;
}

static const char *take(struct sbx_wire *wire, size_t size)
{
    if (wire->broken || size > wire->size - wire->offset) {
        wire->broken = true;
        return NULL;
    }
    wire->offset += size;
    return wire->data + wire->offset - size;
}

static void number(struct sbx_wire *wire, int64_t *value)
{
    if (!wire->reading) {
        put(wire, value, sizeof *value);
        return;
    }
    const char *bytes = take(wire, sizeof *value);
    *value = 0;
    if (bytes)
        memcpy(value, bytes, sizeof *value);
}

static void string(struct sbx_wire *wire, const char **text)
{
    int64_t size = !wire->reading && *text ? (int64_t)strlen(*text) + 1 : 0;
    number(wire, &size);
    if (wire->reading) {
        *text = size ? take(wire, (size_t)size) : NULL;
        wire->broken |= *text && (*text)[size - 1] != '\0';
    } else if (*text) {
        put(wire, *text, (size_t)size);
    }
}

/* Returns ITEMS when writing. When reading, returns zeroed room for *COUNT items and one more. */
static void *array(struct sbx_wire *wire, void *items, int64_t *count, size_t item_size)
{
    number(wire, count);
    if (!wire->reading)
        return items;
    if ((uint64_t)*count >= (wire->capacity - wire->used) / item_size) {
        wire->broken = true;
        *count = 0;
        return NULL;
    }
    items = wire->data + wire->used;
    wire->used += ((size_t)*count + 1) * item_size;
    return items;
}

static void strings(struct sbx_wire *wire, struct sbx_strings *list)
{
    list->items = array(wire, list->items, &list->count, sizeof *list->items);
    for (int64_t i = 0; i < list->count; i++) {
        string(wire, &list->items[i]);
        wire->broken |= !list->items[i];
    }
}

void sbx_wire_plan(struct sbx_wire *wire, struct sbx_plan *plan)
{
    plan->steps = array(wire, plan->steps, &plan->step_count, sizeof *plan->steps);
    for (int64_t i = 0; i < plan->step_count; i++) {
        struct sbx_step *step = &plan->steps[i];
        int64_t *numbers[] = { &step->op,  &step->flags, &step->mode, &step->uid,
                               &step->gid, &step->mtime, &step->held };
        const char **texts[] = { &step->target, &step->source, &step->text,
                                 &step->patch,  &step->upper,  &step->work };
        for (size_t n = 0; n < SBX_COUNT(numbers); n++)
            number(wire, numbers[n]);
        for (size_t n = 0; n < SBX_COUNT(texts); n++)
            string(wire, texts[n]);
        wire->broken |= !step->target || step->op < 0 || step->op >= SBX_OP_COUNT;
        wire->broken |= step->held >= wire->fd_count;
    }
    plan->held = wire->fds;
    number(wire, &plan->guards);
    strings(wire, &plan->capabilities);
    strings(wire, &plan->sockets);
    strings(wire, &plan->cgroups);
    strings(wire, &plan->fuse);
    string(wire, &plan->oom_cgroup);
    number(wire, &plan->max_processes);
    number(wire, &plan->timeout);
}

void sbx_wire_command(struct sbx_wire *wire, struct sbx_command *command)
{
    number(wire, &command->id);
    number(wire, &command->group);
    number(wire, &command->last);
    number(wire, &command->blocked);
    number(wire, &command->ignored);
    number(wire, &command->rows);
    number(wire, &command->columns);
    number(wire, &command->timeout);
    string(wire, &command->directory);
    strings(wire, &command->argv);
    strings(wire, &command->environment);
    command->descriptors =
        array(wire, command->descriptors, &command->descriptor_count, sizeof *command->descriptors);
    for (int64_t i = 0; i < command->descriptor_count; i++) {
        number(wire, &command->descriptors[i].number);
        string(wire, &command->descriptors[i].path);
    }
    wire->broken |= !command->directory || command->argv.count == 0 ||
                    command->descriptor_count != wire->fd_count;
}

void sbx_wire_signal(struct sbx_wire *wire, struct sbx_signal *signal)
{
    number(wire, &signal->id);
    number(wire, &signal->number);
    number(wire, &signal->delivery);
}

int sbx_wire_send(int socket, enum sbx_request kind, const struct sbx_wire *wire)
{
    if (wire->broken) {
        errno = E2BIG;
        return -1;
    }
    struct header header = { kind, (uint32_t)wire->size };
    struct iovec parts[] = { { &header, sizeof header }, { wire->data, wire->size } };
    return sbx_send(socket, parts, SBX_COUNT(parts), wire->fds, wire->fd_count);
}

int sbx_wire_receive(int socket, struct sbx_wire *wire)
{
    struct header header;
    wire->reading = true;
    wire->fd_count = SBX_MAX_FDS;
    int result = sbx_receive(socket, &header, sizeof header, wire->fds, &wire->fd_count);
    /* No array is larger than its encoding, so what `reserve` adds is room for all of them. */
    if (result < 0 || !reserve(wire, (size_t)header.size + 1) ||
        sbx_read_all(socket, wire->data, header.size) != header.size) {
        errno = EPIPE;
        return -1;
    }
    wire->size = header.size;
    wire->used = (wire->size + 15) & ~(size_t)15;
    return (int)(header.kind & 0xff);
}

void sbx_wire_report_with(int socket, const struct sbx_event *event, int fd)
{
    struct iovec part = { (void *)event, sizeof *event };
    (void)sbx_send(socket, &part, 1, &fd, fd >= 0);
}

void sbx_wire_report(int socket, const struct sbx_event *event)
{
    sbx_wire_report_with(socket, event, -1);
}

int sbx_wire_await(int socket, struct sbx_event *event, int *carried)
{
    int fd;
    int count = 1;
    int result = sbx_receive(socket, event, sizeof *event, &fd, &count);
    if (count > 0) {
        sbx_close(carried);
        *carried = fd;
    }
    return result;
}
