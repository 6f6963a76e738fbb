#include "client/box.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"

enum {
    LAST_ERRNO = 133
};

int sbx_api_version(void)
{
    return SBX_API_VERSION;
}

static struct sbx_box *new_box(void)
{
    struct sbx_box *box = malloc(sizeof *box);
    if (box)
        *box = (struct sbx_box){ .launcher = { -1, -1 },
                                 .turn = PTHREAD_MUTEX_INITIALIZER,
                                 .door = -1,
                                 .holders = 1,
                                 .last_code = -1 };
    return box;
}

void sbx_box_release(struct sbx_box *box)
{
    if (--box->holders > 0)
        return;
    (void)pthread_mutex_destroy(&box->turn);
    sbx_buffer_free(&box->description);
    free(box->command);
    free(box);
}

void sbx_box_abandon(struct sbx_box *box)
{
    sbx_close(&box->door);
    sbx_launcher_finish(&box->launcher);
    sbx_box_release(box);
}

static int lose_launcher(const struct sbx_box *box, struct sbx_error *err)
{
    const char *program = box->name ? NULL : secure_getenv("SBX_PROGRAM");
    return sbx_fail(err, errno == EPIPE ? ESRCH : errno, "reach the sandbox's launcher%s%s",
                    program ? ", which SBX_PROGRAM says is " : "", program ? program : "");
}

int sbx_box_status(const struct sbx_box *box, bool closing)
{
    return closing && box->unfinished > 0 ? 128 + SIGKILL : box->last_code;
}

int sbx_box_ask(struct sbx_box *box, const char *request, size_t size, struct sbx_error *err)
{
    if (sbx_words_send(box->launcher.socket, request, size, -1) < 0)
        return lose_launcher(box, err);
    return 0;
}

int sbx_box_answer(struct sbx_box *box, struct sbx_buffer *reply, struct sbx_reader *reader,
                   struct sbx_error *err)
{
    if (sbx_words_receive(box->launcher.socket, reply, box->name ? NULL : &box->door) < 0)
        return lose_launcher(box, err);
    *reader = (struct sbx_reader){ reply->data, reply->data + reply->size, 0 };
    const char *code = sbx_words_next(reader);
    if (code && !*code)
        return 0;
    const char *message = sbx_words_next(reader);
    if (!code || !message)
        return sbx_fail(err, EPROTO, "read the launcher's reply");
    err->code = EIO;
    for (int number = 1; number <= LAST_ERRNO; number++)
        if (strerrorname_np(number) && strcmp(strerrorname_np(number), code) == 0)
            err->code = number;
    (void)snprintf(err->text, sizeof err->text, "%s", message);
    return -err->code;
}

int sbx_box_call(struct sbx_box *box, const char *const *first, const char *const *rest,
                 struct sbx_buffer *reply, struct sbx_reader *reader, struct sbx_error *err)
{
    char code[16];
    sbx_autofree struct sbx_buffer request = { 0 };
    (void)snprintf(code, sizeof code, "%d", sbx_box_status(box, strcmp(first[0], "close") == 0));
    if (sbx_words_add(&request, (const char *[]){ code, NULL }) < 0 ||
        sbx_words_add(&request, first) < 0 || sbx_words_add(&request, rest) < 0)
        return sbx_fail(err, errno, "make a request");
    (void)pthread_mutex_lock(&box->turn);
    int result = sbx_box_ask(box, request.data, request.size, err);
    if (result == 0)
        result = sbx_box_answer(box, reply, reader, err);
    (void)pthread_mutex_unlock(&box->turn);
    return result;
}

int sbx_take_count(struct sbx_reader *reader, struct sbx_error *err)
{
    const char *word = sbx_words_next(reader);
    long count = word ? strtol(word, NULL, 10) : -1;
    return count < 0 || count > INT32_MAX ? sbx_fail(err, EPROTO, "read the launcher's reply")
                                          : (int)count;
}

