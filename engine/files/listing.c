#include "files/listing.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

void sbx_listing_start(struct sbx_listing *listing, int fd)
{
    listing->fd = fd;
    listing->size = listing->offset = 0;
    listing->error = lseek(fd, 0, SEEK_SET) < 0 ? errno : 0;
}

const struct dirent64 *sbx_listing_next(struct sbx_listing *listing)
{
    while (!listing->error) {
        if (listing->offset >= listing->size) {
            listing->offset = 0;
            listing->size = getdents64(listing->fd, listing->buffer, sizeof listing->buffer);
            if (listing->size < 0)
                listing->error = errno;
            if (listing->size <= 0)
                break;
        }
        const struct dirent64 *entry = (const void *)(listing->buffer + listing->offset);
        listing->offset += entry->d_reclen;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry;
    }
    return NULL;
}
