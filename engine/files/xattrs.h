/*
 * Extended attributes, without overlayfs's own. A file is named by a directory and a name in it,
 * which is never followed, or by an open fd and NULL. Nothing here allocates. A filesystem that
 * has no attributes reads as a file with none. Failure is -1 with errno set.
 */
#ifndef SBX_XATTRS_H
#define SBX_XATTRS_H

#include <stdbool.h>
#include <sys/types.h>

struct sbx_file {
    int fd;
    const char *name;
};

/* Makes TO's attributes those of FROM. */
int sbx_xattrs_copy(struct sbx_file from, struct sbx_file to);

/* Returns 1 if both have the same attributes, else 0. */
int sbx_xattrs_equal(struct sbx_file one, struct sbx_file other);

/*
 * A sandbox can neither copy nor inherit an ACL that names ids which do not exist in it. If TO has
 * none, this gives it FROM's: its own or, if TO IS_NEW in FROM, its default. Returns 1 if it did.
 */
int sbx_xattrs_inherit_acls(struct sbx_file from, struct sbx_file to, bool is_new,
                            bool is_directory);

/* Removes overlayfs's attributes. */
int sbx_xattrs_strip(struct sbx_file file);

ssize_t sbx_xattr_get(struct sbx_file file, const char *key, void *value, size_t size);
int sbx_xattr_set(struct sbx_file file, const char *key, const void *value, size_t size);
int sbx_xattr_remove(struct sbx_file file, const char *key);

#endif
