#include "client/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "client/words.h"

/* A library has the program inside; see image.c. The program itself has not. */
extern const char sbx_image_start[] __attribute__((weak));
extern const char sbx_image_end[] __attribute__((weak));

enum {
    MEMFD_EXECUTABLE = 0x10 /* from Linux 6.3 */
};

static int open_image(void)
{
    sbx_autoclose int fd = memfd_create("sbx", MFD_CLOEXEC | MFD_ALLOW_SEALING | MEMFD_EXECUTABLE);
    if (fd < 0 && errno == EINVAL)
        fd = memfd_create("sbx", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 ||
        sbx_write_all(fd, sbx_image_start, (size_t)(sbx_image_end - sbx_image_start)) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return -1;
    return sbx_lift(sbx_take_fd(&fd));
}

/* In a session of its own, so that a Ctrl-C which the client survives does not end it. */
static int spawn(pid_t *pid, const char *program, int socket)
{
    char *argv[] = { "sbx", "--launcher", SBX_DIALECT, NULL };
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t all;
    (void)sigemptyset(&none);
    (void)sigfillset(&all);
    (void)posix_spawnattr_init(&attributes);
    (void)posix_spawnattr_setsigmask(&attributes, &none);
    (void)posix_spawnattr_setsigdefault(&attributes, &all);
    (void)posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                    POSIX_SPAWN_SETSID);
    (void)posix_spawn_file_actions_init(&actions);
    int code = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!code)
        code = posix_spawn(pid, program, &actions, &attributes, argv, environ);
    (void)posix_spawn_file_actions_destroy(&actions);
    (void)posix_spawnattr_destroy(&attributes);
    return code;
}

int sbx_launcher_start(struct sbx_launcher *launcher, struct sbx_error *err)
{
    int ends[2];
    pid_t pid = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return sbx_fail(err, errno, "make a socket pair");
    sbx_autoclose int ours = sbx_lift(ends[0]);
    sbx_autoclose int theirs = ends[1];
    const char *program = sbx_image_start ? secure_getenv("SBX_PROGRAM") : "/proc/self/exe";
    bool is_inside = !program || !*program;
    sbx_autoclose int image = is_inside ? open_image() : -1;
    struct sbx_fd_path path = sbx_fd_path(image, NULL);
    int code =
        is_inside && image < 0 ? errno : spawn(&pid, is_inside ? path.text : program, theirs);
    if (code)
        return sbx_fail(err, code, "run %s",
                        is_inside ? "sbx from memory (SBX_PROGRAM can name an installed one)"
                                  : program);
    /* The client may reap its children itself, and the number then go to another. */
    launcher->process = sbx_lift((int)syscall(SYS_pidfd_open, pid, 0));
    launcher->socket = sbx_take_fd(&ours);
    return 0;
}

void sbx_launcher_finish(struct sbx_launcher *launcher)
{
    siginfo_t info;
    if (launcher->socket >= 0)
        (void)shutdown(launcher->socket, SHUT_RDWR);
    if (launcher->process >= 0)
        (void)TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)launcher->process, &info, WEXITED));
    sbx_close(&launcher->socket);
    sbx_close(&launcher->process);
}
