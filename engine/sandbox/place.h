/* Where a step goes, and the steps that are no mounts. Failure is -1 with errno set. */
#ifndef SBX_PLACE_H
#define SBX_PLACE_H

#include <limits.h>
#include <sys/types.h>

#include "sandbox/plan.h"

/* The sandbox's root directory, in the scratch area. */
#define SBX_ROOT ".root"

/* A step's target, as a directory and a name in it. The directory stays open for the next step. */
struct sbx_place {
    int dir; /* -1 at first */
    const char *name;
    char directory[sizeof SBX_ROOT + PATH_MAX];
};

void sbx_place_close(struct sbx_place *place);
#define sbx_autoplace __attribute__((cleanup(sbx_place_close)))

int sbx_place_find(int scratch, const char *target, struct sbx_place *place);

/* Makes the step's directory, file, link or whiteouts. A directory is not dated, until it is full.
 */
int sbx_place_fill(int scratch, const struct sbx_step *step, const struct sbx_place *place);

int sbx_place_date(const struct sbx_place *place, int64_t mtime);

static inline mode_t sbx_mode_or(const struct sbx_step *step, mode_t usual)
{
    return step->mode < 0 ? usual : (mode_t)step->mode;
}

#endif
