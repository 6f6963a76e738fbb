/*
 * churn COUNT MEGABYTES: a host with threads, signal handlers and much memory, which opens and
 * closes COUNT sandboxes. It prints what it holds after a tenth of them, and at the end.
 */
#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sbx.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

enum {
    THREADS = 4
};

struct shift {
    atomic_int next;
    int end;
    struct sbx_box *shared;
};

static void check(int passed, const char *what, const struct sbx_error *err)
{
    if (!passed) {
        (void)fprintf(stderr, "churn: %s: %s\n", what, err->text);
        exit(1);
    }
}

/* As many programs do, it reaps whatever child has ended. */
static void on_signal(int number)
{
    int saved = errno;
    while (number == SIGCHLD && waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    errno = saved;
}

static void echo(struct sbx_box *box, const char *word)
{
    struct sbx_error err = { 0 };
    struct sbx_result result;
    struct sbx_job_options options = { .input = word, .input_size = strlen(word) };
    int outcome = sbx_box_run(box, (const char *[]){ "tee", word, NULL }, &options, &result, &err);
    check(outcome == 0 && strcmp(result.output.data, word) == 0, "run", &err);
    free(result.output.data);
    free(result.errors.data);
}

static void interrupt_job(struct sbx_box *box)
{
    struct sbx_error err = { 0 };
    struct sbx_job *job;
    struct sbx_job_event event = { .stream = SBX_STDOUT };
    struct sbx_job_options options = { .rows = 24, .columns = 80 };
    check(sbx_box_spawn(box, (const char *[]){ "cat", NULL }, &options, &job, &err) == 0 &&
              sbx_job_write(job, "x\n", 2, &err) == 0 && sbx_job_resize(job, 5, 5, &err) == 0 &&
              sbx_job_signal(job, SIGTERM, &err) == 0,
          "spawn", &err);
    while (event.stream) {
        (void)poll(&(struct pollfd){ sbx_job_fd(job), POLLIN, 0 }, 1, -1);
        check(sbx_job_next(job, 0, &event, &err) >= 0, "next", &err);
    }
    check(event.status.signal == SIGTERM, "signal", &err);
    sbx_job_close(job);
}

static void review(struct sbx_box *box, const char *word)
{
    struct sbx_error err = { 0 };
    struct sbx_change *changes;
    struct sbx_bytes bytes;
    const char *paths[] = { word, NULL };
    int count = sbx_box_changes(box, paths, &changes, &err);
    check(count == 1 && strcmp(changes->relative, word) == 0 && strcmp(changes->kind, "added") == 0,
          "changes", &err);
    free(changes);
    check(sbx_box_read(box, word, &bytes, &err) == 0 && strcmp(bytes.data, word) == 0, "read",
          &err);
    free(bytes.data);
    check(sbx_box_discard(box, paths, &err) == 1, "discard", &err);
}

static void *work(void *argument)
{
    struct shift *shift = argument;
    for (int number; (number = shift->next++) < shift->end;) {
        struct sbx_error err = { 0 };
        struct sbx_box *box;
        struct sbx_job *left_running;
        char word[32];
        int reviewed = number % 10 == 0;
        (void)snprintf(word, sizeof word, "file%d", number);
        check(sbx_box_open(&box, reviewed ? "run" : "exec", NULL, NULL, &err) == 0, "open", &err);
        echo(box, word);
        if (reviewed) {
            review(box, word);
            interrupt_job(box);
            echo(shift->shared, word);
            review(shift->shared, word);
        }
        check(sbx_box_spawn(box, (const char *[]){ "cat", NULL }, NULL, &left_running, &err) == 0,
              "spawn", &err);
        check(sbx_box_close(box, NULL, &err) == 0, "close", &err);
        sbx_job_close(left_running);
    }
    return NULL;
}

static int count_entries(const char *path)
{
    int count = 0;
    DIR *directory = opendir(path);
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        count += entry->d_name[0] >= '0' && entry->d_name[0] <= '9';
    return directory && closedir(directory) == 0 ? count : -1;
}

static int count_lines(const char *path)
{
    int count = 0;
    FILE *file = fopen(path, "re");
    for (int byte; file && (byte = getc(file)) != EOF;)
        count += byte == '\n';
    return file && fclose(file) == 0 ? count : -1;
}

static void run_shift(int first, int end)
{
    struct sbx_error err = { 0 };
    struct shift shift = { first, end, NULL };
    pthread_t threads[THREADS];
    check(sbx_box_open(&shift.shared, "run", NULL, NULL, &err) == 0, "open", &err);
    for (int i = 0; i < THREADS; i++)
        check(pthread_create(&threads[i], NULL, work, &shift) == 0, "start a thread", &err);
    for (int i = 0; i < THREADS; i++)
        (void)pthread_join(threads[i], NULL);
    check(sbx_box_close(shift.shared, NULL, &err) == 0, "close", &err);
    struct mallinfo2 heap = mallinfo2();
    printf("fds %d mounts %d processes %d heap %zu\n", count_entries("/proc/self/fd"),
           count_lines("/proc/self/mountinfo"), count_entries("/proc"),
           heap.uordblks + heap.hblkhd);
}

int main(int argc, char **argv)
{
    if (argc != 3 || sbx_api_version() != SBX_API_VERSION)
        return 2;
    int count = (int)strtol(argv[1], NULL, 10);
    size_t size = (size_t)strtol(argv[2], NULL, 10) << 20;
    char *ballast = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (ballast == MAP_FAILED || setvbuf(stdout, NULL, _IONBF, 0) != 0)
        return 2;
    memset(ballast, 's', size);

    /* Without SA_RESTART, so every wait in the library gets interrupted. */
    struct sigaction action = { .sa_handler = on_signal };
    struct itimerval often = { { 0, 1000 }, { 0, 1000 } };
    (void)sigaction(SIGCHLD, &action, NULL);
    (void)sigaction(SIGALRM, &action, NULL);
    (void)setitimer(ITIMER_REAL, &often, NULL);
    run_shift(0, count / 10);
    run_shift(count / 10, count);
    return 0;
}
