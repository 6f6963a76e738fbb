/*
 * Reads a directory without allocating:
 *
 *     struct sbx_listing listing;
 *     sbx_listing_start(&listing, fd);
 *     for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));)
 *
 * "." and ".." are left out. After the loop, `listing.error` is 0 or an errno.
 */
#ifndef SBX_LISTING_H
#define SBX_LISTING_H

#include <dirent.h>
#include <sys/types.h>

struct sbx_listing {
    int fd, error;
    ssize_t size, offset;
    _Alignas(struct dirent64) char buffer[8192];
};

void sbx_listing_start(struct sbx_listing *listing, int fd);
const struct dirent64 *sbx_listing_next(struct sbx_listing *listing);

#endif
