#include "sandbox/leaves.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "base/child.h"
#include "sandbox/overlay.h"

enum {
    LEFT = -1,
    WANTED = -2,
    FEWEST_WORTH_SHARING = 4
};

struct share {
    int scratch;
    const struct sbx_plan *plan;
    int *mounts;
    _Atomic int64_t next;
};

/* Both processes have the one errno, so neither may look at it. */
static int mount_some(void *argument)
{
    struct share *share = argument;
    for (int64_t i; (i = share->next++) < share->plan->step_count;)
        if (share->mounts[i] == WANTED)
            share->mounts[i] =
                sbx_overlay_mount(share->scratch, &share->plan->steps[i], share->plan->guards);
    return 0;
}

/* A mount's step comes before the steps of those below it. */
static bool is_leaf(const struct sbx_plan *plan, const struct sbx_step *step)
{
    size_t size = strcmp(step->target, "/") == 0 ? 0 : strlen(step->target);
    for (const struct sbx_step *it = step + 1; it < plan->steps + plan->step_count; it++)
        if (it->op == SBX_OVERLAY && strncmp(it->target, step->target, size) == 0 &&
            it->target[size] == '/')
            return false;
    return true;
}

void sbx_overlays_mount_leaves(int scratch, const struct sbx_plan *plan, int *mounts)
{
    _Alignas(16) char stack[32 * 1024];
    struct share share = { scratch, plan, mounts, 0 };
    int count = 0;
    for (int64_t i = 0; i < plan->step_count; i++) {
        const struct sbx_step *step = &plan->steps[i];
        bool wanted = step->op == SBX_OVERLAY &&
                      !(step->flags & (SBX_FUSE_LOWER | SBX_FUSE_WHOLE)) && is_leaf(plan, step);
        mounts[i] = wanted ? WANTED : LEFT;
        count += wanted;
    }
    pid_t mate = count < FEWEST_WORTH_SHARING
                     ? -1
                     : sbx_clone(mount_some, &share, CLONE_FILES | CLONE_FS, stack + sizeof stack);
    if (mate < 0)
        return;
    sbx_send_to_other_cpu(mate);
    (void)mount_some(&share);
    (void)sbx_reap(mate);
}
