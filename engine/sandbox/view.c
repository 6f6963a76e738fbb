#include "sandbox/view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/mounts.h"
#include "sandbox/overlay.h"
#include "sandbox/step.h"

enum {
    ROOM_FOR_OVERLAYS = 500,
    MOST_MADE_AHEAD = 32 /* each takes a descriptor until it is attached */
};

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
    sem_t layers_tried;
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
        if (work->steps[i].part == part &&
            sbx_step_run(view, step, work->steps[i].mount, &place, err) < 0)
            return -err->code;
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

static void make_layers(struct work *work)
{
    const struct sbx_plan *plan = work->plan;
    sbx_autoplace struct sbx_place place = { .dir = -1 };
    for (int i = 0; i < plan->step_count; i++)
        if (work->steps[i].part == LAYERS &&
            (sbx_place_find(work->view->scratch, plan->steps[i].target, &place) < 0 ||
             sbx_place_fill(work->view->scratch, &plan->steps[i], &place) < 0))
            return;
    date_directories(work, LAYERS);
    work->layers_made = true;
}

static void make_leaves(struct work *work)
{
    const struct sbx_plan *plan = work->plan;
    for (int64_t i; work->layers_made && (i = work->next_leaf++) < plan->step_count;)
        if (work->steps[i].is_leaf)
            work->steps[i].mount =
                sbx_overlay_mount(work->view->scratch, &plan->steps[i], plan->guards);
}

/* Both threads run this. It reports nothing: what fails here is tried again by init alone. */
static void make_mounts(void *argument)
{
    struct work *work = argument;
    const struct sbx_plan *plan = work->plan;
    bool makes_layers = !atomic_exchange(&work->layers_taken, true);
    if (makes_layers) {
        make_layers(work);
        (void)sem_post(&work->layers_tried);
    }
    make_leaves(work);
    for (int64_t i; (i = work->next_other++) < plan->step_count;)
        if (work->steps[i].part == MOUNTS && stands_alone(&plan->steps[i]) &&
            work->made_ahead++ < MOST_MADE_AHEAD)
            work->steps[i].mount = sbx_step_mount(work->view, &plan->steps[i]);
    struct timespec deadline = sbx_timespec(sbx_now(CLOCK_MONOTONIC) + SBX_MILLISECOND);
    if (!makes_layers && sem_clockwait(&work->layers_tried, CLOCK_MONOTONIC, &deadline) == 0)
        make_leaves(work);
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
            work->steps[i].mount = sbx_step_overlay(view, plan, &plan->steps[i]);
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
    (void)sem_init(&work.layers_tried, 0, 0);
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
