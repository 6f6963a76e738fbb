#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "client/job.h"

/* A command as it is put together. */
struct draft {
    struct sbx_command command;
    struct sbx_descriptor descriptors[3];
    int fds[3], owned[3];
    char directory[2 * PATH_MAX], paths[3][PATH_MAX];
};

static void release(struct draft *draft)
{
    free(draft->command.environment.items);
    for (size_t i = 0; i < SBX_COUNT(draft->owned); i++)
        sbx_close(&draft->owned[i]);
}

static int64_t count_of(const char *const *list)
{
    int64_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static bool names(const char *const *variables, const char *variable)
{
    size_t size = strcspn(variable, "=");
    for (; variables && *variables; variables++)
        if (strcspn(*variables, "=") == size && memcmp(*variables, variable, size) == 0)
            return true;
    return false;
}

static int merge_environment(struct sbx_strings *merged, const char *const *base,
                             const char *const *given)
{
    merged->items = calloc((size_t)(count_of(base) + count_of(given)) + 1, sizeof *merged->items);
    for (; merged->items && *base; base++)
        if (!names(given, *base))
            merged->items[merged->count++] = *base;
    for (; merged->items && given && *given; given++)
        if (strchr(*given, '='))
            merged->items[merged->count++] = *given;
    return merged->items ? 0 : -1;
}

/* Init opens a file again by its path, so that no write gets through it. */
static void give(struct draft *draft, int number, int fd, const char *path)
{
    draft->fds[draft->command.descriptor_count] = fd;
    draft->descriptors[draft->command.descriptor_count++] = (struct sbx_descriptor){ number, path };
}

static int open_stream(struct sbx_job *job, struct draft *draft, int number, bool inherited,
                       bool empty)
{
    int ends[2];
    /* If the caller has closed its own, that number may be a descriptor of ours by now. */
    if (inherited && fcntl(number, F_GETFD) == 0) {
        char *path = draft->paths[number];
        ssize_t size = readlink(sbx_fd_path(number, NULL).text, path, PATH_MAX - 1);
        path[size > 0 ? size : 0] = '\0';
        give(draft, number, number, path[0] == '/' ? path : NULL);
    } else if (job->terminal) {
        return 0;
    } else if (inherited || empty) {
        draft->owned[number] = open("/dev/null", (number ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
        give(draft, number, draft->owned[number], "/dev/null");
        return draft->owned[number];
    } else {
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        ends[0] = sbx_lift(ends[0]);
        ends[1] = sbx_lift(ends[1]);
        job->streams[number] = ends[number == STDIN_FILENO];
        *(number ? &draft->owned[number] : &job->input_reader) = ends[number != STDIN_FILENO];
        give(draft, number, ends[number != STDIN_FILENO], NULL);
        return fcntl(job->streams[number], F_SETFL, O_NONBLOCK);
    }
    return 0;
}

static int prepare(struct sbx_job *job, struct draft *draft, const struct sbx_job_options *options,
                   bool at_once)
{
    struct sbx_command *command = &draft->command;
    const char *directory = options->directory ? options->directory : "";
    (void)snprintf(draft->directory, sizeof draft->directory, "%s%s%s",
                   directory[0] == '/' ? "" : job->box->directory,
                   directory[0] == '/' || !directory[0] ? "" : "/", directory);
    command->directory = draft->directory;
    command->descriptors = draft->descriptors;
    command->group = job->terminal ? SBX_GROUP_TERMINAL : SBX_GROUP_SESSION;
    command->rows = options->rows;
    command->columns = options->columns;
    command->timeout = (int64_t)(options->timeout * (double)SBX_SECOND);
    for (int number = 0; number <= STDERR_FILENO; number++)
        if (open_stream(job, draft, number, options->inherit >> number & 1,
                        number == STDIN_FILENO && at_once && !options->input) < 0)
            return -1;
    job->poller = sbx_lift(epoll_create1(EPOLL_CLOEXEC));
    job->door = fcntl(job->box->door, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (job->poller < 0 || job->door < 0)
        return -1;
    return merge_environment(&command->environment, job->box->environment, options->environment);
}

static int watch(struct sbx_job *job)
{
    for (int source = SBX_JOB_OUTPUT; source <= SBX_JOB_INIT; source++) {
        struct epoll_event wanted = { EPOLLIN, { .u32 = (uint32_t)source } };
        int fd = source == SBX_JOB_INIT ? job->channel.socket : job->streams[source];
        if (fd >= 0 && epoll_ctl(job->poller, EPOLL_CTL_ADD, fd, &wanted) < 0)
            return -1;
    }
    return 0;
}

static int start(struct sbx_job *job, const char *const *argv,
                 const struct sbx_job_options *options, bool at_once, struct sbx_error *err)
{
    __attribute__((cleanup(release))) struct draft draft;
    draft.command = (struct sbx_command){ .argv = { (const char **)argv, count_of(argv) } };
    draft.owned[0] = draft.owned[1] = draft.owned[2] = -1;
    if (draft.command.argv.count == 0)
        return sbx_fail(err, EINVAL, "run a command that has no words");
    if (!(options->timeout >= 0 && options->timeout < 1e9))
        return sbx_fail(err, EINVAL, "time a command for %g seconds", options->timeout);
    if (sbx_sandbox_connect(&job->channel, job->box->door, err) < 0)
        return -err->code;
    if (prepare(job, &draft, options, at_once) < 0)
        return sbx_fail(err, errno, "prepare to run %s", argv[0]);
    if (sbx_sandbox_spawn(&job->channel, &draft.command, draft.fds, err) < 0)
        return -err->code;
    job->started = true;
    job->box->unfinished++;
    if (job->terminal)
        sbx_job_listen(job);
    if (job->channel.carried >= 0) {
        job->streams[SBX_JOB_OUTPUT] = sbx_lift(sbx_take_fd(&job->channel.carried));
        job->streams[SBX_JOB_INPUT] =
            fcntl(job->streams[SBX_JOB_OUTPUT], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    }
    if (watch(job) < 0)
        return sbx_fail(err, errno, "watch %s", argv[0]);
    if (options->input && sbx_job_write(job, options->input, options->input_size, err) < 0)
        return -err->code;
    return at_once ? sbx_job_write(job, NULL, 0, err) : 0;
}

int sbx_job_start(struct sbx_box *box, const char *const *argv,
                  const struct sbx_job_options *options, bool at_once, struct sbx_job **job,
                  struct sbx_error *err)
{
    const struct sbx_job_options defaults = { 0 };
    struct sbx_job *made = *job = malloc(sizeof *made);
    if (!made)
        return sbx_fail(err, ENOMEM, "start a command");
    options = options ? options : &defaults;
    memset(made, 0, offsetof(struct sbx_job, block));
    box->holders++;
    made->box = box;
    made->terminal = options->rows && options->columns;
    made->channel.socket = made->channel.carried = made->door = made->poller = -1;
    made->streams[0] = made->streams[1] = made->streams[2] = made->input_reader = -1;
    if (start(made, argv, options, at_once, err) == 0)
        return 0;
    sbx_job_close(made);
    *job = NULL;
    return -err->code;
}

int sbx_box_spawn(struct sbx_box *box, const char *const *argv,
                  const struct sbx_job_options *options, struct sbx_job **job,
                  struct sbx_error *err)
{
    return sbx_job_start(box, argv, options, false, job, err);
}
