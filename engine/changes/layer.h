/*
 * A layer on disk, and a scan of it.
 *
 *     sbx_layer_open, sbx_scan, mark nodes SBX_SELECTED, then sbx_apply or sbx_discard
 *
 * After either, and after sbx_settle, the tree is out of date. The caller holds the lock.
 */
#ifndef SBX_LAYER_H
#define SBX_LAYER_H

#include "changes/cursor.h"
#include "changes/map.h"
#include "sandbox/plan.h"

struct sbx_layer {
    int files;   /* the changed files, under their absolute paths; a top-level .sbx is not one */
    int records; /* holds `base`, `staged` and `spare` */
    int host;
    uint64_t seed;    /* of the nodes' keys; secret from the sandbox */
    int64_t since;    /* when the run began */
    bool privileged;  /* made with trusted.* attributes, by a user who can own anything */
    bool displaced;   /* holds the host's own files, in which nothing is overlayfs's */
    bool copy_always; /* an apply renames nothing out of it */
    bool lasting;     /* it spans many runs, so each entry counts from when it was made */
    bool running;     /* it mirrors a run that goes on, so its records outlast its entries */
    uid_t uid;        /* of the user who made it; sbx_layer_open finds this and the next */
    gid_t gid;
    bool as_root;  /* that user appeared as root */
    bool apart;    /* `files` is on another mount than `records` */
    bool markless; /* its filesystem refuses overlayfs's attributes */
    bool by_fuse;  /* see fuse_marks.h */
    struct {
        int64_t start, end;
    } excused[64]; /* a ctime in one of these periods is the work of an undo */
    struct sbx_map base;
    struct sbx_tree tree;
};

/* The other fields must be set, and the descriptors -1. Close it even if this fails. */
int sbx_layer_open(struct sbx_layer *layer, const char *files, const char *records,
                   struct sbx_error *err);
void sbx_layer_close(struct sbx_layer *layer);

struct sbx_scan_options {
    struct sbx_strings hidden;    /* the host's entries at and below these are never deleted */
    struct sbx_strings protected; /* nothing at or below these is ever applied */
    struct sbx_strings overlays;  /* where the layer was mounted */
    struct sbx_strings steady;    /* directories that are the same as when the run began */
};

int sbx_scan(struct sbx_layer *layer, const struct sbx_scan_options *options,
             struct sbx_error *err);

/*
 * Drops what is no change, and records the state of the host for what is. With FOR_RUN, the layer
 * is also made fit to be mounted again.
 */
int sbx_settle(struct sbx_layer *layer, bool for_run, struct sbx_error *err);

int sbx_discard(struct sbx_layer *layer, struct sbx_error *err);

/* Whether the selected changes cannot be applied unless NODE is forced. Weigh the selection first.
 */
bool sbx_blocks(const struct sbx_node *node);

/*
 * Puts the selected changes on the host, and what they displace in TO, which need not be scanned.
 * At every moment each version of a file is on the host or in one of the two layers. After a
 * failure or a kill, call sbx_sweep and settle both; then either can be applied.
 */
int sbx_apply(struct sbx_layer *from, struct sbx_layer *to, struct sbx_error *err);

/* Removes the temporary files that an interrupted apply of this layer left on the host. */
int sbx_sweep(struct sbx_layer *layer, struct sbx_error *err);

/*
 * Copies a scanned layer into the empty DIRECTORY, in a form that needs no overlay attribute.
 * Returns how many entries lost xattrs that the filesystem there cannot hold.
 */
int sbx_layer_clone(struct sbx_layer *layer, const char *directory, struct sbx_error *err);

/* Replaces or adds the file NAME in the layer's directory NODE. */
int sbx_layer_write(struct sbx_layer *layer, uint32_t node, const char *name, const char *bytes,
                    size_t size, mode_t mode, struct sbx_error *err);

/* For the files of this directory only. Those that give -1 set errno. */

/* Opens a layer's top directory. One in memory is reached through a link in /proc. */
int sbx_layer_open_top(const char *path);

/* A free name in the layer's own filesystem, where an entry is made whole before it is moved in. */
int sbx_layer_spare(const struct sbx_layer *layer, struct sbx_file *spare);

/* Makes the directory TO in the layer, with the attributes of LIKE. */
int sbx_layer_make_directory(const struct sbx_layer *layer, struct sbx_file like,
                             struct sbx_file to);

/* Makes TO in the layer a copy of the file FROM, in place of any other file. */
int sbx_layer_copy(const struct sbx_layer *layer, struct sbx_file from, const struct statx *st,
                   struct sbx_file to);

/* Gives every deletion in an opaque directory its own whiteout, so that entries can be taken out.
 */
int sbx_layer_open_up(struct sbx_layer *layer, struct sbx_error *err);

/* Where the layer is markless, an entry of this name says that its directory is opaque. */
#define SBX_OPAQUE_ENTRY ".sbx-opaque-directory"

/* Gives DIRECTORY one of overlayfs's attributes, or what stands for it. */
int sbx_layer_mark(const struct sbx_layer *layer, struct sbx_file directory, const char *key,
                   const void *value, size_t size);

/* Returns 1 if the open directory DIR is marked as opaque, 0 if not, or -1. */
int sbx_layer_is_opaque(const struct sbx_layer *layer, int dir);
int sbx_layer_clear_opaque(const struct sbx_layer *layer, struct sbx_file directory);

/* The name of an entry that is such a mark, and so no change; or NULL. */
const char *sbx_layer_opaque_entry(const struct sbx_layer *layer);

/* The name of one of overlayfs's attributes in this layer. */
#define SBX_OVERLAY_KEY(layer, name)                                                               \
    ((layer)->privileged ? "trusted.overlay." name : "user.overlay." name)

#define SBX_CURSOR(layer, side)                                                                    \
    {                                                                                              \
        .tree = &(layer)->tree, .root = (side)                                                     \
    }

#endif
