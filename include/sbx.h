/*
 * libsbx: sandboxes for any program. See docs/embedding.md.
 *
 *     sbx_box_open, then sbx_box_run or sbx_box_spawn, sbx_box_changes, sbx_box_apply,
 * sbx_box_close
 *
 * A function that can fail returns a negative errno and fills in ERR. Lists end with NULL, and a
 * NULL list is empty. Threads may share a box; a job belongs to one thread at a time.
 */
#ifndef SBX_H
#define SBX_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It rises with each addition. A change that breaks a program also changes the soname. */
#define SBX_API_VERSION 1

#define SBX_API __attribute__((visibility("default")))

struct sbx_error {
    int code; /* an errno */
    char text[1024];
};

/* Release DATA with free(). A NUL follows it, which SIZE does not count. */
struct sbx_bytes {
    char *data;
    size_t size;
};

struct sbx_box;
struct sbx_job;

/* The SBX_API_VERSION of the library that is loaded. */
SBX_API int sbx_api_version(void);

/*
 * RECIPE is a name or a .lua file, and OPTIONS are the words of its command line, such as
 * "--no-network". DIRECTORY may be NULL, for the working directory.
 */
SBX_API int sbx_box_open(struct sbx_box **box, const char *recipe, const char *directory,
                         const char *const *options, struct sbx_error *err);

/* What `sbx attach` and `sbx status` know it by. */
SBX_API const char *sbx_box_name(const struct sbx_box *box);

/* What the recipe runs when it is given no command, such as an agent. It may be empty. */
SBX_API const char *const *sbx_box_command(const struct sbx_box *box);

/*
 * Ends every process, and frees BOX even if it fails. Returns the count of pending changes, which
 * stay in the changeset. NOTES, unless it is NULL, gets the lines that `sbx run` would print.
 */
SBX_API int sbx_box_close(struct sbx_box *box, struct sbx_bytes *notes, struct sbx_error *err);

enum sbx_stream {
    SBX_STDIN = 1 << 0,
    SBX_STDOUT = 1 << 1,
    SBX_STDERR = 1 << 2
};

/* All zero, or NULL, gives the defaults. */
struct sbx_job_options {
    const char *directory;          /* relative to the box's */
    const char *const *environment; /* NAME=VALUE sets a variable, and NAME unsets one */
    const void *input;              /* the first bytes of standard input */
    size_t input_size;
    double timeout;               /* seconds; then TERM, and KILL 2 s later */
    unsigned inherit;             /* these streams are the caller's own */
    unsigned short rows, columns; /* with both, the other streams are one new terminal */
};

struct sbx_status {
    int code;      /* 128+N after signal N; 126 or 127 if the program could not be run */
    int signal;    /* or 0 */
    int timed_out; /* by its own timeout or the box's */
};

struct sbx_result {
    struct sbx_status status;
    struct sbx_bytes output, errors;
};

/* Runs a command to its end. What it leaves in the background goes on. */
SBX_API int sbx_box_run(struct sbx_box *box, const char *const *argv,
                        const struct sbx_job_options *options, struct sbx_result *result,
                        struct sbx_error *err);

/* Starts a command, and does not wait for it. */
SBX_API int sbx_box_spawn(struct sbx_box *box, const char *const *argv,
                          const struct sbx_job_options *options, struct sbx_job **job,
                          struct sbx_error *err);

struct sbx_job_event {
    int stream;       /* SBX_STDOUT or SBX_STDERR; 0 at the end, which is the last event */
    const char *data; /* lasts until the next call on the job */
    size_t size;
    struct sbx_status status; /* at the end */
};

/* Readable when sbx_job_next has work to do. */
SBX_API int sbx_job_fd(const struct sbx_job *job);

/* Returns 1 with an event, or 0 after MILLISECONDS, where -1 is for ever. */
SBX_API int sbx_job_next(struct sbx_job *job, int milliseconds, struct sbx_job_event *event,
                         struct sbx_error *err);

/* Never waits: sbx_job_next sends what does not fit yet. NULL for DATA ends the input. */
SBX_API int sbx_job_write(struct sbx_job *job, const void *data, size_t size,
                          struct sbx_error *err);

/* To the command's process group. */
SBX_API int sbx_job_signal(struct sbx_job *job, int number, struct sbx_error *err);

SBX_API int sbx_job_resize(struct sbx_job *job, unsigned short rows, unsigned short columns,
                           struct sbx_error *err);

/* Frees JOB. A command that still runs is killed, or hung up if it has a terminal. */
SBX_API void sbx_job_close(struct sbx_job *job);

struct sbx_change {
    const char *path;
    const char *relative; /* within the project, or NULL */
    const char *kind;     /* "added", "modified" or "deleted" */
    const char *type;     /* "file", "directory", "symlink", "fifo", "socket" or "device" */
    int conflict;
};

/* PATHS are absolute or relative to the project. NULL chooses every change. */

/* Returns their count. Release *CHANGES with free(). */
SBX_API int sbx_box_changes(struct sbx_box *box, const char *const *paths,
                            struct sbx_change **changes, struct sbx_error *err);

SBX_API int sbx_box_diff(struct sbx_box *box, const char *const *paths, struct sbx_bytes *patch,
                         struct sbx_error *err);

/* A regular file as the sandbox sees it. */
SBX_API int sbx_box_read(struct sbx_box *box, const char *path, struct sbx_bytes *contents,
                         struct sbx_error *err);

/* These return a count of changes. A conflict gives -ESTALE, unless FORCE overwrites it. */
SBX_API int sbx_box_apply(struct sbx_box *box, const char *const *paths, int force,
                          struct sbx_error *err);
SBX_API int sbx_box_undo(struct sbx_box *box, const char *const *paths, int force,
                         struct sbx_error *err);
SBX_API int sbx_box_discard(struct sbx_box *box, const char *const *paths, struct sbx_error *err);

#ifdef __cplusplus
}
#endif

#endif
