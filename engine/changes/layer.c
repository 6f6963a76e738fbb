#include "changes/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "changes/base.h"
#include "changes/entry.h"
#include "changes/fuse_marks.h"

static bool is_in_memory(const char *path)
{
    return strncmp(path, "/proc/", strlen("/proc/")) == 0;
}

int sbx_layer_open_top(const char *path)
{
    return is_in_memory(path) ? open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                              : sbx_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
}

int sbx_layer_open(struct sbx_layer *layer, const char *files, const char *records,
                   struct sbx_error *err)
{
    struct statx st;
    struct statx top;
    layer->files = sbx_layer_open_top(files);
    if (layer->files < 0)
        return sbx_fail(err, errno, "open %s", files);
    layer->records = sbx_open(AT_FDCWD, records, O_RDONLY | O_DIRECTORY, 0);
    if (layer->records < 0 || sbx_entry_stat((struct sbx_file){ layer->records, "." }, &st) < 0 ||
        sbx_entry_stat((struct sbx_file){ layer->files, "." }, &top) < 0)
        return sbx_fail(err, errno, "open %s", records);
    layer->uid = st.stx_uid;
    layer->gid = st.stx_gid;
    layer->apart = st.stx_mnt_id != top.stx_mnt_id;
    layer->as_root = faccessat(layer->records, "as-root", F_OK, 0) == 0;
    layer->markless = sbx_xattr_get((struct sbx_file){ layer->files, "." },
                                    SBX_OVERLAY_KEY(layer, "opaque"), NULL, 0) < 0 &&
                      errno == ENOTSUP;
    layer->by_fuse = is_in_memory(files) && faccessat(layer->files, "../by-fuse", F_OK, 0) == 0;
    layer->host = sbx_open(AT_FDCWD, "/", O_PATH | O_DIRECTORY, 0);
    if (layer->host < 0)
        return sbx_fail(err, errno, "open /");
    return sbx_base_load(&layer->base, layer->records, err);
}

void sbx_layer_close(struct sbx_layer *layer)
{
    sbx_close(&layer->files);
    sbx_close(&layer->records);
    sbx_close(&layer->host);
    sbx_map_free(&layer->base);
    sbx_tree_free(&layer->tree);
}

int sbx_layer_spare(const struct sbx_layer *layer, struct sbx_file *spare)
{
    *spare = layer->apart ? (struct sbx_file){ layer->files, "../spare" }
                          : (struct sbx_file){ layer->records, "spare" };
    return sbx_entry_remove(*spare);
}

int sbx_layer_make_directory(const struct sbx_layer *layer, struct sbx_file like,
                             struct sbx_file to)
{
    struct statx st;
    struct sbx_file spare;
    if (sbx_entry_stat(like, &st) < 0 || sbx_layer_spare(layer, &spare) < 0 ||
        sbx_entry_make_directory(spare) < 0)
        return -1;
    /* Of another user's directory only the mode can be had, and it is never compared. */
    bool ours = layer->privileged || st.stx_uid == geteuid();
    if (ours ? sbx_entry_copy_attributes(like, &st, spare, true) < 0
             : fchmodat(spare.fd, spare.name, (st.stx_mode & ALLPERMS) | S_IRWXU, 0) < 0)
        return -1;
    return sbx_entry_rename(spare, to, 0);
}

int sbx_layer_copy(const struct sbx_layer *layer, struct sbx_file from, const struct statx *st,
                   struct sbx_file to)
{
    struct sbx_file spare;
    if (sbx_layer_spare(layer, &spare) < 0 || sbx_entry_copy(from, st, spare) < 0)
        return -1;
    return sbx_entry_rename(spare, to, 0);
}

