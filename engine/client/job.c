#include "client/job.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

enum {
    MOST_HELD = 256 << 20,    /* of input that waits, and of each stream that is captured */
    TERMINAL_HOLDS = 1 << 20, /* more than the kernel buffers for one */
    STATUS_FAILED = 125
};

/* A child that the caller has forked may have the descriptor too, and would keep it watched. */
static void close_stream(struct sbx_job *job, int source)
{
    if (job->streams[source] >= 0)
        (void)epoll_ctl(job->poller, EPOLL_CTL_DEL, job->streams[source], NULL);
    sbx_close(&job->streams[source]);
}

static void flush_input(struct sbx_job *job)
{
    int fd = job->streams[SBX_JOB_INPUT];
    size_t waiting = job->queue.size - job->sent;
    ssize_t count = waiting ? write(fd, job->queue.data + job->sent, waiting) : 0;
    bool deaf = count < 0 && errno != EAGAIN && errno != EINTR;
    job->sent += deaf ? waiting : count > 0 ? (size_t)count : 0;
    if (job->sent > job->queue.size / 2) {
        job->queue.size -= job->sent;
        memmove(job->queue.data, job->queue.data + job->sent, job->queue.size);
        job->sent = 0;
    }
    struct epoll_event wanted = { EPOLLOUT, { .u32 = SBX_JOB_INPUT } };
    if (job->input_watched != (job->queue.size > 0)) {
        job->input_watched = !job->input_watched;
        (void)epoll_ctl(job->poller, job->input_watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd,
                        &wanted);
    }
    if (job->input_ended && job->queue.size == 0)
        sbx_close(&job->streams[SBX_JOB_INPUT]);
}

int sbx_job_write(struct sbx_job *job, const void *data, size_t size, struct sbx_error *err)
{
    if (job->input_ended && data)
        return sbx_fail(err, EPIPE, "write after the end of the input");
    if (job->streams[SBX_JOB_INPUT] < 0 || job->input_ended || job->ended)
        return 0;
    if (!data && job->terminal) {
        data = "\004\004"; /* a terminal has no end, but this key stands for one in an empty line */
        size = job->mid_line ? 2 : 1;
    }
    if (data && size > 0) {
        char last = ((const char *)data)[size - 1];
        job->mid_line = last != '\r' && last != '\n' && last != '\004';
    }
    if (data && size > MOST_HELD - (job->queue.size - job->sent))
        return sbx_fail(err, ENOBUFS, "hold more than %d MiB of input", MOST_HELD >> 20);
    if (data && sbx_buffer_append(&job->queue, data, size) < 0)
        return sbx_fail(err, errno, "hold the command's input");
    job->input_ended = !data;
    flush_input(job);
    return 0;
}

void sbx_job_listen(struct sbx_job *job)
{
    struct sbx_error ignored;
    if (sbx_sandbox_event(&job->channel, &job->end, &ignored) < 0) /* the sandbox has ended */
        job->end = (struct sbx_event){ SBX_EVENT_EXITED, .code = 128 + SIGKILL, .signal = SIGKILL };
    if (job->end.kind == SBX_EVENT_TERMINAL)
        return;
    job->ended = true;
    (void)shutdown(job->channel.socket, SHUT_RDWR); /* so that it stays readable */
    job->box->last_code = job->end.code;
    job->box->unfinished--;
    for (int source = SBX_JOB_OUTPUT; source <= SBX_JOB_ERRORS; source++) {
        int size = TERMINAL_HOLDS;
        if (job->streams[source] < 0 ||
            (!job->terminal && ioctl(job->streams[source], FIONREAD, &size) < 0))
            size = 0;
        job->left[source] = (size_t)size;
    }
}

/* Returns whether EVENT has something. */
static bool read_stream(struct sbx_job *job, int source, size_t most, struct sbx_job_event *event)
{
    ssize_t count = TEMP_FAILURE_RETRY(read(job->streams[source], job->block,
                                            most < sizeof job->block ? most : sizeof job->block));
    if (count > 0)
        *event = (struct sbx_job_event){ 1 << source, job->block, (size_t)count, { 0 } };
    else if (job->terminal && count < 0 && errno == EIO) /* closing it would hang the command up */
        (void)epoll_ctl(job->poller, EPOLL_CTL_DEL, job->streams[source], NULL);
    else if (count == 0 || errno != EAGAIN)
        close_stream(job, source);
    return count > 0;
}

/* A process in the background may still have the pipe, and would die of writing to a closed one. */
static void hand_over(struct sbx_job *job, int source)
{
    struct pollfd pipe = { job->streams[source], 0, 0 };
    struct sbx_sandbox guest;
    struct sbx_error ignored;
    if (pipe.fd >= 0 && !job->terminal && poll(&pipe, 1, 0) == 0 &&
        sbx_sandbox_connect(&guest, job->door, &ignored) == 0) {
        (void)sbx_sandbox_drain(&guest, pipe.fd, &ignored);
        sbx_close(&guest.socket);
    }
    close_stream(job, source);
}

static void let_go(struct sbx_job *job)
{
    hand_over(job, SBX_JOB_OUTPUT);
    hand_over(job, SBX_JOB_ERRORS);
    close_stream(job, SBX_JOB_INPUT);
    sbx_close(&job->input_reader);
    sbx_close(&job->door);
}

