/*
 * pty COMMAND...: runs it on a new terminal, and passes keys in and the screen out. A NUL followed
 * by two bytes resizes it to those rows and columns. It hangs up at the end of the input, or after
 * a long silence, so that a failing test does not wait for ever.
 */
#include <poll.h>
#include <pty.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SILENCE_MILLISECONDS = 30000
};

static int pass_key(int terminal)
{
    unsigned char key[2];
    if (read(STDIN_FILENO, key, 1) != 1)
        return -1;
    if (key[0] != 0)
        return (int)write(terminal, key, 1);
    if (read(STDIN_FILENO, key, 2) != 2)
        return -1;
    return ioctl(terminal, TIOCSWINSZ, &(struct winsize){ .ws_row = key[0], .ws_col = key[1] });
}

int main(int argc, char **argv)
{
    int terminal;
    pid_t pid = forkpty(&terminal, NULL, NULL, &(struct winsize){ .ws_row = 24, .ws_col = 100 });
    if (argc < 2 || pid < 0)
        return 1;
    if (pid == 0) {
        (void)fchmod(STDIN_FILENO, 0666);
        execvp(argv[1], argv + 1);
        _exit(127);
    }
    struct pollfd sources[] = { { STDIN_FILENO, POLLIN, 0 }, { terminal, POLLIN, 0 } };
    while (poll(sources, 2, SILENCE_MILLISECONDS) > 0) {
        char screen[4096];
        ssize_t count = sources[1].revents ? read(terminal, screen, sizeof screen) : 0;
        if (count < 0 || write(STDOUT_FILENO, screen, (size_t)count) < 0 ||
            (sources[0].revents && pass_key(terminal) < 0))
            break;
    }
    return 0;
}
