/* Times as one integer of nanoseconds, which is also how Lua sees them. */
#ifndef SBX_CLOCK_H
#define SBX_CLOCK_H

#include <stdint.h>
#include <time.h>
#include <unistd.h>

#define SBX_SECOND INT64_C(1000000000)
#define SBX_MILLISECOND INT64_C(1000000)
#define SBX_LONGEST_TICK (10 * SBX_MILLISECOND) /* of the coarse clock, which dates files */

/* A file can carry any date; one past the year 2262 wraps around. */
static inline int64_t sbx_nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * SBX_SECOND + (uint64_t)time.tv_nsec);
}

static inline struct timespec sbx_timespec(int64_t nanoseconds)
{
    int64_t rest = (nanoseconds % SBX_SECOND + SBX_SECOND) % SBX_SECOND;
    return (struct timespec){ .tv_sec = (nanoseconds - rest) / SBX_SECOND, .tv_nsec = rest };
}

static inline int64_t sbx_now(clockid_t clock)
{
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return sbx_nanoseconds(now);
}

/*
 * Waits until files are dated after `time`. A stalled CPU can hold the clock up for five ticks, so
 * only after ten is it taken to have been set back.
 */
static inline void sbx_await_tick(int64_t time)
{
    for (int64_t slept = 0; slept < 10 * SBX_LONGEST_TICK && sbx_now(CLOCK_REALTIME_COARSE) <= time;
         slept += SBX_MILLISECOND)
        (void)usleep(1000);
}

#endif
