#ifndef SBX_REMOVE_H
#define SBX_REMOVE_H

/*
 * Removes NAME in DIR with all that is below it, at any depth and whatever its modes. It follows
 * no symlink, enters no mount and does not allocate. An absent NAME is no error.
 * Returns 0, or -1 with errno set.
 */
int sbx_remove_tree(int dir, const char *name);

/* The same, but the directory NAME itself stays. */
int sbx_empty_tree(int dir, const char *name);

#endif
