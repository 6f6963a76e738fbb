/*
 * A sandbox as plain data: what the launcher asks of init, and what init reports back.
 *
 * Init builds the view in a private tmpfs, the scratch area. In a step, a relative path is in that
 * area. An absolute target is in the sandbox, and any other absolute path is on the host. No path
 * may pass through a symlink. Steps whose target is in the scratch area run first.
 */
#ifndef SBX_PLAN_H
#define SBX_PLAN_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum sbx_op {
    SBX_DIRECTORY, /* made if absent; takes the xattrs of `source`, if given */
    SBX_FILE,      /* holds `text`, or the bytes and xattrs of `source` */
    SBX_SYMLINK,   /* points to `text` */
    SBX_WHITEOUT,  /* in a directory of a patch, hides the names that `text` joins with "/" */
    SBX_BIND,      /* `source`, with the mounts below it; or the mount that is `held` */
    SBX_TMPFS,
    SBX_PROC, /* with SBX_FALLBACK, the host's if the kernel refuses a new one */
    SBX_DEVPTS,
    SBX_OVERLAY, /* `upper` over `patch` over `source`; read-only without `upper` */
    SBX_OP_COUNT,
};

enum sbx_step_flag {
    SBX_READ_ONLY = 1 << 0, /* for SBX_PROC: all but the processes' own directories */
    SBX_DEVICES = 1 << 1,
    SBX_NO_EXEC = 1 << 2,
    SBX_OPTIONAL = 1 << 3, /* failure is reported, and the plan goes on */
    SBX_FALLBACK = 1 << 4, /* a refused overlay is reported, and bound read-only instead */
    SBX_WRITABLE = 1 << 5, /* a bind of a read-only mount that an earlier step made */
    SBX_LASTING = 1 << 6,  /* an overlay's new directories merge with the host's later ones */
    SBX_VOLATILE = 1 << 7, /* an overlay never waits for the disk */
    SBX_ALONE = 1 << 8,    /* a bind without the mounts below its source */
    /* See fuse.h. An overlay that the kernel refuses is tried with the first of these. */
    SBX_FUSE_LOWER = 1 << 9,
    SBX_FUSE_WHOLE = 1 << 10,
    SBX_SQUASH = 1 << 11, /* with either of those: all files seem to be the user's */
};

/* An absent string is NULL, and an absent number is -1. */
struct sbx_step {
    int64_t op, flags;
    const char *target, *source, *text, *patch, *upper, *work;
    int64_t mode, uid, gid, mtime;
    int64_t held; /* an index into the descriptors that come with the plan */
};

struct sbx_strings {
    const char **items; /* ends with NULL */
    int64_t count;
};

enum sbx_guard {
    SBX_DENY_MOUNTS = 1 << 0,       /* also inside a nested user namespace */
    SBX_SCOPE_ABSTRACT = 1 << 1,    /* Landlock: abstract sockets made outside */
    SBX_SCOPE_SIGNALS = 1 << 2,     /* Landlock: processes outside */
    SBX_SCOPE_SOCKETS = 1 << 3,     /* Landlock: named sockets made outside; also denies mounts */
    SBX_PRIVILEGED_LAYERS = 1 << 4, /* overlays use trusted.* attributes and rename directories */
    SBX_CARRY_RENAMES = 1 << 5,     /* sbx renames the directories that an overlay will not */
    SBX_DENY_CGROUPS = 1 << 6,      /* no cgroup namespace, without which none can be mounted */
    SBX_NO_UUIDS = 1 << 7, /* set by init where the kernel would make one for each overlay */
};

struct sbx_plan {
    struct sbx_step *steps;
    int64_t step_count;
    int64_t guards;
    struct sbx_strings capabilities; /* kept, by libcap's names */
    struct sbx_strings sockets;      /* in the sandbox; exempt from SBX_SCOPE_SOCKETS */
    struct sbx_strings cgroups;      /* files to which each command writes itself */
    struct sbx_strings fuse;         /* where fuse-overlayfs may be */
    const int *held;                 /* in init: the descriptors that came with the plan */
    const char *oom_cgroup;          /* a v1 memory group; running out ends the sandbox */
    int64_t max_processes;           /* RLIMIT_NPROC, or -1 */
    int64_t timeout;                 /* nanoseconds, or -1 */
};

enum sbx_group {
    SBX_GROUP_SESSION,    /* a session of its own, with no terminal */
    SBX_GROUP_TERMINAL,   /* one with a new terminal, which is its standard streams */
    SBX_GROUP_SHARED,     /* the launcher's process group */
    SBX_GROUP_BACKGROUND, /* a job of its own on the terminal that is its standard input */
    SBX_GROUP_FOREGROUND,
};

/* The most descriptors that one request can carry (the kernel's limit is 253). */
enum {
    SBX_MAX_FDS = 250
};

struct sbx_descriptor {
    int64_t number;   /* in the command */
    const char *path; /* on the host, if it has one */
};

struct sbx_command {
    int64_t id, group;
    int64_t last;             /* the sandbox ends with it */
    int64_t blocked, ignored; /* signal N is bit N-1 */
    int64_t rows, columns;    /* of a new terminal */
    int64_t timeout;          /* nanoseconds, or 0; the command must lead its group */
    const char *directory;
    struct sbx_strings argv, environment;
    struct sbx_descriptor *descriptors;
    int64_t descriptor_count;
};

enum sbx_delivery {
    SBX_TO_COMMAND,
    SBX_RELAY,         /* unless the signal came to the launcher's whole group, and so arrived */
    SBX_TO_FOREGROUND, /* give the command's job the terminal, then signal the job */
    SBX_TO_JOB,
};

struct sbx_signal {
    int64_t id, number, delivery;
};

enum sbx_event_kind {
    SBX_EVENT_SKIPPED,   /* step `id` was optional, or fell back, to FUSE if `code`; see `error` */
    SBX_EVENT_READY,     /* the plan is in force; carries the door */
    SBX_EVENT_FAILED,    /* at step `id`, or -1; init has gone */
    SBX_EVENT_UNSTARTED, /* command `id` could not start; `code` is the status to exit with */
    SBX_EVENT_STOPPED,   /* by `signal` */
    SBX_EVENT_CONTINUED,
    SBX_EVENT_EXITED,   /* with `code` or by `signal`; `limit` says if one had been reached */
    SBX_EVENT_TERMINAL, /* command `id` has started; carries its terminal's other side */
    SBX_EVENT_KIND_COUNT,
};

enum sbx_limit {
    SBX_LIMIT_NONE,
    SBX_LIMIT_TIME,
    SBX_LIMIT_MEMORY,
    SBX_LIMIT_COUNT
};

struct sbx_event {
    int32_t kind, id, code, signal, limit;
    struct sbx_error error;
};

#endif
