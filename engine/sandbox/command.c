#include "sandbox/command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"
#include "sandbox/descriptors.h"
#include "sandbox/privileges.h"

enum {
    STATUS_FAILED = 125,
    STATUS_NOT_RUNNABLE = 126,
    STATUS_NOT_FOUND = 127
};

struct launch {
    const struct sbx_command *command;
    const struct sbx_limits *limits;
    struct sbx_event *failure;
    int fds[SBX_MAX_FDS];
    int terminal;       /* the other side of a new one, or -1 */
    const char **words; /* the command line, with room for a shell before it */
    char program[PATH_MAX];
};

static int place_descriptors(struct launch *launch)
{
    const struct sbx_command *command = launch->command;
    /* The caller may have lowered its limit below a number that it had open. */
    struct rlimit files;
    (void)getrlimit(RLIMIT_NOFILE, &files);
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    /* A descriptor that sits where another belongs is first moved out of the way. */
    for (int i = 0; i < command->descriptor_count; i++) {
        int number = (int)command->descriptors[i].number;
        for (int later = i + 1; later < command->descriptor_count; later++)
            if (launch->fds[later] == number)
                launch->fds[later] = fcntl(number, F_DUPFD_CLOEXEC, 0);
        if (dup2(launch->fds[i], number) < 0 || fcntl(number, F_SETFD, 0) < 0)
            return -1;
    }
    return setrlimit(RLIMIT_NOFILE, &files);
}

