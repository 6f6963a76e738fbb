/*
 * Stands between the kernel and a FUSE server that shows other users' files as the user's own.
 * It takes out two things, and passes all else as it is:
 *
 * - O_NOATIME, with which an overlay opens its owner's files, and which the real files refuse;
 * - ACLs from a list of xattrs, since one that names an unknown id would make a copy-up fail.
 */
#ifndef SBX_FUSE_RELAY_H
#define SBX_FUSE_RELAY_H

/* The largest read that the mount may ask for, since each answer must fit in a socket. */
#define SBX_FUSE_MAX_READ "131072"

/* Starts a child that lasts as long as the server. Returns the server's descriptor, or -1. */
int sbx_fuse_relay(int device);

#endif
