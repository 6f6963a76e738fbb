/* A client's handle on a sandbox: commands go straight to init, and all else to the launcher. */
#ifndef SBX_BOX_H
#define SBX_BOX_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "client/launcher.h"
#include "client/words.h"

struct sbx_box {
    struct sbx_launcher launcher;
    pthread_mutex_t turn; /* from a request to its reply */
    int door;
    atomic_int holders;       /* the caller, and each job */
    atomic_int last_code;     /* of the command that ended last, or -1 */
    atomic_int unfinished;    /* jobs whose end has not been seen */
    bool (*gives_up)(void *); /* if set, it is asked whenever a signal interrupts a wait */
    void *context;
    struct sbx_buffer description;
    const char *name, *directory, *project, **command, **environment; /* in the description */
};

/*
 * A box without a launcher, for commands only. DOOR is the path of its handle, and DESCRIPTION is
 * what sbx.live.running made.
 */
int sbx_box_borrow(struct sbx_box **box, const char *door, const char *description, size_t size,
                   struct sbx_error *err);

/* What a recipe is told of the last command. At the close, one that may still run has failed. */
int sbx_box_status(const struct sbx_box *box, bool closing);

/* One request at a time. READER gets the words of the reply, which is kept in REPLY. */
int sbx_box_ask(struct sbx_box *box, const char *request, size_t size, struct sbx_error *err);
int sbx_box_answer(struct sbx_box *box, struct sbx_buffer *reply, struct sbx_reader *reader,
                   struct sbx_error *err);

/* Both of the above, for the words of FIRST and REST. */
int sbx_box_call(struct sbx_box *box, const char *const *first, const char *const *rest,
                 struct sbx_buffer *reply, struct sbx_reader *reader, struct sbx_error *err);

/* The next word as a count, and as bytes of their own. */
int sbx_take_count(struct sbx_reader *reader, struct sbx_error *err);
int sbx_take_bytes(struct sbx_reader *reader, struct sbx_bytes *bytes, struct sbx_error *err);

/* Ends the sandbox as the client's death would, and lets go of BOX. */
void sbx_box_abandon(struct sbx_box *box);

void sbx_box_release(struct sbx_box *box);

#endif
