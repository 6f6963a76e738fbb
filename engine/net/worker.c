#include "net/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"

enum {
    OUTPUT_SIZE = 1024 * 1024,
};

struct launch {
    const struct sbx_worker *worker;
    const char **argv, **env, *directory;
    int code;
};

static int become_worker(void *argument)
{
    struct launch *launch = argument;
    sigset_t none;
    (void)sigemptyset(&none);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0 && setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        chdir(launch->directory) == 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
        dup2(launch->worker->outputs[0], STDOUT_FILENO) >= 0 &&
        dup2(launch->worker->outputs[1], STDERR_FILENO) >= 0) {
        (void)syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
        (void)sigprocmask(SIG_SETMASK, &none, NULL);
        (void)execve(launch->argv[0], (char *const *)launch->argv, (char *const *)launch->env);
    }
    launch->code = errno;
    return 1;
}

int sbx_worker_start(struct sbx_worker *worker, const char **argv, const char **env,
                     const char *directory, struct sbx_error *err)
{
    *worker = (struct sbx_worker){ 0, -1, { -1, -1 } };
    for (size_t i = 0; i < SBX_COUNT(worker->outputs); i++) {
        int fd = worker->outputs[i] = memfd_create("output", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if (fd < 0 || ftruncate(fd, OUTPUT_SIZE) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) < 0)
            return sbx_fail(err, errno, "run %s", argv[0]);
    }
    struct launch launch = { worker, argv, env, directory, 0 };
    pid_t pid = sbx_vfork(become_worker, &launch, 0);
    if (pid < 0)
        return sbx_fail(err, errno, "run %s", argv[0]);
    worker->pid = pid;
    if (launch.code || (worker->exited = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
        return sbx_fail(err, launch.code ? launch.code : errno, "run %s", argv[0]);
    return 0;
}

int sbx_worker_stop(struct sbx_worker *worker)
{
    int status = -1;
    if (worker->pid > 0) {
        (void)kill(-worker->pid, SIGKILL);
        status = sbx_reap(worker->pid);
        worker->pid = 0;
    }
    sbx_close(&worker->exited);
    sbx_close(&worker->outputs[0]);
    sbx_close(&worker->outputs[1]);
    return status;
}
