#include "sandbox/mate.h"

#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    STACK = 1 << 20,
    SETXID_SIGNAL = 33
};

static const int64_t PATIENCE = SBX_MILLISECOND / 2;

static void *work(void *argument)
{
    struct sbx_mate *mate = argument;
    while (sem_wait(&mate->called) < 0)
        continue;
    if (mate->job)
        mate->job(mate->argument);
    return NULL;
}

void sbx_mate_start(struct sbx_mate *mate)
{
    pthread_attr_t attributes;
    *mate = (struct sbx_mate){ 0 };
    if (!__libc_single_threaded || sched_getaffinity(0, sizeof mate->allowed, &mate->allowed) < 0 ||
        CPU_COUNT(&mate->allowed) < 2)
        return;
    (void)sem_init(&mate->called, 0, 0);
    (void)pthread_attr_init(&attributes);
    (void)pthread_attr_setstacksize(&attributes, STACK);
    /* glibc gives a signal of its own a handler here, and commands must inherit the caller's. */
    uint64_t action[4];
    (void)syscall(SYS_rt_sigaction, SETXID_SIGNAL, NULL, action, sizeof *action);
    mate->exists = pthread_create(&mate->thread, &attributes, work, mate) == 0;
    (void)syscall(SYS_rt_sigaction, SETXID_SIGNAL, action, NULL, sizeof *action);
    (void)pthread_attr_destroy(&attributes);
}

void sbx_mate_give(struct sbx_mate *mate, void (*job)(void *), void *argument)
{
    cpu_set_t others = mate->allowed;
    if (!mate->exists)
        return;
    mate->job = job;
    mate->argument = argument;
    CPU_CLR(sched_getcpu(), &others);
    (void)pthread_setaffinity_np(mate->thread, sizeof others, &others);
    (void)sem_post(&mate->called);
}

void sbx_mate_finish(struct sbx_mate *mate)
{
    struct timespec deadline = sbx_timespec(sbx_now(CLOCK_MONOTONIC) + PATIENCE);
    cpu_set_t ours;
    if (!mate->exists)
        return;
    mate->exists = false;
    (void)sem_post(&mate->called);
    if (pthread_clockjoin_np(mate->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
        return;
    /* On a busy machine it may be waiting for its CPU, while ours is now free. */
    CPU_ZERO(&ours);
    CPU_SET(sched_getcpu(), &ours);
    (void)pthread_setaffinity_np(mate->thread, sizeof ours, &ours);
    (void)pthread_join(mate->thread, NULL);
    /* If it had just ended, glibc has moved us instead, and commands would inherit that. */
    (void)sched_setaffinity(0, sizeof mate->allowed, &mate->allowed);
}
