#include "sandbox/view.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "files/contents.h"
#include "files/xattrs.h"
#include "sandbox/fuse.h"
#include "sandbox/leaves.h"
#include "sandbox/mounts.h"
#include "sandbox/overlay.h"
#include "sandbox/wire.h"

/* The sandbox's root directory, in the scratch area. */
#define ROOT ".root"

/* A step's target, as a directory and a name in it. The directory stays open for the next step. */
struct place {
    int dir;
    const char *name;
    char directory[sizeof ROOT + PATH_MAX];
};

static void close_place(struct place *place)
{
    sbx_close(&place->dir);
}

#define autoclose_place __attribute__((cleanup(close_place)))

static bool in_scratch(const struct sbx_step *step)
{
    return step->target[0] != '/';
}

static int find_place(const struct sbx_view *view, const char *target, struct place *place)
{
    char directory[sizeof place->directory] = ".";
    const char *slash = strrchr(target, '/');
    bool is_root = strcmp(target, "/") == 0;
    place->name = is_root ? ROOT : slash ? slash + 1 : target;
    if (slash && slash - target >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    if (slash && !is_root)
        *(char *)mempcpy(stpcpy(directory, target[0] == '/' ? ROOT : ""), target,
                         (size_t)(slash - target)) = '\0';
    if (place->dir < 0 || strcmp(directory, place->directory) != 0) {
        close_place(place);
        (void)stpcpy(place->directory, directory);
        place->dir = sbx_open(view->scratch, directory, O_PATH | O_DIRECTORY, 0);
    }
    return place->dir;
}

static int set_mtime(const struct place *place, int64_t mtime)
{
    struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, sbx_timespec(mtime) };
    return mtime == -1 ? 0 : utimensat(place->dir, place->name, times, AT_SYMLINK_NOFOLLOW);
}

static mode_t mode_or(const struct sbx_step *step, mode_t usual)
{
    return step->mode < 0 ? usual : (mode_t)step->mode;
}

/* Gives a new file or directory the step's owner and mode, and SOURCE's xattrs if that is open. */
static int set_attributes(int fd, const struct sbx_step *step, int source)
{
    if ((step->uid >= 0 || step->gid >= 0) && fchown(fd, (uid_t)step->uid, (gid_t)step->gid) < 0)
        return -1;
    /* This is a stand-in, and tmpfs cannot hold every kind of attribute. */
    if (source >= 0)
        (void)sbx_xattrs_copy((struct sbx_file){ source, NULL }, (struct sbx_file){ fd, NULL });
    return step->mode < 0 ? 0 : fchmod(fd, (mode_t)step->mode);
}

static int make_directory(const struct sbx_view *view, const struct sbx_step *step,
                          const struct place *place)
{
    mode_t mode = mode_or(step, 0755);
    if (mkdirat(place->dir, place->name, mode) < 0)
        return errno == EEXIST ? 0 : -1;
    if (!step->source && step->uid < 0 && step->gid < 0 && !(mode & (S_ISUID | S_ISGID)))
        return 0;
    sbx_autoclose int fd = sbx_open(place->dir, place->name, O_RDONLY | O_DIRECTORY, 0);
    sbx_autoclose int source =
        step->source ? sbx_open(view->scratch, step->source, O_RDONLY | O_DIRECTORY, 0) : -1;
    return fd < 0 ? -1 : set_attributes(fd, step, source);
}

