#include "files/owner.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/child.h"
#include "base/fd.h"

struct call {
    long number, arguments[5], result;
    int error;
    uid_t uid;
    gid_t gid;
};

static int map_id(const char *file, unsigned id)
{
    char line[32];
    (void)snprintf(line, sizeof line, "%u %u 1", id, id);
    return sbx_write_setting(AT_FDCWD, file, line);
}

int sbx_map_own_ids(uid_t uid, gid_t gid)
{
    if (sbx_write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
        map_id("/proc/self/gid_map", gid) < 0)
        return -1;
    return map_id("/proc/self/uid_map", uid);
}

static int call_in_namespace(void *argument)
{
    struct call *call = argument;
    const long *a = call->arguments;
    if (sbx_map_own_ids(call->uid, call->gid) == 0) {
        call->result = syscall(call->number, a[0], a[1], a[2], a[3], a[4]);
        call->error = errno;
    }
    return 0;
}

long sbx_as_owner(long number, long a, long b, long c, long d, long e)
{
    long result = syscall(number, a, b, c, d, e);
    if (result >= 0 || errno != EACCES)
        return result;
    struct call call = { number, { a, b, c, d, e }, -1, EACCES, geteuid(), getegid() };
    pid_t pid = sbx_vfork(call_in_namespace, &call, CLONE_NEWUSER | CLONE_FILES);
    if (pid > 0)
        (void)sbx_reap(pid);
    errno = call.error;
    return call.result;
}
