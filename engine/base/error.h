/*
 * The engine's one error value. A fallible function returns a negative errno and fills in the
 * error that it was given. The text is inline, so there is nothing to free.
 */
#ifndef SBX_ERROR_H
#define SBX_ERROR_H

#include "sbx.h"

/* Sets the text to "cannot FORMAT: reason" and returns -CODE. */
int sbx_fail(struct sbx_error *err, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