static int open_terminal(const struct sbx_command *command, struct sbx_error *err)
{
    struct winsize size = { (unsigned short)command->rows, (unsigned short)command->columns, 0, 0 };
    sbx_autoclose int fd = sbx_open(AT_FDCWD, "/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK, 0);
    if (fd < 0 || ioctl(fd, TIOCSPTLCK, &(int){ 0 }) < 0 || ioctl(fd, TIOCSWINSZ, &size) < 0)
        return sbx_fail(err, errno, "make a terminal in the sandbox's /dev/pts");
    return sbx_take_fd(&fd);
}

static int take_terminal(int other_side)
{
    struct termios modes;
    int opened = ioctl(other_side, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    int fd = opened < 0 ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0 || setsid() < 0 || ioctl(fd, TIOCSCTTY, 0) < 0 || tcgetattr(fd, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    return tcsetattr(fd, TCSANOW, &modes) < 0 ? -1 : fd;
}

static int enter_group(int64_t group, int terminal)
{
    if (group == SBX_GROUP_SESSION)
        return setsid();
    /* A new terminal stands in for each standard stream that the command was not given. */
    for (int number = 0; group == SBX_GROUP_TERMINAL && number <= STDERR_FILENO; number++)
        if (fcntl(number, F_GETFD) != 0 && dup2(terminal, number) < 0)
            return -1;
    if (group == SBX_GROUP_TERMINAL)
        return 0;
    if (group != SBX_GROUP_SHARED && setpgid(0, 0) < 0)
        return -1;
    return group == SBX_GROUP_FOREGROUND ? tcsetpgrp(STDIN_FILENO, getpid()) : 0;
}

static void restore_signals(const struct sbx_command *command)
{
    sigset_t blocked;
    (void)sigemptyset(&blocked);
    for (int number = 1; number < NSIG; number++) {
        if ((uint64_t)command->ignored >> (number - 1) & 1)
            (void)signal(number, SIG_IGN);
        if ((uint64_t)command->blocked >> (number - 1) & 1)
            (void)sigaddset(&blocked, number);
    }
    (void)sigprocmask(SIG_SETMASK, &blocked, NULL);
}

/* Searches the command's own PATH, as a shell does; execvp would search init's. */
static int find_program(struct launch *launch)
{
    const char *name = launch->command->argv.items[0];
    const char *path = "/usr/local/bin:/usr/bin:/bin";
    for (const char **variable = launch->command->environment.items; *variable; variable++)
        if (strncmp(*variable, "PATH=", 5) == 0)
            path = *variable + 5;
    if (strchr(name, '/')) {
        int size = snprintf(launch->program, PATH_MAX, "%s", name);
        return size < PATH_MAX ? 0 : -ENAMETOOLONG;
    }
    int result = -ENOENT;
    for (const char *end = path; *end || end == path; path = end + 1) {
        struct stat st;
        end = strchrnul(path, ':');
        int size = snprintf(launch->program, PATH_MAX, "%.*s%s%s", (int)(end - path), path,
                            end > path ? "/" : "", name);
        if (size < PATH_MAX && stat(launch->program, &st) == 0 && !S_ISDIR(st.st_mode)) {
            if (access(launch->program, X_OK) == 0)
                return 0;
            result = -EACCES;
        }
        if (!*end)
            break;
    }
    return result;
}

static int prepare(struct launch *launch, struct sbx_error *err)
{
    const struct sbx_command *command = launch->command;
    /* Init is one of the processes that the kernel counts. */
    rlim_t processes = (rlim_t)launch->limits->max_processes + 1;
    if (sbx_privileges_shed() < 0)
        return sbx_fail(err, errno, "drop the capabilities");
    if (sbx_cgroups_join(&launch->limits->cgroups, err) < 0)
        return -err->code;
    if (processes && setrlimit(RLIMIT_NPROC, &(struct rlimit){ processes, processes }) < 0)
        return sbx_fail(err, errno, "limit the number of processes");
    if (chdir(command->directory) < 0)
        return sbx_fail(err, errno, "enter %s in the sandbox", command->directory);
    int terminal = launch->terminal < 0 ? 0 : take_terminal(launch->terminal);
    if (terminal < 0)
        return sbx_fail(err, errno, "give the command its terminal");
    if (place_descriptors(launch) < 0)
        return sbx_fail(err, errno, "give the command its descriptors");
    if (enter_group(command->group, terminal) < 0)
        return sbx_fail(err, errno, "give the command its process group");
    return 0;
}

static int become_command(void *argument)
{
    struct launch *launch = argument;
    struct sbx_event *failure = launch->failure;
    char *const *environment = (char *const *)launch->command->environment.items;
    if (prepare(launch, &failure->error) < 0)
        _exit(1);
    int code = -find_program(launch);
    if (!code) {
        restore_signals(launch->command);
        (void)execve(launch->program, (char *const *)launch->words + 1, environment);
        if (errno == ENOEXEC) {
            launch->words[0] = "/bin/sh";
            launch->words[1] = launch->program;
            (void)execve(launch->words[0], (char *const *)launch->words, environment);
        }
        code = errno;
    }
    failure->code = code == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE;
    (void)sbx_fail(&failure->error, code, "run %s", launch->command->argv.items[0]);
    _exit(1);
}

static pid_t launch_process(struct launch *launch)
{
    const struct sbx_strings *argv = &launch->command->argv;
    size_t size = ((size_t)argv->count + 2) * sizeof *argv->items;
    launch->words = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pid_t pid = -1;
    if (launch->words != MAP_FAILED) {
        memcpy(launch->words + 1, argv->items, (size_t)argv->count * sizeof *argv->items);
        pid = sbx_vfork(become_command, launch, SIGCHLD);
        (void)munmap(launch->words, size);
    }
    if (pid < 0)
        (void)sbx_fail(&launch->failure->error, errno, "start %s", argv->items[0]);
    return pid;
}

int sbx_command_start(struct sbx_process *process, const struct sbx_command *command,
                      const int *fds, const struct sbx_limits *limits, struct sbx_event *failure)
{
    struct launch launch = { .command = command, .limits = limits, .failure = failure };
    int confined[SBX_MAX_FDS];
    int count = 0;
    *process = (struct sbx_process){
        .id = (int)command->id, .group = command->group, .terminal = -1, .input = -1, .shown = -1
    };
    failure->code = STATUS_FAILED;
    if (command->group == SBX_GROUP_TERMINAL &&
        (process->terminal = open_terminal(command, &failure->error)) < 0)
        return process->terminal;
    launch.terminal = process->terminal;

    for (; count < command->descriptor_count; count++) {
        const struct sbx_descriptor *descriptor = &command->descriptors[count];
        int fd = sbx_descriptor_confine(fds[count], descriptor->path, &failure->error);
        if (fd < 0)
            break;
        launch.fds[count] = confined[count] = fd;
        if (descriptor->number != STDIN_FILENO)
            continue;
        if (command->group >= SBX_GROUP_BACKGROUND) {
            process->terminal = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        } else if (lseek(fd, 0, SEEK_CUR) >= 0) {
            process->input = fcntl(fds[count], F_DUPFD_CLOEXEC, 0);
            process->shown = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        }
    }
    if (!failure->error.code)
        process->pid = launch_process(&launch);
    while (count > 0)
        sbx_close(&confined[--count]);
    if (failure->error.code)
        sbx_command_finish(process);
    return -failure->error.code;
}

void sbx_command_drain(int pipe)
{
    char block[16384];
    if (sbx_fork(0) != 0)
        return;
    sbx_close_others(pipe);
    (void)fcntl(pipe, F_SETFL, 0);
    while (read(pipe, block, sizeof block) > 0)
        continue;
    _exit(0);
}

void sbx_command_finish(struct sbx_process *process)
{
    /* The caller's next command reads on from where this one stopped. */
    if (process->shown >= 0)
        (void)lseek(process->input, lseek(process->shown, 0, SEEK_CUR), SEEK_SET);
    sbx_close(&process->terminal);
    sbx_close(&process->input);
    sbx_close(&process->shown);
    process->pid = 0;
}
