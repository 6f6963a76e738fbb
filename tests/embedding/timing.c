/*
 * timing ROUNDS MEGABYTES PEER...: in turn runs /bin/true bare, under the command PEER, and in a
 * live sandbox, and opens and closes another. Prints the median milliseconds of each.
 */
#include <sbx.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    CONTESTANTS = 4,
    MAX_ROUNDS = 5000
};

static double milliseconds(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int ascending(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

/* Returns 0 if it went well. */
static int take_turn(int contestant, struct sbx_box *box, char **peer)
{
    char *bare[] = { "/bin/true", NULL };
    struct sbx_error err;
    struct sbx_result result;
    pid_t pid;
    int status = -1;
    if (contestant < 2) {
        char **argv = contestant ? peer : bare;
        if (posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ) == 0)
            (void)waitpid(pid, &status, 0);
        return status;
    }
    if (contestant == 3)
        return sbx_box_open(&box, "exec", NULL, NULL, &err) || sbx_box_close(box, NULL, &err);
    status = sbx_box_run(box, (const char *const *)bare, NULL, &result, &err);
    free(result.output.data);
    free(result.errors.data);
    return status || result.status.code;
}

int main(int argc, char **argv)
{
    static double times[CONTESTANTS][MAX_ROUNDS];
    static char *ballast;
    struct sbx_error err;
    struct sbx_box *box;
    int rounds = argc > 3 ? (int)strtol(argv[1], NULL, 10) : 0;
    if (rounds < 1 || rounds > MAX_ROUNDS || sbx_box_open(&box, "exec", NULL, NULL, &err) < 0)
        return 2;
    size_t size = (size_t)strtol(argv[2], NULL, 10) << 20;
    if (!(ballast = malloc(size + 1)))
        return 2;
    explicit_bzero(ballast, size);
    for (int round = 0; round < rounds; round++) {
        for (int contestant = 0; contestant < CONTESTANTS; contestant++) {
            /* Each meets what its own last run left to the kernel, and not another's. */
            int failed = take_turn(contestant, box, argv + 3);
            double start = milliseconds();
            if (failed || take_turn(contestant, box, argv + 3))
                return 1;
            times[contestant][round] = milliseconds() - start;
        }
    }
    for (int contestant = 0; contestant < CONTESTANTS; contestant++) {
        qsort(times[contestant], (size_t)rounds, sizeof **times, ascending);
        printf("%f\n", times[contestant][rounds / 2]);
    }
    return sbx_box_close(box, NULL, &err);
}
