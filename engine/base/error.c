#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int sbx_fail(struct sbx_error *err, int code, const char *format, ...)
{
    char action[sizeof err->text - 128]; /* a long path must not crowd out the reason */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(action, sizeof action, format, arguments);
    va_end(arguments);
    err->code = code > 0 ? code : EIO;
    (void)snprintf(err->text, sizeof err->text, "cannot %s: %s", action, strerror(err->code));
    return -err->code;
}
