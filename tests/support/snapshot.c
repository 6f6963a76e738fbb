/*
 * snapshot DIRECTORY: one sorted line for each entry, with all that a command can change but the
 * times of directories.
 */
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static uint64_t digest(uint64_t hash, const char *bytes, ssize_t size)
{
    for (ssize_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 1099511628211U;
    return hash;
}

static void print_contents(const char *path, const struct stat *st)
{
    static char buffer[1 << 16];
    static const char zeros[sizeof buffer];
    uint64_t hash = 1;
    int fd = open(path, O_RDONLY | O_NOATIME);
    for (ssize_t count; (count = read(fd, buffer, sizeof buffer)) > 0;)
        hash = memcmp(buffer, zeros, (size_t)count) ? digest(hash, buffer, count) : hash * 3 + 1;
    /* While ext4 writes a small file out, it has no blocks for a moment. */
    int sparse = st->st_size > 1 << 20 && st->st_blocks * 512 < st->st_size / 2;
    printf(" size=%jd %016" PRIx64 "%s", (intmax_t)st->st_size, hash, sparse ? " sparse" : "");
    close(fd);
}

/* A sum, since filesystems list attributes in different orders. */
static void print_attributes(const char *path)
{
    static char keys[1 << 16];
    static char value[1 << 16];
    uint64_t sum = 0;
    ssize_t size = llistxattr(path, keys, sizeof keys);
    for (const char *key = keys; key < keys + size; key += strlen(key) + 1)
        sum += digest(digest(1, key, (ssize_t)strlen(key)), value,
                      lgetxattr(path, key, value, sizeof value));
    if (size > 0)
        printf(" xattrs=%016" PRIx64, sum);
}

/* Numbers each set of hard links in the order of its first appearance. */
static size_t link_group(ino_t inode)
{
    static ino_t seen[4096];
    size_t group = 0;
    while (group < sizeof seen / sizeof *seen - 1 && seen[group] && seen[group] != inode)
        group++;
    seen[group] = inode;
    return group;
}

static void print_entry(const FTSENT *entry, size_t prefix)
{
    const struct stat *st = entry->fts_statp;
    char target[4096];
    int64_t mtime = st->st_mtim.tv_sec * INT64_C(1000000000) + st->st_mtim.tv_nsec;
    printf(".%s %o %u:%u", entry->fts_path + prefix, st->st_mode, st->st_uid, st->st_gid);
    if (S_ISREG(st->st_mode))
        print_contents(entry->fts_accpath, st);
    if (S_ISLNK(st->st_mode))
        printf(" -> %.*s", (int)readlink(entry->fts_accpath, target, sizeof target), target);
    if (!S_ISDIR(st->st_mode)) {
        if (st->st_nlink > 1)
            printf(" links=%zu", link_group(st->st_ino));
        printf(" %" PRId64, mtime);
    }
    print_attributes(entry->fts_accpath);
    putchar('\n');
}

static int by_name(const FTSENT **one, const FTSENT **other)
{
    return strcmp((*one)->fts_name, (*other)->fts_name);
}

int main(int argc, char **argv)
{
    FTS *tree = argc > 1 ? fts_open((char *[]){ argv[1], NULL }, FTS_PHYSICAL, by_name) : NULL;
    if (!tree)
        return 2;
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
            return 1;
        if (entry->fts_info != FTS_DP)
            print_entry(entry, strlen(argv[1]));
    }
    return fts_close(tree) < 0;
}
