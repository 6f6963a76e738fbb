#include "changes/cursor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "changes/entry.h"

/* Only this many of the deepest directories stay open. One further up is reached through "..". */
enum {
    WINDOW = 24
};

struct level {
    uint32_t node;
    int fd;
    dev_t device; /* noted when `fd` is closed early */
    ino_t inode;
};

static size_t depth(const struct sbx_cursor *cursor)
{
    return cursor->levels.size / sizeof(struct level);
}

static struct level *level(const struct sbx_cursor *cursor, size_t index)
{
    return (struct level *)cursor->levels.data + index;
}

void sbx_cursor_close(struct sbx_cursor *cursor)
{
    for (size_t i = 0; i < depth(cursor); i++)
        sbx_close(&level(cursor, i)->fd);
    sbx_buffer_free(&cursor->levels);
}

static const char *name_of(struct sbx_cursor *cursor, uint32_t node)
{
    if (!cursor->staging || !(cursor->tree->nodes[node].flags & SBX_COPIED))
        return sbx_name_of(cursor->tree, node);
    (void)snprintf(cursor->name, sizeof cursor->name, "%s%u", cursor->staging, node);
    return cursor->name;
}

static void leave(struct sbx_cursor *cursor)
{
    struct level *top = level(cursor, depth(cursor) - 1);
    if (depth(cursor) > 1 && top[-1].fd < 0) {
        struct stat st;
        top[-1].fd = sbx_entry_open_directory((struct sbx_file){ top->fd, ".." }, O_PATH);
        if (fstat(top[-1].fd, &st) < 0 || st.st_dev != top[-1].device ||
            st.st_ino != top[-1].inode) {
            sbx_cursor_close(cursor); /* it was moved: start again from the root */
            return;
        }
    }
    sbx_close(&top->fd);
    cursor->levels.size -= sizeof *top;
}

static void shed(struct level *far)
{
    struct stat st;
    if (fstat(far->fd, &st) == 0) {
        far->device = st.st_dev;
        far->inode = st.st_ino;
        sbx_close(&far->fd);
    }
}

int sbx_cursor_enter(struct sbx_cursor *cursor, uint32_t node)
{
    const struct sbx_node *nodes = cursor->tree->nodes;
    uint32_t at = 0;
    for (; depth(cursor) > 0; leave(cursor), at = 0) {
        at = level(cursor, depth(cursor) - 1)->node;
        if (at <= node && node < nodes[at].end)
            break;
    }

    size_t first = depth(cursor);
    size_t count = 0;
    for (uint32_t below = node; below != at; below = nodes[below].parent)
        count++;
    if (!sbx_buffer_extend(&cursor->levels, count * sizeof(struct level)))
        return -1;
    for (size_t i = count; i-- > 0; node = nodes[node].parent)
        *level(cursor, first + i) = (struct level){ .node = node, .fd = -1 };

    int fd = first ? level(cursor, first - 1)->fd : cursor->root;
    for (size_t i = first; i < first + count; i++) {
        struct sbx_file entry = { fd, name_of(cursor, level(cursor, i)->node) };
        fd = level(cursor, i)->fd = sbx_entry_open_directory(entry, O_PATH);
        if (fd < 0) {
            cursor->levels.size = i * sizeof(struct level);
            return -1;
        }
        if (i >= WINDOW && level(cursor, i - WINDOW)->fd >= 0)
            shed(level(cursor, i - WINDOW));
    }
    return fd;
}

int sbx_cursor_find(struct sbx_cursor *cursor, uint32_t node, struct sbx_file *entry)
{
    entry->fd = sbx_cursor_enter(cursor, cursor->tree->nodes[node].parent);
    entry->name = name_of(cursor, node);
    return entry->fd < 0 ? -1 : 0;
}
