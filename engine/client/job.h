/* One command in a box. start.c starts it, and job.c carries its streams. */
#ifndef SBX_JOB_H
#define SBX_JOB_H

#include "client/box.h"
#include "sandbox/sandbox.h"

enum sbx_job_source {
    SBX_JOB_INPUT,
    SBX_JOB_OUTPUT,
    SBX_JOB_ERRORS,
    SBX_JOB_INIT
};

struct sbx_job {
    struct sbx_box *box;
    struct sbx_sandbox channel;
    int door, poller;
    int streams[3];   /* our ends, which never block; -1 if inherited or closed */
    int input_reader; /* held, so that a write raises no SIGPIPE */
    bool terminal, input_ended, input_watched, mid_line, started, ended;
    struct sbx_buffer queue; /* input that has not fitted yet */
    size_t sent;             /* of the queue */
    size_t left[3];          /* after the end: what the command can have written */
    struct sbx_event end;
    char block[64 * 1024];
};

/* Takes init's next word on the job. */
void sbx_job_listen(struct sbx_job *job);

/* With AT_ONCE the input is only that of OPTIONS. */
int sbx_job_start(struct sbx_box *box, const char *const *argv,
                  const struct sbx_job_options *options, bool at_once, struct sbx_job **job,
                  struct sbx_error *err);

#endif
