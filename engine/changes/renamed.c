#include "changes/renamed.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "changes/entry.h"
#include "files/listing.h"

#define REDIRECT "trusted.overlay.redirect"
#define OPAQUE "trusted.overlay.opaque"
/* Like a redirect, but a path on the host. A sandbox cannot set it. */
#define SOURCE "trusted.overlay.sbx.source"

uint64_t sbx_key_of(const struct sbx_layer *layer, const char *path, size_t length)
{
    uint64_t key = layer->seed;
    for (const char *end = path + length; path < end; path++) {
        size_t size = strcspn(path, "/");
        key = size ? sbx_key_below(key, path, size) : key;
        path += size;
    }
    return key;
}

static bool get_text(struct sbx_file file, const char *key, char text[static PATH_MAX])
{
    ssize_t size = sbx_xattr_get(file, key, text, PATH_MAX - 1);
    text[size < 0 ? 0 : size] = '\0';
    return size > 0;
}

static int join(char path[static PATH_MAX], const char *directory, size_t length, const char *name)
{
    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%.*s/%s", (int)length, directory, name) < PATH_MAX ? 0 : -1;
}

/* A redirect is a name in the same directory, or a path from the top of its overlay. */
static int follow_redirect(char source[static PATH_MAX], const char *path, const char *redirect,
                           const struct sbx_strings *overlays)
{
    size_t length = (size_t)(strrchr(path, '/') - path);
    if (redirect[0] != '/')
        return join(source, path, length, redirect);
    length = 0;
    for (int64_t i = 0; i < overlays->count; i++) {
        size_t size = strlen(overlays->items[i]);
        if (size > length && strncmp(path, overlays->items[i], size) == 0 && path[size] == '/')
            length = size;
    }
    return join(source, path, length, redirect + 1);
}

/* The subdirectories that are there already were found through this one, and now need their own. */
static int hand_down(int dir, const char *source)
{
    char text[PATH_MAX];
    char path[PATH_MAX];
    struct sbx_listing listing;
    sbx_listing_start(&listing, dir);
    for (const struct dirent64 *found; (found = sbx_listing_next(&listing));) {
        struct sbx_file entry = { dir, found->d_name };
        struct statx st;
        if (sbx_entry_stat(entry, &st) < 0)
            return -1;
        if (!S_ISDIR(st.stx_mode) || get_text(entry, OPAQUE, text) ||
            get_text(entry, SOURCE, text) || (get_text(entry, REDIRECT, text) && text[0] == '/'))
            continue;
        if (join(path, source, strlen(source), text[0] ? text : entry.name) < 0 ||
            sbx_xattr_set(entry, SOURCE, path, strlen(path)) < 0)
            return -1;
    }
    errno = listing.error;
    return listing.error ? -1 : 0;
}

static int copy_entries(struct sbx_layer *layer, int dir, const char *source,
                        const struct sbx_map *marks)
{
    sbx_autoclose int from = sbx_open(AT_FDCWD, source, O_RDONLY | O_DIRECTORY, 0);
    if (from < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -1;
    uint64_t key = sbx_key_of(layer, source, strlen(source));
    struct sbx_listing listing;
    sbx_listing_start(&listing, from);
    for (const struct dirent64 *found; (found = sbx_listing_next(&listing));) {
        const char *name = found->d_name;
        const struct sbx_mark *mark = sbx_map_find(marks, sbx_key_below(key, name, strlen(name)));
        struct sbx_file original = { from, name };
        struct sbx_file copy = { dir, name };
        struct statx st;
        if (sbx_entry_stat(copy, &st) < 0)
            return -1;
        if (st.stx_mode || (mark && (mark->flags & SBX_HIDDEN)))
            continue;
        if (sbx_entry_stat(original, &st) < 0 ||
            (S_ISDIR(st.stx_mode) ? sbx_layer_make_directory(layer, original, copy)
                                  : sbx_layer_copy(layer, original, &st, copy)) < 0)
            return -1;
    }
    errno = listing.error;
    return listing.error ? -1 : 0;
}

int sbx_fill_renamed(struct sbx_layer *layer, uint32_t node, int dir,
                     const struct sbx_scan_options *options, const struct sbx_map *marks)
{
    struct sbx_file self = { dir, NULL };
    char source[PATH_MAX];
    char redirect[PATH_MAX];
    if (!get_text(self, SOURCE, source)) {
        if (!get_text(self, REDIRECT, redirect))
            return 0;
        if (follow_redirect(source, sbx_path_of(&layer->tree, node), redirect, &options->overlays) <
            0)
            return -1;
    }
    if (copy_entries(layer, dir, source, marks) < 0 || hand_down(dir, source) < 0 ||
        sbx_xattr_set(self, OPAQUE, "y", 1) < 0)
        return -1;
    (void)sbx_xattr_remove(self, REDIRECT);
    (void)sbx_xattr_remove(self, SOURCE);
    return 0;
}