static int make_file(const struct sbx_view *view, const struct sbx_step *step,
                     const struct place *place)
{
    struct stat st = { 0 };
    sbx_autoclose int source = -1;
    if (!step->source && !step->text && step->uid < 0 && step->gid < 0) /* as a mount point is */
        return mknodat(place->dir, place->name, S_IFREG | mode_or(step, 0644), 0) < 0
                   ? -1
                   : set_mtime(place, step->mtime);
    if (step->source) {
        source = sbx_open(view->scratch, step->source, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
        if (source < 0 || fstat(source, &st) < 0)
            return -1;
    }
    sbx_autoclose int fd =
        sbx_open(place->dir, place->name, O_WRONLY | O_CREAT | O_EXCL, mode_or(step, 0644));
    if (fd < 0 || (S_ISREG(st.st_mode) && sbx_copy_contents(source, fd, &st) < 0) ||
        (step->text && sbx_write_all(fd, step->text, strlen(step->text)) < 0) ||
        set_attributes(fd, step, source) < 0)
        return -1;
    return set_mtime(place, step->mtime);
}

static int make_symlink(const struct sbx_step *step, const struct place *place)
{
    if (symlinkat(step->text ? step->text : "", place->dir, place->name) < 0)
        return -1;
    if (step->uid >= 0 && fchownat(place->dir, place->name, (uid_t)step->uid, (gid_t)step->gid,
                                   AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return set_mtime(place, step->mtime);
}

/* Another name for the first is quicker to make than another file. */
static int make_whiteouts(const struct sbx_step *step, const struct place *place)
{
    char names[2][NAME_MAX + 1] = { "" };
    sbx_autoclose int dir = sbx_open(place->dir, place->name, O_PATH | O_DIRECTORY, 0);
    for (const char *next = step->text ? step->text : ""; dir >= 0 && *next; next += *next == '/') {
        size_t size = strcspn(next, "/");
        char *name = names[names[0][0] != '\0'];
        errno = ENAMETOOLONG;
        if (size > NAME_MAX)
            return -1;
        *(char *)mempcpy(name, next, size) = '\0';
        next += size;
        if ((name == names[0] ? mknodat(dir, name, S_IFCHR, 0)
                              : linkat(dir, names[0], dir, name, 0)) < 0)
            return -1;
    }
    return dir < 0 ? -1 : 0;
}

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
    (void)snprintf(mode, sizeof mode, "%o", mode_or(step, 0755));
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

static int attach(int mount, const struct place *place)
{
    sbx_autoclose int target =
        mount < 0 ? -1 : sbx_open(place->dir, place->name, O_PATH | O_NOFOLLOW, 0);
    return target < 0 ? -1 : sbx_mount_attach(mount, target);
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
    struct place place = { .dir = view->scratch, .name = name };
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

/* OVERLAY is the step's mount if it is an overlay, or the negative errno that refused it. */
static int run_step(const struct sbx_view *view, const struct sbx_step *step, int overlay,
                    struct place *place)
{
    sbx_autoclose int mount = step->op == SBX_OVERLAY ? overlay : -1;
    if (find_place(view, step->target, place) < 0)
        return -1;
    switch (step->op) {
    case SBX_DIRECTORY:
        return make_directory(view, step, place);
    case SBX_FILE:
        return make_file(view, step, place);
    case SBX_SYMLINK:
        return make_symlink(step, place);
    case SBX_WHITEOUT:
        return make_whiteouts(step, place);
    case SBX_OVERLAY:
        errno = -overlay;
        if (overlay < 0 && (step->flags & SBX_FALLBACK)) {
            report_skipped(view, step, -overlay, false);
            mount = clone_source(view, step, step->flags | SBX_READ_ONLY);
        }
        return attach(mount, place);
    default:
        mount = new_mount(view, step);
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

static int run_steps(struct sbx_view *view, const struct sbx_plan *plan, const int *overlays,
                     struct sbx_error *err)
{
    autoclose_place struct place place = { .dir = -1 };
    for (int i = 0; i < plan->step_count; i++) {
        const struct sbx_step *step = &plan->steps[i];
        view->failed_step = i;
        if (in_scratch(step) != !overlays ||
            run_step(view, step, overlays ? overlays[i] : -1, &place) == 0)
            continue;
        if (!(step->flags & SBX_OPTIONAL))
            return describe_failure(step, errno, err);
        report_skipped(view, step, errno, false);
    }
    view->failed_step = -1;
    return 0;
}

/* Filling a directory changes its time, so that is set once all are full. */
static void date_directories(const struct sbx_view *view, const struct sbx_plan *plan)
{
    autoclose_place struct place place = { .dir = -1 };
    for (const struct sbx_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->op != SBX_DIRECTORY || step->mtime == -1 || !in_scratch(step))
            continue;
        if (find_place(view, step->target, &place) >= 0)
            (void)set_mtime(&place, step->mtime);
    }
}

static int run_plan(struct sbx_view *view, const struct sbx_plan *plan, struct sbx_error *err)
{
    if (run_steps(view, plan, NULL, err) < 0)
        return -err->code;
    date_directories(view, plan);

    size_t size = sizeof(int) * ((size_t)plan->step_count + 1);
    int *overlays = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (overlays == MAP_FAILED || fchdir(view->descriptors) < 0)
        return sbx_fail(err, errno, "prepare the overlays");
    sbx_overlays_mount_leaves(view->scratch, plan, overlays);
    /* Last to first: the kernel objects to an upper layer inside one that is already in use. */
    for (int64_t i = plan->step_count - 1; i >= 0; i--) {
        view->failed_step = (int)i;
        if (plan->steps[i].op == SBX_OVERLAY && overlays[i] < 0)
            overlays[i] = new_overlay(view, plan, &plan->steps[i]);
    }
    int result = run_steps(view, plan, overlays, err);
    (void)munmap(overlays, size);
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
    if (view->scratch < 0 || sbx_mount_attach(view->scratch, place) < 0 ||
        mkdirat(view->scratch, ROOT, 0755) < 0)
        return sbx_fail(err, errno, "mount a tmpfs");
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

    sbx_autoclose int root = sbx_open(view->scratch, ROOT, O_PATH | O_DIRECTORY, 0);
    sbx_close(&view->scratch);
    sbx_close(&view->descriptors);
    if (root < 0 || sbx_mount_pivot(root) < 0)
        return sbx_fail(err, errno, "switch to the sandbox's root directory");
    return 0;
}
