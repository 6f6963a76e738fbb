#include "files/contents.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/fd.h"

/* For a filesystem that takes no sendfile, such as eCryptfs. */
static ssize_t copy_block(int from, int to, off_t *start, size_t most)
{
    char block[16 * 1024];
    ssize_t count = pread(from, block, most < sizeof block ? most : sizeof block, *start);
    *start += count;
    return count > 0 && sbx_write_all(to, block, (size_t)count) < 0 ? -1 : count;
}

static int copy_range(int from, int to, off_t start, off_t end)
{
    if (start > 0 && lseek(to, start, SEEK_SET) < 0)
        return -1;
    while (start < end) {
        ssize_t count = sendfile(to, from, &start, (size_t)(end - start));
        if (count < 0 && errno == EINVAL)
            count = copy_block(from, to, &start, (size_t)(end - start));
        if (count <= 0)
            return (int)count;
    }
    return 0;
}

int sbx_copy_contents(int from, int to, const struct stat *st)
{
    bool dense = st->st_size <= st->st_blksize && st->st_blocks > 0;
    if (dense || st->st_size == 0)
        return copy_range(from, to, 0, st->st_size);
    for (off_t end = 0; end < st->st_size;) {
        off_t start = lseek(from, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO)
            return ftruncate(to, st->st_size);
        end = start < 0 ? -1 : lseek(from, start, SEEK_HOLE);
        if (end < 0 || copy_range(from, to, start, end) < 0)
            return -1;
    }
    return 0;
}

int sbx_copy_stream(int from, int to)
{
    char buffer[16 * 1024];
    for (;;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(from, buffer, sizeof buffer));
        if (count <= 0)
            return (int)count;
        if (sbx_write_all(to, buffer, (size_t)count) < 0)
            return -1;
    }
}
