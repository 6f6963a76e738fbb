#include "changes/fuse_marks.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "changes/entry.h"
#include "files/listing.h"

#define PREFIX ".wh."

int sbx_read_fuse_marks(int dir)
{
    int opaque = 0;
    struct sbx_listing listing;
    sbx_listing_start(&listing, dir);
    for (const struct dirent64 *found; (found = sbx_listing_next(&listing));) {
        if (strcmp(found->d_name, SBX_FUSE_OPAQUE) == 0) {
            opaque = 1;
        } else if (strncmp(found->d_name, PREFIX, strlen(PREFIX)) == 0) {
            struct sbx_file deleted = { dir, found->d_name + strlen(PREFIX) };
            if ((sbx_entry_make_whiteout(deleted) < 0 && errno != EEXIST) ||
                sbx_entry_remove((struct sbx_file){ dir, found->d_name }) < 0)
                return -1;
        }
    }
    errno = listing.error;
    return listing.error || lseek(dir, 0, SEEK_SET) < 0 ? -1 : opaque;
}
