#include "sandbox/step.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "sandbox/fuse.h"
#include "sandbox/mounts.h"
#include "sandbox/overlay.h"
#include "sandbox/wire.h"

static int clone_source(const struct sbx_view *view, const struct sbx_step *step, int64_t flags)
{
    sbx_autoclose int source = sbx_open(view->scratch, step->source, O_PATH | O_NOFOLLOW, 0);
    return source < 0 ? -1 : sbx_mount_clone(source, flags);
}

/* Its masks are binds of /dev/null, which must still open. */
static int clone_hosts_proc(void)
{
    if (sbx_mount_move(SBX_SCRATCH, SBX_SCRATCH_ASIDE) < 0)
        return -1;
    sbx_autoclose int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    sbx_autoclose int mount = proc < 0 ? -1 : sbx_mount_clone(proc, SBX_DEVICES | SBX_NO_EXEC);
    return mount < 0 || sbx_mount_move(SBX_SCRATCH_ASIDE, SBX_SCRATCH) < 0 ? -1
                                                                           : sbx_take_fd(&mount);
}

int sbx_step_mount(const struct sbx_view *view, const struct sbx_step *step)
{
    char mode[16];
    (void)snprintf(mode, sizeof mode, "%o", sbx_mode_or(step, 0755));
    const struct sbx_setting tmpfs[] = { { "mode", mode }, { 0 } };
    const struct sbx_setting devpts[] = { { "ptmxmode", "0666" }, { "mode", "0620" }, { 0 } };
    switch (step->op) {
    case SBX_TMPFS:
        return sbx_mount_new("tmpfs", tmpfs, step->flags);
    case SBX_DEVPTS:
        return sbx_mount_new("devpts", devpts, SBX_DEVICES | SBX_NO_EXEC);
    case SBX_PROC:
        return sbx_mount_new("proc", NULL, SBX_NO_EXEC);
    default:
        return step->held < 0 ? clone_source(view, step, step->flags)
                              : fcntl(view->held[step->held], F_DUPFD_CLOEXEC, 0);
    }
}

static int attach(int mount, const struct sbx_place *place)
{
    return mount < 0 ? -1 : sbx_mount_attach(mount, place->dir, place->name);
}

static int describe_failure(const struct sbx_step *step, int code, struct sbx_error *err)
{
    static const char *const actions[SBX_OP_COUNT] = {
        [SBX_DIRECTORY] = "make the directory",
        [SBX_FILE] = "make the file",
        [SBX_SYMLINK] = "make the link",
        [SBX_WHITEOUT] = "hide",
        [SBX_BIND] = "bind",
        [SBX_TMPFS] = "mount a tmpfs on",
        [SBX_PROC] = "mount",
        [SBX_DEVPTS] = "mount",
        [SBX_OVERLAY] = "mount an overlay on",
    };
    return sbx_fail(err, code, "%s %s", actions[step->op], step->target);
}

static void report_skipped(const struct sbx_view *view, const struct sbx_step *step, int code,
                           bool served_by_fuse)
{
    struct sbx_event event = { .kind = SBX_EVENT_SKIPPED,
                               .id = view->failed_step,
                               .code = served_by_fuse };
    (void)describe_failure(step, code, &event.error);
    sbx_wire_report(view->launcher, &event);
}

static int new_fuse_mount(struct sbx_view *view, const struct sbx_plan *plan,
                          const struct sbx_step *step)
{
    int mount = sbx_fuse_mount(step, &plan->fuse);
    int code = errno;
    if (view->leash < 0 && (plan->guards & SBX_SCOPE_SIGNALS) &&
        (view->leash = sbx_fuse_leash()) < 0) {
        sbx_close(&mount);
        return -1;
    }
    errno = code;
    return mount;
}

/* A layer has to be attached somewhere, so the server's mount goes in the scratch area. */
static int overlay_on_fuse(struct sbx_view *view, const struct sbx_plan *plan,
                           const struct sbx_step *step)
{
    char name[32];
    (void)snprintf(name, sizeof name, ".fuse%d", view->failed_step);
    struct sbx_place place = { .dir = view->scratch, .name = name };
    sbx_autoclose int lower = new_fuse_mount(view, plan, step);
    if (lower < 0 || mkdirat(view->scratch, name, 0755) < 0 || attach(lower, &place) < 0)
        return -1;
    struct sbx_step served = *step;
    served.source = name;
    return sbx_overlay_mount(view->scratch, &served, plan->guards);
}

int sbx_step_overlay(struct sbx_view *view, const struct sbx_plan *plan,
                     const struct sbx_step *step)
{
    int mount = step->flags & SBX_FUSE_WHOLE ? new_fuse_mount(view, plan, step)
                : step->flags & SBX_FUSE_LOWER
                    ? overlay_on_fuse(view, plan, step)
                    : sbx_overlay_mount(view->scratch, step, plan->guards);
    int code = errno;
    if (mount < 0 && code == EINVAL && step->source && plan->fuse.count > 0 &&
        !(step->flags & (SBX_FUSE_WHOLE | SBX_FUSE_LOWER))) {
        mount = overlay_on_fuse(view, plan, step);
        if (mount >= 0)
            report_skipped(view, step, code, true);
    }
    return mount < 0 ? -code : mount;
}

static int carry_out(const struct sbx_view *view, const struct sbx_step *step, int made,
                     struct sbx_place *place)
{
    sbx_autoclose int mount = made;
    if (sbx_place_find(view->scratch, step->target, place) < 0)
        return -1;
    switch (step->op) {
    case SBX_DIRECTORY:
    case SBX_FILE:
    case SBX_SYMLINK:
    case SBX_WHITEOUT:
        return sbx_place_fill(view->scratch, step, place);
    case SBX_OVERLAY:
        errno = -made;
        if (made < 0 && (step->flags & SBX_FALLBACK)) {
            report_skipped(view, step, -made, false);
            mount = clone_source(view, step, step->flags | SBX_READ_ONLY);
        }
        return attach(mount, place);
    default:
        mount = made < 0 ? sbx_step_mount(view, step) : made;
        if (mount < 0 && errno == EPERM && step->op == SBX_PROC && (step->flags & SBX_FALLBACK)) {
            report_skipped(view, step, errno, false);
            mount = clone_hosts_proc();
        }
        if (attach(mount, place) < 0)
            return -1;
        bool guarded = step->op == SBX_PROC && (step->flags & SBX_READ_ONLY);
        return guarded ? sbx_mount_guard_proc(mount) : 0;
    }
}

int sbx_step_run(const struct sbx_view *view, const struct sbx_step *step, int made,
                 struct sbx_place *place, struct sbx_error *err)
{
    if (carry_out(view, step, made, place) == 0)
        return 0;
    if (!(step->flags & SBX_OPTIONAL))
        return describe_failure(step, errno, err);
    report_skipped(view, step, errno, false);
    return 0;
}
