#include "files/janitor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"
#include "files/listing.h"
#include "files/remove.h"

enum {
    PATIENCE_MILLISECONDS = 30000
};

static int remove_cgroup(const char *path)
{
    sbx_autoclose int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -1;
    struct sbx_listing listing;
    sbx_listing_start(&listing, fd);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));)
        if (entry->d_type == DT_DIR)
            (void)unlinkat(fd, entry->d_name, AT_REMOVEDIR);
    return rmdir(path);
}

int sbx_remove_litter(const char *path, enum sbx_litter kind)
{
    return kind == SBX_LITTER_CGROUP ? remove_cgroup(path) : sbx_remove_tree(AT_FDCWD, path);
}

static _Noreturn void wait_and_remove(int leash, const char *path, enum sbx_litter kind)
{
    char byte;
    (void)prctl(PR_SET_NAME, "janitor");
    sbx_close_others(leash);
    (void)sbx_read_all(leash, &byte, 1);
    /* After a kill the sandbox's processes are still dying, and nothing tells us when they are. */
    for (unsigned pause = 1; sbx_remove_litter(path, kind) < 0; pause *= 2) {
        if ((errno != EBUSY && errno != ENOTEMPTY) || pause > PATIENCE_MILLISECONDS)
            _exit(1);
        (void)usleep(pause * 1000);
    }
    _exit(0);
}

int sbx_janitor_start(struct sbx_janitor *janitor, const char *path, enum sbx_litter kind,
                      struct sbx_error *err)
{
    int ends[2];
    char own_path[PATH_MAX]; /* the child may not get the memory that PATH is in */
    if (snprintf(own_path, sizeof own_path, "%s", path) >= (int)sizeof own_path)
        return sbx_fail(err, ENAMETOOLONG, "start the process that removes %s", path);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return sbx_fail(err, errno, "make a pipe");
    sbx_autoclose int theirs = ends[0];
    sbx_autoclose int ours = ends[1];
    pid_t pid = sbx_fork(0);
    if (pid < 0)
        return sbx_fail(err, errno, "start the process that removes %s", path);
    if (pid == 0)
        wait_and_remove(theirs, own_path, kind);
    janitor->pid = pid;
    sbx_send_to_other_cpu(pid);
    /* A signal to the whole job must miss it. */
    (void)setpgid(janitor->pid, janitor->pid);
    janitor->leash = sbx_take_fd(&ours);
    return 0;
}

void sbx_janitor_finish(struct sbx_janitor *janitor)
{
    sbx_close(&janitor->leash);
    if (janitor->pid > 0)
        (void)sbx_reap(janitor->pid);
    janitor->pid = 0;
}
