/*
 * Stands between the kernel and a FUSE server that is an overlay's lower layer. It takes out these,
 * and passes all else as it is:
 *
 * - O_NOATIME, with which an overlay opens its owner's files, and which other users' files refuse;
 * - ACLs, if asked to, since one that names an unknown id would make a copy-up fail;
 * - ioctls, to which fuse-overlayfs 1.7 gives an answer that fails every copy-up;
 * - statx, which some builds of libfuse 3.18 never answer.
 */
#ifndef SBX_FUSE_RELAY_H
#define SBX_FUSE_RELAY_H

#include <stdbool.h>

/* The largest read that the mount may ask for, since each answer must fit in a socket. */
#define SBX_FUSE_MAX_READ "131072"

/* Starts a child that lasts as long as the server. Returns the server's descriptor, or -1. */
int sbx_fuse_relay(int device, bool without_acls);

#endif
