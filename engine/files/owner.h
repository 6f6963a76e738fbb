/*
 * A command can leave files that their own owner may not read, and directories that they may not
 * write. Changing the modes for a moment would leave them wrong after a crash. Instead a refused
 * call is made again from a user namespace, where a user has every right over their own files.
 */
#ifndef SBX_OWNER_H
#define SBX_OWNER_H

#include <sys/types.h>

/* Like syscall(), but the modes of the caller's own files do not stand in its way. */
long sbx_as_owner(long number, long a, long b, long c, long d, long e);

/* In a new user namespace, makes UID and GID mean what they mean outside. -1 sets errno. */
int sbx_map_own_ids(uid_t uid, gid_t gid);

#endif
