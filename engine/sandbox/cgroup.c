#include "sandbox/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/fd.h"

/* v1 kills only one process of a group, so init has to learn of it and end the others. */
static int watch_memory(const char *group, struct sbx_error *err)
{
    char request[32];
    sbx_autoclose int dir = open(group, O_PATH | O_DIRECTORY | O_CLOEXEC);
    sbx_autoclose int control = openat(dir, "memory.oom_control", O_RDONLY | O_CLOEXEC);
    sbx_autoclose int alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    (void)snprintf(request, sizeof request, "%d %d", alarm, control);
    if (control < 0 || alarm < 0 || sbx_write_setting(dir, "cgroup.event_control", request) < 0)
        return sbx_fail(err, errno, "watch the memory of %s", group);
    return sbx_take_fd(&alarm);
}

int sbx_cgroups_open(struct sbx_cgroups *cgroups, const struct sbx_plan *plan,
                     struct sbx_error *err)
{
    if (plan->cgroups.count > (int64_t)SBX_COUNT(cgroups->files))
        return sbx_fail(err, E2BIG, "join more than %zu cgroups", SBX_COUNT(cgroups->files));
    for (cgroups->count = 0; cgroups->count < plan->cgroups.count; cgroups->count++) {
        const char *path = plan->cgroups.items[cgroups->count];
        cgroups->files[cgroups->count] = open(path, O_WRONLY | O_CLOEXEC);
        if (cgroups->files[cgroups->count] < 0)
            return sbx_fail(err, errno, "open %s", path);
    }
    cgroups->out_of_memory = plan->oom_cgroup ? watch_memory(plan->oom_cgroup, err) : -1;
    return plan->oom_cgroup && cgroups->out_of_memory < 0 ? -err->code : 0;
}

int sbx_cgroups_join(const struct sbx_cgroups *cgroups, struct sbx_error *err)
{
    for (int i = 0; i < cgroups->count; i++)
        if (sbx_write_all(cgroups->files[i], "0", 1) < 0)
            return sbx_fail(err, errno, "move the command into its cgroup");
    return 0;
}
