/*
 * Calls on one directory entry. None follows a symlink or opens a special file, and the modes of
 * the user's own files do not stop them (see files/owner.h). Failure is -1 with errno set.
 */
#ifndef SBX_ENTRY_H
#define SBX_ENTRY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "files/xattrs.h"

/* An absent entry is no failure: its status is all zero. Either form of whiteout reads as 0:0. */
int sbx_entry_stat(struct sbx_file entry, struct statx *st);

int sbx_entry_open_directory(struct sbx_file entry, int flags);
int sbx_entry_open_regular(struct sbx_file entry);
ssize_t sbx_entry_read_link(struct sbx_file entry, char *text, size_t size);

int sbx_entry_make_directory(struct sbx_file entry);
/* A character device 0:0; or, on a filesystem that has no such thing, a link to a set text. */
int sbx_entry_make_whiteout(struct sbx_file entry);
int sbx_entry_link(struct sbx_file from, struct sbx_file to);
int sbx_entry_rename(struct sbx_file from, struct sbx_file to, unsigned flags);
int sbx_entry_unlink(struct sbx_file entry, int flags);

/* Removes it with all that is below it. */
int sbx_entry_remove(struct sbx_file entry);

/* Makes TO, which must be absent, a copy of FROM. A directory is left empty and private. */
int sbx_entry_copy(struct sbx_file from, const struct statx *st, struct sbx_file to);

/* Gives TO the owner, xattrs and mode of FROM, as far as we may; and its time if DATED.
 * ENOTSUP says that only the xattrs could not be set. */
int sbx_entry_copy_attributes(struct sbx_file from, const struct statx *st, struct sbx_file to,
                              bool dated);

/* Changes the owner, and then sets MODE, from which that takes the setuid bits. */
int sbx_entry_set_owner(struct sbx_file entry, uid_t uid, gid_t gid, mode_t mode);

/* Like sbx_xattrs_inherit_acls, but TO keeps its MODE. */
int sbx_entry_inherit_acls(struct sbx_file from, struct sbx_file to, mode_t mode, bool is_new);

/* Returns 1 if two entries of the same type hold the same bytes or link text, else 0. */
int sbx_entry_same_contents(struct sbx_file one, struct sbx_file other, const struct statx *st);

static inline bool sbx_is_whiteout(const struct statx *st)
{
    return S_ISCHR(st->stx_mode) && st->stx_rdev_major == 0 && st->stx_rdev_minor == 0;
}

int64_t sbx_time_of(struct statx_timestamp time);

/* A hash of what a rename or a copy keeps, and that an edit changes. */
uint64_t sbx_state_of(const struct statx *st);

/* The same for all names of one file, and different for any other file. */
uint64_t sbx_identity_of(const struct statx *st);

#endif
