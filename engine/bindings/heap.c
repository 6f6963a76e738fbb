#include "bindings/heap.h"

#include <lauxlib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    REGION = 1 << 20,
    BLOCK = 64 << 10,
    GRAIN = 16,
    LARGEST = 16 << 10,
    POPULATE_WRITE = 23 /* from Linux 5.14 */
};

static struct {
    char *start;
    size_t used, populated;
    void *freed[LARGEST / GRAIN + 1]; /* a list for each size */
} heap;

static size_t grains(size_t size)
{
    return (size + GRAIN - 1) / GRAIN;
}

static void *take(size_t size)
{
    void **list = size <= LARGEST ? &heap.freed[grains(size)] : NULL;
    void *object = list ? *list : NULL;
    if (object) {
        *list = *(void **)object;
        return object;
    }
    if (!list || heap.used + LARGEST + BLOCK > REGION)
        return malloc(size);
    object = heap.start + heap.used;
    heap.used += grains(size) * GRAIN;
    if (heap.used > heap.populated) {
        (void)madvise(heap.start + heap.populated, BLOCK, POPULATE_WRITE);
        heap.populated += BLOCK;
    }
    return object;
}

static void *allocate(void *unused, void *old, size_t old_size, size_t size)
{
    (void)unused;
    if (!old)
        return size ? take(size) : NULL;
    bool is_ours = (char *)old >= heap.start && (char *)old < heap.start + REGION;
    if (!is_ours && size)
        return realloc(old, size);
    if (!is_ours) {
        free(old);
        return NULL;
    }
    if (grains(size) == grains(old_size))
        return old;
    void *moved = size ? take(size) : NULL;
    if (moved)
        memcpy(moved, old, size < old_size ? size : old_size);
    if (moved || !size) {
        *(void **)old = heap.freed[grains(old_size)];
        heap.freed[grains(old_size)] = old;
    }
    return moved;
}

/* Only a child of fork() goes on to run Lua. One of sbx_fork would just slow down our writes. */
static void share(void)
{
    (void)madvise(heap.start, REGION, MADV_DOFORK);
}

static void withhold(void)
{
    (void)madvise(heap.start, REGION, MADV_DONTFORK);
}

lua_State *sbx_new_state(void)
{
#ifdef __SANITIZE_ADDRESS__
    if (true) /* it has to see each object */
        return luaL_newstate();
#endif
    heap.start = mmap(NULL, REGION, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (heap.start == MAP_FAILED || pthread_atfork(share, withhold, NULL) != 0)
        return NULL;
    withhold();
    return lua_newstate(allocate, NULL);
}
