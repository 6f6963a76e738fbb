#include "sandbox/view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/fuse.h"
#include "sandbox/mounts.h"
#include "sandbox/overlay.h"
#include "sandbox/place.h"
#include "sandbox/wire.h"

enum {
    ROOM_FOR_OVERLAYS = 500,
    MOST_MADE_AHEAD = 32 /* each takes a descriptor until it is attached */
};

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

static int new_mount(const struct sbx_view *view, const struct sbx_step *step)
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

/* Returns the step's overlay, or the negative errno that refused it. */
static int new_overlay(struct sbx_view *view, const struct sbx_plan *plan,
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

/* MADE is the step's mount if it has one already. For an overlay, it is else a negative errno. */
static int run_step(const struct sbx_view *view, const struct sbx_step *step, int made,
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
        mount = made < 0 ? new_mount(view, step) : made;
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

/* The steps of a plan in the order in which they run. The middle two can run side by side. */
enum part {
    TOPS,    /* directly in the scratch area */
    LAYERS,  /* the directories below one that holds an overlay's upper layer */
    PATCHES, /* the rest of the scratch area */
    MOUNTS,  /* in the sandbox */
};

struct progress {
    int mount; /* once it is made; else negative */
    enum part part;
    bool is_leaf; /* an overlay of the kernel's, with no other below it */
};

struct work {
    struct sbx_view *view;
    const struct sbx_plan *plan;
    struct progress *steps;
    atomic_bool layers_taken, layers_made;
    _Atomic int64_t next_leaf, next_other, made_ahead;
};

static bool is_below(const char *path, const char *directory, size_t size)
{
    return path && strncmp(path, directory, size) == 0 && path[size] == '/';
}

static void divide(struct work *work)
{
    const struct sbx_step *steps = work->plan->steps;
    const char *upper = NULL;
    for (int64_t i = work->plan->step_count - 1; i >= 0; i--) {
        const struct sbx_step *step = &steps[i];
        bool is_leaf =
            step->op == SBX_OVERLAY && !(step->flags & (SBX_FUSE_LOWER | SBX_FUSE_WHOLE));
        size_t size = is_leaf && step->target[1] ? strlen(step->target) : 0;
        for (int64_t later = i + 1; is_leaf && later < work->plan->step_count; later++)
            is_leaf = steps[later].op != SBX_OVERLAY ||
                      !is_below(steps[later].target, step->target, size);
        work->steps[i] = (struct progress){ -1, step->target[0] == '/' ? MOUNTS : TOPS, is_leaf };
        upper = is_leaf && step->upper ? step->upper : upper;
    }
    for (int64_t i = 0; i < work->plan->step_count; i++) {
        /* Its layer may be half made when the mate gets there. */
        if (steps[i].upper && !is_below(upper, steps[i].upper, strcspn(steps[i].upper, "/")))
            work->steps[i].is_leaf = false;
        size_t size = strcspn(steps[i].target, "/");
        if (size > 0 && steps[i].target[size])
            work->steps[i].part =
                steps[i].op == SBX_DIRECTORY && is_below(upper, steps[i].target, size) ? LAYERS
                                                                                       : PATCHES;
    }
}

/* Filling a directory changes its time, so that is set once all are full. */
static void date_directories(const struct work *work, enum part part)
{
    sbx_autoplace struct sbx_place place = { .dir = -1 };
    for (int i = 0; i < work->plan->step_count; i++) {
        const struct sbx_step *step = &work->plan->steps[i];
        if (work->steps[i].part == part && step->op == SBX_DIRECTORY && step->mtime != -1 &&
            sbx_place_find(work->view->scratch, step->target, &place) >= 0)
            (void)sbx_place_date(&place, step->mtime);
    }
}

static int run_part(const struct work *work, enum part part, struct sbx_error *err)
{
    struct sbx_view *view = work->view;
    sbx_autoplace struct sbx_place place = { .dir = -1 };
    for (int i = 0; i < work->plan->step_count; i++) {
        const struct sbx_step *step = &work->plan->steps[i];
        view->failed_step = i;
        if (work->steps[i].part != part || run_step(view, step, work->steps[i].mount, &place) == 0)
            continue;
        if (!(step->flags & SBX_OPTIONAL))
            return describe_failure(step, errno, err);
        report_skipped(view, step, errno, false);
    }
    view->failed_step = -1;
    return 0;
}

/* Whether it is a mount that needs nothing from any other step. */
static bool stands_alone(const struct sbx_step *step)
{
    return step->op == SBX_TMPFS || step->op == SBX_DEVPTS || step->op == SBX_PROC ||
           (step->op == SBX_BIND && step->source && step->source[0] == '/');
}

/* Both threads run this. It reports nothing: what fails here is tried again by init alone. */
static void make_mounts(void *argument)
{
    struct work *work = argument;
    const struct sbx_plan *plan = work->plan;
    int scratch = work->view->scratch;
    if (!atomic_exchange(&work->layers_taken, true)) {
        sbx_autoplace struct sbx_place place = { .dir = -1 };
        for (int i = 0; i < plan->step_count; i++)
            if (work->steps[i].part == LAYERS &&
                (sbx_place_find(scratch, plan->steps[i].target, &place) < 0 ||
                 sbx_place_fill(scratch, &plan->steps[i], &place) < 0))
                return;
        date_directories(work, LAYERS);
        work->layers_made = true;
    }
    for (int64_t i; work->layers_made && (i = work->next_leaf++) < plan->step_count;) {
        if (work->steps[i].is_leaf)
            work->steps[i].mount = sbx_overlay_mount(scratch, &plan->steps[i], plan->guards);
    }
    for (int64_t i; (i = work->next_other++) < plan->step_count;)
        if (work->steps[i].part == MOUNTS && stands_alone(&plan->steps[i]) &&
            work->made_ahead++ < MOST_MADE_AHEAD)
            work->steps[i].mount = new_mount(work->view, &plan->steps[i]);
}

static int run_parts(struct work *work, struct sbx_error *err)
{
    struct sbx_view *view = work->view;
    const struct sbx_plan *plan = work->plan;
    divide(work);
    if (run_part(work, TOPS, err) < 0)
        return -err->code;
    sbx_mate_give(&view->mate, make_mounts, work);
    if (run_part(work, PATCHES, err) < 0)
        return -err->code;
    date_directories(work, PATCHES);
    make_mounts(work);
    sbx_mate_finish(&view->mate);
    if (!work->layers_made && run_part(work, LAYERS, err) < 0)
        return -err->code;
    date_directories(work, TOPS);
    /* Last to first: the kernel objects to an upper layer inside one that is already in use. */
    for (int64_t i = plan->step_count - 1; i >= 0; i--) {
        view->failed_step = (int)i;
        if (plan->steps[i].op == SBX_OVERLAY && work->steps[i].mount < 0)
            work->steps[i].mount = new_overlay(view, plan, &plan->steps[i]);
    }
    return run_part(work, MOUNTS, err);
}

static int run_plan(struct sbx_view *view, const struct sbx_plan *plan, struct sbx_error *err)
{
    size_t size = sizeof(struct progress) * ((size_t)plan->step_count + 1);
    struct work work = { .view = view, .plan = plan };
    work.steps = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (work.steps == MAP_FAILED || fchdir(view->descriptors) < 0)
        return sbx_fail(err, errno, "prepare the overlays");
    int result = run_parts(&work, err);
    sbx_mate_finish(&view->mate);
    (void)munmap(work.steps, size);
    return result;
}

int sbx_view_prepare(struct sbx_view *view, struct sbx_error *err)
{
    const struct sbx_setting settings[] = { { "mode", "0755" }, { 0 } };
    view->descriptors = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* Layers must be attached somewhere, and no step has a use for the host's /proc. */
    sbx_autoclose int place = open(SBX_SCRATCH, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (view->descriptors < 0 || place < 0)
        return sbx_fail(err, errno, "open /proc");
    view->scratch = sbx_mount_new("tmpfs", settings, 0);
    if (view->scratch < 0 || sbx_mount_attach(view->scratch, place, "") < 0 ||
        mkdirat(view->scratch, SBX_ROOT, 0755) < 0)
        return sbx_fail(err, errno, "mount a tmpfs");
    /* A table of descriptors that two threads share takes milliseconds to enlarge. */
    (void)close(fcntl(view->scratch, F_DUPFD_CLOEXEC, ROOM_FOR_OVERLAYS));
    sbx_mate_start(&view->mate);
    return 0;
}

void sbx_view_end(struct sbx_view *view)
{
    if (view->held) /* else it was never built */
        sbx_close(&view->leash);
}

int sbx_view_build(struct sbx_view *view, const struct sbx_plan *plan, struct sbx_error *err)
{
    /* Every overlay is open at once. Commands must get the caller's own limit and umask. */
    struct rlimit files;
    (void)getrlimit(RLIMIT_NOFILE, &files);
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    mode_t mask = umask(0);
    view->held = plan->held;
    view->leash = -1;
    if (run_plan(view, plan, err) < 0)
        return -err->code;
    (void)umask(mask);
    (void)setrlimit(RLIMIT_NOFILE, &files);

    sbx_autoclose int root = sbx_open(view->scratch, SBX_ROOT, O_PATH | O_DIRECTORY, 0);
    sbx_close(&view->scratch);
    sbx_close(&view->descriptors);
    if (root < 0 || sbx_mount_pivot(root) < 0)
        return sbx_fail(err, errno, "switch to the sandbox's root directory");
    return 0;
}