int sbx_take_bytes(struct sbx_reader *reader, struct sbx_bytes *bytes, struct sbx_error *err)
{
    const char *word = sbx_words_next(reader);
    *bytes = (struct sbx_bytes){ word ? malloc(reader->size + 1) : NULL, reader->size };
    if (!word || !bytes->data)
        return sbx_fail(err, word ? ENOMEM : EPROTO, "read the launcher's reply");
    memcpy(bytes->data, word, reader->size + 1);
    return 0;
}

/* Its words are the name, the directory, the project, a count, the command and the environment. */
static int read_description(struct sbx_box *box, struct sbx_reader *reader, struct sbx_error *err)
{
    box->name = sbx_words_next(reader);
    box->directory = sbx_words_next(reader);
    box->project = sbx_words_next(reader);
    int command_count = sbx_take_count(reader, err);
    int count = 0;
    for (struct sbx_reader rest = *reader; sbx_words_next(&rest);)
        count++;
    if (command_count < 0 || command_count > count || box->door < 0)
        return sbx_fail(err, EPROTO, "read the sandbox's description");
    box->command = calloc((size_t)count + 2, sizeof *box->command);
    if (!box->command)
        return sbx_fail(err, ENOMEM, "read the sandbox's description");
    box->environment = box->command + command_count + 1;
    for (int i = 0; i < count; i++)
        box->command[i + (i >= command_count)] = sbx_words_next(reader);
    return 0;
}

/* Hands *BOX over if RESULT is no failure and the description can be read. */
static int finish_opening(struct sbx_box **box, int result, struct sbx_reader *reader,
                          struct sbx_error *err)
{
    if (result >= 0 && read_description(*box, reader, err) == 0)
        return 0;
    sbx_box_abandon(*box);
    *box = NULL;
    return -err->code;
}

int sbx_box_open(struct sbx_box **box, const char *recipe, const char *directory,
                 const char *const *options, struct sbx_error *err)
{
    const char *request[] = { "open", recipe ? recipe : "", directory ? directory : ".", NULL };
    struct sbx_reader reader = { 0 };
    if (!(*box = new_box()))
        return sbx_fail(err, ENOMEM, "open a sandbox");
    int result = sbx_launcher_start(&(*box)->launcher, err);
    if (result == 0)
        result = sbx_box_call(*box, request, options, &(*box)->description, &reader, err);
    return finish_opening(box, result, &reader, err);
}

int sbx_box_borrow(struct sbx_box **box, const char *door, const char *description, size_t size,
                   struct sbx_error *err)
{
    if (!(*box = new_box()))
        return sbx_fail(err, ENOMEM, "reach the sandbox");
    struct sbx_buffer *copy = &(*box)->description;
    (*box)->door = open(door, O_PATH | O_CLOEXEC);
    struct sbx_reader reader = { 0 };
    if ((*box)->door < 0 || sbx_buffer_append(copy, description, size) < 0)
        return finish_opening(box, sbx_fail(err, errno, "reach the sandbox"), &reader, err);
    reader = (struct sbx_reader){ copy->data, copy->data + size, 0 };
    return finish_opening(box, 0, &reader, err);
}

const char *sbx_box_name(const struct sbx_box *box)
{
    return box->name;
}

const char *const *sbx_box_command(const struct sbx_box *box)
{
    return box->command;
}

int sbx_box_close(struct sbx_box *box, struct sbx_bytes *notes, struct sbx_error *err)
{
    sbx_autofree struct sbx_buffer reply = { 0 };
    struct sbx_reader reader;
    if (notes)
        *notes = (struct sbx_bytes){ 0 };
    if (!box)
        return 0;
    sbx_close(&box->door);
    int result = sbx_box_call(box, (const char *[]){ "close", NULL }, NULL, &reply, &reader, err);
    sbx_box_abandon(box);
    result = result < 0 ? result : sbx_take_count(&reader, err);
    return result >= 0 && notes && sbx_take_bytes(&reader, notes, err) < 0 ? -err->code : result;
}
