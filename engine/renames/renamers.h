/*
 * Renaming one of the host's directories, which an ordinary user's overlay refuses with EXDEV.
 *
 * A seccomp filter holds up every rename until its listener has answered. The answer comes from a
 * *renamer*, a child of init. If need be, that first rebuilds the directory where it is (see
 * rebuild.h). Then it lets the call go on, so the kernel does the renaming, with the caller's own
 * rights and errors. (verdict.h has the one exception.)
 *
 * Init only manages renamers, since a look at any path or at a caller's memory may hang. One is on
 * duty at a time, from the first rename on. If a call keeps it long, it is relieved: it ends when
 * that call is done, and the next call gets a new one.
 */
#ifndef SBX_RENAMERS_H
#define SBX_RENAMERS_H

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

#include "sandbox/cgroup.h"

struct sbx_renamers {
    int listener; /* -1 if there is none */
    bool helping; /* else every call goes straight on */
    const struct sbx_cgroups *cgroups;
    int64_t built; /* see stuck.h */
    int alarm;
    struct sbx_roster *roster;   /* shared with the renamers; NULL until the first rename */
    struct sbx_renamer *on_duty; /* or NULL */
};

/* Call this once the view is built. */
void sbx_renamers_prepare(struct sbx_renamers *renamers, const struct sbx_plan *plan,
                          const struct sbx_cgroups *cgroups);

/* What init must poll for, and do when that comes. */
struct pollfd sbx_renamers_source(const struct sbx_renamers *renamers);
void sbx_renamers_serve(struct sbx_renamers *renamers);

/* Takes the wait status of a child that may be a renamer. */
void sbx_renamers_notice(struct sbx_renamers *renamers, pid_t pid, int status);

/* Call this before all are killed. It returns once no file is out of place. */
void sbx_renamers_finish(struct sbx_renamers *renamers);

#endif
