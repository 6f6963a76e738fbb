/* Init's first steps, taken before it has a plan. */
#ifndef SBX_NAMESPACES_H
#define SBX_NAMESPACES_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct sbx_namespaces {
    int flags; /* CLONE_NEW* */
    uid_t uid; /* the launcher's ids, which stay the same inside */
    gid_t gid;
    bool as_root; /* unless they are to appear as root's */
};

/* Finishes the user namespace, if there is one, and makes the others. */
int sbx_namespaces_enter(const struct sbx_namespaces *wanted, struct sbx_error *err);

/* Puts the launcher's command line, environment and memory out of reach of the commands. */
int sbx_conceal_launcher(struct sbx_error *err);

#endif
