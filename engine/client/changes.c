/* The calls of libsbx about changes. sbx.live.session answers them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "client/box.h"

struct answer {
    struct sbx_buffer reply;
    struct sbx_reader reader;
};

static void release(struct answer *answer)
{
    sbx_buffer_free(&answer->reply);
}

#define autoanswer __attribute__((cleanup(release)))

static int ask(struct sbx_box *box, const char *verb, const char *const *paths, int force,
               struct answer *answer, struct sbx_error *err)
{
    const char *request[] = { verb, force ? "force" : "", paths ? "some" : "all", NULL };
    return sbx_box_call(box, request, paths, &answer->reply, &answer->reader, err);
}

static int ask_count(struct sbx_box *box, const char *verb, const char *const *paths, int force,
                     struct sbx_error *err)
{
    autoanswer struct answer answer = { 0 };
    return ask(box, verb, paths, force, &answer, err) < 0 ? -err->code
                                                          : sbx_take_count(&answer.reader, err);
}

static int ask_bytes(struct sbx_box *box, const char *verb, const char *const *paths,
                     struct sbx_bytes *bytes, struct sbx_error *err)
{
    autoanswer struct answer answer = { 0 };
    *bytes = (struct sbx_bytes){ 0 };
    return ask(box, verb, paths, 0, &answer, err) < 0 ? -err->code
                                                      : sbx_take_bytes(&answer.reader, bytes, err);
}

int sbx_box_changes(struct sbx_box *box, const char *const *paths, struct sbx_change **changes,
                    struct sbx_error *err)
{
    autoanswer struct answer answer = { 0 };
    *changes = NULL;
    int count = ask(box, "changes", paths, 0, &answer, err);
    if (count < 0 || (count = sbx_take_count(&answer.reader, err)) < 0)
        return count;
    size_t size = (size_t)(answer.reader.end - answer.reader.at);
    struct sbx_change *list = malloc((size_t)count * sizeof *list + size + 1);
    if (!list)
        return sbx_fail(err, ENOMEM, "hold %d changes", count);
    const char *words = memcpy(list + count, answer.reader.at, size);
    struct sbx_reader reader = { words, words + size, 0 };
    for (struct sbx_change *change = list; change < list + count; change++) {
        change->path = sbx_words_next(&reader);
        change->relative = sbx_words_next(&reader);
        change->relative = reader.size > 0 ? change->relative : NULL;
        change->kind = sbx_words_next(&reader);
        change->type = sbx_words_next(&reader);
        change->conflict = sbx_words_next(&reader) && reader.size > 0;
        (void)sbx_words_next(&reader); /* the remark */
    }
    *changes = list;
    return count;
}

int sbx_box_diff(struct sbx_box *box, const char *const *paths, struct sbx_bytes *patch,
                 struct sbx_error *err)
{
    return ask_bytes(box, "diff", paths, patch, err);
}

int sbx_box_read(struct sbx_box *box, const char *path, struct sbx_bytes *contents,
                 struct sbx_error *err)
{
    return ask_bytes(box, "read", (const char *[]){ path ? path : "", NULL }, contents, err);
}

int sbx_box_apply(struct sbx_box *box, const char *const *paths, int force, struct sbx_error *err)
{
    return ask_count(box, "apply", paths, force, err);
}

int sbx_box_undo(struct sbx_box *box, const char *const *paths, int force, struct sbx_error *err)
{
    return ask_count(box, "undo", paths, force, err);
}

int sbx_box_discard(struct sbx_box *box, const char *const *paths, struct sbx_error *err)
{
    return ask_count(box, "discard", paths, 0, err);
}
