/*
 * race ROUNDS COMMAND... [:: COMMAND...]...: runs the commands in turn, ROUNDS times over, and
 * prints the median milliseconds of each. A command may start with `--prepare SCRIPT`, which runs
 * before it each time and is not timed.
 */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_COMMANDS = 16,
    MAX_ROUNDS = 5000
};

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double run(char **argv)
{
    posix_spawn_file_actions_t actions;
    pid_t pid;
    int status = -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    double start = milliseconds();
    if (argv[0] && posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ) == 0)
        waitpid(pid, &status, 0);
    double took = milliseconds() - start;
    posix_spawn_file_actions_destroy(&actions);
    /* 1 is how git diff says that there are differences. */
    if (!argv[0] || !WIFEXITED(status) || WEXITSTATUS(status) > (strcmp(argv[0], "git") == 0)) {
        (void)fprintf(stderr, "race: %s failed\n", argv[0] ? argv[0] : "a command");
        exit(1);
    }
    return took;
}

static int ascending(const void *one, const void *other)
{
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

int main(int argc, char **argv)
{
    static double times[MAX_COMMANDS][MAX_ROUNDS];
    char **commands[MAX_COMMANDS] = { argv + 2 };
    int count = 1;
    long rounds = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    if (rounds < 1 || rounds > MAX_ROUNDS)
        return 2;
    for (int i = 2; i < argc && count < MAX_COMMANDS; i++) {
        if (strcmp(argv[i], "::") == 0) {
            argv[i] = NULL;
            commands[count++] = argv + i + 1;
        }
    }
    for (long round = 0; round < rounds; round++) {
        for (int i = 0; i < count; i++) {
            char **command = commands[i];
            if (!command[0])
                return 2;
            if (strcmp(command[0], "--prepare") == 0) {
                run((char *[]){ "bash", "-ec", command[1], NULL });
                command += 2;
            }
            usleep(3000); /* the kernel is still taking down the last sandbox */
            times[i][round] = run(command);
        }
    }
    for (int i = 0; i < count; i++) {
        qsort(times[i], (size_t)rounds, sizeof **times, ascending);
        printf("%.3f\n", times[i][rounds / 2]);
    }
    return 0;
}
