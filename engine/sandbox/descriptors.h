/*
 * Makes a descriptor from the host safe to hand to a command. Through /proc/self/fd, one for a
 * directory leads to all the host's files, and one for reading a file can be opened for writing.
 */
#ifndef SBX_DESCRIPTORS_H
#define SBX_DESCRIPTORS_H

#include "base/error.h"

/*
 * Returns a new descriptor that acts like FD, which the host knows as PATH (or NULL): the same
 * file as the sandbox sees it, or a pipe that is fed from it. Pipes, sockets, terminals and files
 * that the caller opened for writing are passed as they are.
 */
int sbx_descriptor_confine(int fd, const char *path, struct sbx_error *err);

#endif
