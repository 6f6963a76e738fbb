/*
 * A second thread for init, which takes one job on another CPU while the view is built. It is made
 * while the launcher still plans, and has ended before any privilege is dropped.
 */
#ifndef SBX_MATE_H
#define SBX_MATE_H

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>

struct sbx_mate {
    bool exists;
    pthread_t thread;
    cpu_set_t allowed;
    sem_t called;
    void (*job)(void *);
    void *argument;
};

/* There is none with one CPU, or if the launcher had threads, whose locks may be held for ever. */
void sbx_mate_start(struct sbx_mate *mate);

/* Does nothing if there is none, so the caller must be able to do all of JOB too. */
void sbx_mate_give(struct sbx_mate *mate, void (*job)(void *), void *argument);

void sbx_mate_finish(struct sbx_mate *mate);

#endif
