/*
 * fileops SEED COUNT [links]: makes COUNT random changes below the working directory, the same for
 * the same seed. Many fail, and must fail alike inside a sandbox. Every file gets contents and a
 * time of its own, so that two runs can be compared exactly. With FILEOPS_PLAIN set, it makes no
 * holes and no ".wh." names, which fuse-overlayfs does not show as they are.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static uint64_t state;
static int plain;

static unsigned pick(unsigned count)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 33) % count;
}

static void pick_path(char path[static 64])
{
    const char *const names[] = { "a", "b", plain ? "c" : ".wh.c", "-\n\033\377" };
    char *end = stpcpy(path, ".");
    for (unsigned depth = 1 + pick(3); depth > 0; depth--)
        end = stpcpy(stpcpy(end, "/"), names[pick(depth == 1 ? 4 : 2)]);
}

static void date(const char *path, time_t seconds)
{
    struct timespec times[] = { { seconds, 0 }, { seconds, 123456789 } };
    (void)utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}

static void write_file(const char *path, int flags, off_t hole, unsigned stamp)
{
    struct stat st;
    int fd = lstat(path, &st) == 0 && !S_ISREG(st.st_mode)
                 ? -1
                 : open(path, O_WRONLY | O_CREAT | flags, 0644);
    if (fd >= 0 && lseek(fd, hole, SEEK_SET) >= 0 && dprintf(fd, "%010u\n", stamp) > 0)
        date(path, stamp);
    close(fd);
}

// NOLINTNEXTLINE(misc-no-recursion): the trees are shallow
static void remove_all(int parent, const char *name)
{
    DIR *dir = fdopendir(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_all(dirfd(dir), entry->d_name);
    if (dir)
        closedir(dir);
    if (unlinkat(parent, name, 0) < 0)
        (void)unlinkat(parent, name, AT_REMOVEDIR);
}

static int change(int links)
{
    static const mode_t modes[] = { 0755, 0700, 0555, 0750, 01777, 0644, 0, 02755 };
    char path[64];
    char other[64];
    struct stat st = { 0 };
    pick_path(path);
    pick_path(other);
    unsigned stamp = 1000000 + pick(1000000000);
    unsigned operation = pick(25);
    operation = operation < 22 ? operation : 17 + operation % 2; /* most renames fail */
    int exists = lstat(path, &st) == 0;
    (void)snprintf(other, operation == 13 ? sizeof other : 0, "nowhere%u", stamp);

    if (operation < 5)
        return mkdir(path, 0755);
    if (operation < 10)
        write_file(path, operation == 9 ? O_APPEND : operation == 8 ? 0 : O_TRUNC, 0, stamp);
    if (operation ==
        10) /* overlayfs copies a file up in pieces of 1 MiB, and fills smaller holes */
        write_file(path, O_TRUNC, plain ? 0 : 5 << 19, stamp);
    if (operation == 11 || operation == 12)
        remove_all(AT_FDCWD, path);
    if (operation == 13 && symlink(other, path) == 0)
        date(path, stamp);
    if (operation == 14 && mkfifo(path, 0644) == 0)
        date(path, 1);
    if (operation == 15 && exists && !S_ISLNK(st.st_mode))
        return chmod(path, modes[stamp % 8]);
    if (operation == 16 && links && S_ISREG(st.st_mode))
        return link(path, other);
    if (operation == 17)
        return rename(path, other);
    if (operation == 18)
        return renameat2(AT_FDCWD, path, AT_FDCWD, other, stamp % 3); /* NOREPLACE, EXCHANGE */
    if (operation == 19)
        return stamp % 3 ? lsetxattr(path, "user.k", &stamp, sizeof stamp, 0)
                         : lremovexattr(path, "user.k");
    if (operation == 20 && geteuid() == 0)
        return lchown(path, stamp % 3, stamp % 2);
    if (operation == 21 && S_ISDIR(st.st_mode)) {
        remove_all(AT_FDCWD, path);
        return mkdir(path, 0755);
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    plain = getenv("FILEOPS_PLAIN") != NULL;
    state = strtoull(argv[1], NULL, 10) * 2 + (argc > 3);
    for (long count = strtol(argv[2], NULL, 10); count > 0; count--)
        (void)change(argc > 3);
    return 0;
}