static int after_end(struct sbx_job *job, struct sbx_job_event *event, struct sbx_error *err)
{
    for (int source = SBX_JOB_OUTPUT; source <= SBX_JOB_ERRORS; source++) {
        bool more = job->left[source] > 0 && read_stream(job, source, job->left[source], event);
        job->left[source] = more ? job->left[source] - event->size : 0;
        if (more)
            return 1;
    }
    let_go(job);
    if (job->end.kind == SBX_EVENT_UNSTARTED && job->end.code == STATUS_FAILED) {
        *err = job->end.error;
        return -err->code;
    }
    *event = (struct sbx_job_event){ .status = { job->end.code, job->end.signal,
                                                 job->end.limit == SBX_LIMIT_TIME } };
    if (job->end.error.code) { /* as a shell would say it */
        int size = snprintf(job->block, sizeof job->block, "sbx: %s%s", job->end.error.text,
                            job->terminal ? "\r\n" : "\n");
        *event = (struct sbx_job_event){ SBX_STDERR, job->block, (size_t)size, { 0 } };
        job->end.error.code = 0;
    }
    return 1;
}

int sbx_job_next(struct sbx_job *job, int milliseconds, struct sbx_job_event *event,
                 struct sbx_error *err)
{
    int64_t deadline = sbx_now(CLOCK_MONOTONIC) + milliseconds * SBX_MILLISECOND;
    for (int wait = milliseconds; !job->ended;) {
        /* One at a time, which epoll hands out in turn, so that no source starves another. */
        struct epoll_event ready;
        int count = epoll_wait(job->poller, &ready, 1, wait);
        if (count < 0 &&
            (errno != EINTR || (job->box->gives_up && job->box->gives_up(job->box->context))))
            return sbx_fail(err, errno, "wait for the command");
        if (count == 0)
            return 0;
        if (count > 0 && ready.data.u32 == SBX_JOB_INIT) {
            sbx_job_listen(job);
        } else if (count > 0 && ready.data.u32 == SBX_JOB_INPUT) {
            job->sent = ready.events & EPOLLHUP ? job->queue.size : job->sent;
            flush_input(job);
        } else if (count > 0 && read_stream(job, (int)ready.data.u32, SIZE_MAX, event)) {
            return 1;
        }
        int64_t left =
            (deadline - sbx_now(CLOCK_MONOTONIC) + SBX_MILLISECOND - 1) / SBX_MILLISECOND;
        wait = milliseconds < 0 ? -1 : left > 0 ? (int)left : 0;
    }
    return after_end(job, event, err);
}

int sbx_job_fd(const struct sbx_job *job)
{
    return job->poller;
}

int sbx_job_signal(struct sbx_job *job, int number, struct sbx_error *err)
{
    if (number <= 0 || number >= NSIG)
        return sbx_fail(err, EINVAL, "send signal %d", number);
    return sbx_sandbox_signal(&job->channel, (struct sbx_signal){ 0, number, SBX_TO_JOB }, err);
}

int sbx_job_resize(struct sbx_job *job, unsigned short rows, unsigned short columns,
                   struct sbx_error *err)
{
    if (!job->terminal)
        return sbx_fail(err, ENOTTY, "resize a command that has no terminal");
    (void)ioctl(job->streams[SBX_JOB_OUTPUT], TIOCSWINSZ, &(struct winsize){ rows, columns, 0, 0 });
    return 0;
}

void sbx_job_close(struct sbx_job *job)
{
    if (!job)
        return;
    if (job->started && !job->ended) {
        (void)shutdown(job->channel.socket, SHUT_RDWR);
        job->box->last_code = 128 + SIGKILL;
        job->box->unfinished--;
    }
    sbx_close(&job->channel.socket);
    let_go(job);
    sbx_close(&job->poller);
    sbx_buffer_free(&job->queue);
    sbx_box_release(job->box);
    free(job);
}

static int collect(struct sbx_job *job, struct sbx_buffer *streams, struct sbx_status *status,
                   struct sbx_error *err)
{
    struct sbx_job_event event = { 0 };
    while (sbx_job_next(job, -1, &event, err) > 0) {
        struct sbx_buffer *stream = &streams[event.stream == SBX_STDERR];
        *status = event.status;
        if (stream->size + event.size > MOST_HELD)
            return sbx_fail(err, EFBIG, "capture more than %d MiB of output", MOST_HELD >> 20);
        bool failed = event.stream ? sbx_buffer_append(stream, event.data, event.size) < 0
                                   : sbx_buffer_append(&streams[0], "", 1) < 0 ||
                                         sbx_buffer_append(&streams[1], "", 1) < 0;
        if (failed || !event.stream)
            return failed ? sbx_fail(err, errno, "hold the command's output") : 0;
    }
    return -err->code;
}

int sbx_box_run(struct sbx_box *box, const char *const *argv, const struct sbx_job_options *options,
                struct sbx_result *result, struct sbx_error *err)
{
    struct sbx_job *job;
    struct sbx_buffer streams[2] = { 0 };
    *result = (struct sbx_result){ 0 };
    if (sbx_job_start(box, argv, options, true, &job, err) < 0)
        return -err->code;
    int outcome = collect(job, streams, &result->status, err);
    sbx_job_close(job);
    if (outcome < 0) {
        sbx_buffer_free(&streams[0]);
        sbx_buffer_free(&streams[1]);
        return outcome;
    }
    result->output = (struct sbx_bytes){ streams[0].data, streams[0].size - 1 };
    result->errors = (struct sbx_bytes){ streams[1].data, streams[1].size - 1 };
    return 0;
}
