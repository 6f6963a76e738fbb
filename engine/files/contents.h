/* The bytes of regular files. Nothing here allocates. Failure is -1 with errno set. */
#ifndef SBX_CONTENTS_H
#define SBX_CONTENTS_H

#include <sys/stat.h>

/* Fills the empty file TO from FROM, whose status is ST. Holes stay holes. */
int sbx_copy_contents(int from, int to, const struct stat *st);

/* Passes all that is left to read in FROM on to TO. */
int sbx_copy_stream(int from, int to);

#endif
