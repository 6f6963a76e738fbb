/*
 * Runs its arguments in a sandbox, shows the diff, and applies it if you agree.
 *
 *     cc host.c -o host $(pkg-config --cflags --libs sbx)
 */
#include <sbx.h>
#include <stdio.h>
#include <stdlib.h>

static int review(struct sbx_box *box, const char *const *command, struct sbx_error *err)
{
    const struct sbx_job_options on_screen = { .inherit = SBX_STDOUT | SBX_STDERR };
    struct sbx_result result;
    struct sbx_bytes patch;
    const char *project[] = { ".", NULL };
    if (sbx_box_run(box, command, &on_screen, &result, err) < 0)
        return -1;
    (void)fputs(result.errors.data, stderr);
    free(result.output.data);
    free(result.errors.data);
    if (result.status.code != 0)
        return result.status.code;
    if (sbx_box_diff(box, project, &patch, err) < 0)
        return -1;
    /* The sandbox wrote this, so it must not get to steer the terminal. */
    for (const char *byte = patch.data; byte < patch.data + patch.size; byte++)
        putchar(*byte == '\n' || *byte == '\t' || (*byte >= ' ' && *byte <= '~') ? *byte : '?');
    free(patch.data);
    printf(patch.size > 0 ? "Apply? [y/N] " : "No file in the project differs.\n");
    (void)fflush(stdout);
    if (patch.size > 0 && getchar() == 'y' && sbx_box_apply(box, project, 0, err) < 0)
        return -1;
    return sbx_box_discard(box, NULL, err) < 0 ? -1 : 0;
}

int main(int argc, char **argv)
{
    const char *options[] = { "--no-network", NULL };
    struct sbx_error err;
    struct sbx_box *box = NULL;
    int status = -1;
    if (argc > 0 && sbx_box_open(&box, "run", NULL, options, &err) == 0)
        status = review(box, (const char *const *)argv + 1, &err);
    if (sbx_box_close(box, NULL, &err) < 0 || status < 0) {
        (void)fprintf(stderr, "host: %s\n", err.text);
        return 1;
    }
    return status;
}
