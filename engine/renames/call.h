/*
 * A rename that a process in the sandbox is waiting to make, read from its memory and looked up as
 * it would be for that process. The caller may change either meanwhile. That is harmless, because
 * what is judged and acted on is our own copy, and the directories that it led to.
 * Failure is -1 with errno set.
 */
#ifndef SBX_CALL_H
#define SBX_CALL_H

#include <limits.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* A renamer's own place in the sandbox. */
struct sbx_vantage {
    int proc, root;
    bool renumbered; /* /proc is that of an outer PID namespace, as in some containers */
};

struct sbx_operand {
    int dir; /* the caller's descriptor, or AT_FDCWD */
    uint64_t address;
    char path[PATH_MAX]; /* once read; without a slash at the end */
    const char *name;    /* its last part */
};

struct sbx_call {
    const struct sbx_vantage *vantage;
    pid_t thread, in_proc;
    unsigned flags;
    struct sbx_operand from, to;
};

/* Fails if the sandbox has no /proc. */
int sbx_vantage_open(struct sbx_vantage *vantage);

/* The filter also holds up landlock_restrict_self, which is no rename. */
bool sbx_call_enters_landlock(const struct seccomp_notif *notice);

void sbx_call_decode(struct sbx_call *call, const struct sbx_vantage *vantage,
                     const struct seccomp_notif *notice);

/* Fetches the path. Fails if it does not end in a name that could be renamed. */
int sbx_call_read(const struct sbx_call *call, struct sbx_operand *operand);

/* A quick look, with no effect. It can err if the caller has another root. */
int sbx_call_glance(const struct sbx_call *call, const struct sbx_operand *operand,
                    struct statx *st);

/* Return an O_PATH descriptor for the operand, if it is a directory; and for its parent. */
int sbx_call_open(const struct sbx_call *call, const struct sbx_operand *operand);
int sbx_call_open_parent(const struct sbx_call *call, const struct sbx_operand *operand);

/* Opens an entry of the caller's directory in /proc. */
int sbx_call_open_proc(const struct sbx_call *call, const char *entry, int flags);

/* Whether the caller is in our mount namespace. */
bool sbx_call_shares_mounts(const struct sbx_call *call);

#endif
