/*
 * mover HOW FROM TO: makes one rename call, with no fallback, and prints "ok" or its error.
 * mover time FROM TO: renames to and fro, and prints the median microseconds of one call.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long through_32_bits(const char *from, const char *to)
{
#ifdef __x86_64__
    enum {
        RENAME_32 = 38,
        HALF = 2048
    };
    char *low = mmap(NULL, 2 * HALF, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    int result;
    (void)snprintf(low, HALF, "%s", from);
    (void)snprintf(low + HALF, HALF, "%s", to);
    __asm__ volatile("int $0x80"
                     : "=a"(result)
                     : "a"(RENAME_32), "b"(low), "c"(low + HALF)
                     : "memory");
    errno = -result;
    return result;
#else
    return rename(from, to);
#endif
}

static const char *at_end_of_memory(const char *text)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    (void)munmap(pages + page, page);
    return memcpy(pages + page - strlen(text) - 1, text, strlen(text) + 1);
}

static long forbid_removing_directories(void)
{
    struct landlock_ruleset_attr rules = { .handled_access_fs = LANDLOCK_ACCESS_FS_REMOVE_DIR };
    long ruleset = syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
    (void)prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return syscall(SYS_landlock_restrict_self, ruleset, 0);
}

static void *rename_and_report(void *names)
{
    int result = rename(((const char **)names)[0], ((const char **)names)[1]);
    puts(result < 0 ? strerrorname_np(errno) : "ok");
    exit(result < 0);
}

static long attempt(const char *how, const char *from, const char *to)
{
    pthread_t thread;
    const char *names[] = { from, to };
    if (strcmp(how, "thread") == 0)
        return pthread_create(&thread, NULL, rename_and_report, names) ? -1 : pause();
    if (strcmp(how, "noreplace") == 0)
        return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
    if (strcmp(how, "exchange") == 0)
        return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE);
    if (strcmp(how, "both") == 0)
        return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE | RENAME_EXCHANGE);
    if (strcmp(how, "at") == 0) {
        int here = open(".", O_PATH);
        return chdir("/") < 0 ? -1 : renameat(here, from, here, to);
    }
    if (strcmp(how, "32") == 0)
        return through_32_bits(from, to);
    if (strcmp(how, "edge") == 0)
        return rename(at_end_of_memory(from), at_end_of_memory(to));
    if (strcmp(how, "fault") == 0)
        return syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, 1L, 0);
    if ((strcmp(how, "chroot") == 0 && chroot(".") < 0) ||
        (strcmp(how, "landlock") == 0 && forbid_removing_directories() < 0) ||
        (strcmp(how, "private") == 0 && prctl(PR_SET_DUMPABLE, 0) < 0))
        return -1;
    return rename(from, to);
}

static int ascending(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int time_renames(char *const names[2])
{
    enum {
        CALLS = 10000
    };
    static double times[CALLS];
    for (int i = 0; i < CALLS; i++) {
        double start = microseconds();
        if (rename(names[i % 2], names[1 - i % 2]) < 0)
            return 1;
        times[i] = microseconds() - start;
    }
    qsort(times, CALLS, sizeof *times, ascending);
    printf("%.2f\n", times[CALLS / 2]);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    if (strcmp(argv[1], "time") == 0)
        return time_renames(argv + 2);
    long result = attempt(argv[1], argv[2], argv[3]);
    puts(result < 0 ? strerrorname_np(errno) : "ok");
    return result < 0;
}