int sbx_layer_write(struct sbx_layer *layer, uint32_t node, const char *name, const char *bytes,
                    size_t size, mode_t mode, struct sbx_error *err)
{
    sbx_autocursor struct sbx_cursor files = SBX_CURSOR(layer, layer->files);
    struct sbx_file spare;
    struct sbx_file to = { sbx_cursor_enter(&files, node), name };
    struct statx old;
    sbx_autoclose int fd = to.fd < 0 || sbx_layer_spare(layer, &spare) < 0
                               ? -1
                               : sbx_open(spare.fd, spare.name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0 || sbx_write_all(fd, bytes, size) < 0 || fchmod(fd, mode) < 0 ||
        sbx_entry_stat(to, &old) < 0 ||
        (S_ISREG(old.stx_mode) && sbx_entry_copy_attributes(to, &old, spare, false) < 0) ||
        fdatasync(fd) < 0 || sbx_entry_rename(spare, to, 0) < 0)
        return sbx_fail_at(&layer->tree, node, "write in the changeset's copy of", err);
    return 0;
}

const char *sbx_layer_opaque_entry(const struct sbx_layer *layer)
{
    return layer->by_fuse ? SBX_FUSE_OPAQUE : layer->markless ? SBX_OPAQUE_ENTRY : NULL;
}

int sbx_layer_mark(const struct sbx_layer *layer, struct sbx_file directory, const char *key,
                   const void *value, size_t size)
{
    if (layer->markless && strcmp(key, SBX_OVERLAY_KEY(layer, "origin")) == 0)
        return 0;
    if (!layer->markless || strcmp(key, SBX_OVERLAY_KEY(layer, "opaque")) != 0)
        return sbx_xattr_set(directory, key, value, size);
    sbx_autoclose int dir = sbx_entry_open_directory(directory, O_PATH);
    struct sbx_file mark = { dir, SBX_OPAQUE_ENTRY };
    return dir < 0 || (sbx_entry_make_whiteout(mark) < 0 && errno != EEXIST) ? -1 : 0;
}

int sbx_layer_is_opaque(const struct sbx_layer *layer, int dir)
{
    struct sbx_file self = { dir, NULL };
    struct statx st;
    char value = 0;
    if (layer->by_fuse)
        return sbx_read_fuse_marks(dir);
    if (layer->markless)
        return sbx_entry_stat((struct sbx_file){ dir, SBX_OPAQUE_ENTRY }, &st) < 0
                   ? -1
                   : st.stx_mode != 0;
    return sbx_xattr_get(self, SBX_OVERLAY_KEY(layer, "opaque"), &value, 1) == 1 && value == 'y';
}

int sbx_layer_clear_opaque(const struct sbx_layer *layer, struct sbx_file directory)
{
    const char *name = sbx_layer_opaque_entry(layer);
    if (!name)
        return sbx_xattr_remove(directory, SBX_OVERLAY_KEY(layer, "opaque")) < 0 && errno != ENODATA
                   ? -1
                   : 0;
    sbx_autoclose int dir = sbx_entry_open_directory(directory, O_PATH);
    return dir < 0 ? -1 : sbx_entry_remove((struct sbx_file){ dir, name });
}

int sbx_layer_open_up(struct sbx_layer *layer, struct sbx_error *err)
{
    struct sbx_tree *tree = &layer->tree;
    sbx_autocursor struct sbx_cursor files = SBX_CURSOR(layer, layer->files);
    struct sbx_file entry;
    /* In reverse, so that a directory loses its mark only when all below it can do without. */
    for (uint32_t i = tree->count; i-- > 1;) {
        struct sbx_node *node = &tree->nodes[i];
        bool implied = !(node->flags & SBX_IN_LAYER) && S_ISDIR(tree->nodes[node->parent].mode);
        bool opaque = (node->flags & SBX_OPAQUE) && sbx_is_merged(node);
        if (!implied && !opaque)
            continue;
        if (sbx_cursor_find(&files, i, &entry) < 0 ||
            (implied && sbx_entry_make_whiteout(entry) < 0) ||
            (opaque && sbx_layer_clear_opaque(layer, entry) < 0))
            return sbx_fail_at(tree, i, "prepare the changeset's copy of", err);
        node->flags = (node->flags | SBX_IN_LAYER) & ~SBX_OPAQUE;
    }
    return 0;
}
