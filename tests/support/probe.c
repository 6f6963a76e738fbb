/* probe WHAT [ARGUMENT]: makes one system call that a shell cannot, and prints "ok" or its error.
 */
#include <errno.h>
#include <linux/keyctl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static long type_through_32_bits(void)
{
#ifdef __x86_64__
    enum {
        IOCTL_32 = 54
    };
    char *key =
        mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    int result;
    *key = '#';
    __asm__ volatile("int $0x80"
                     : "=a"(result)
                     : "a"(IOCTL_32), "b"(0), "c"(TIOCSTI), "d"(key)
                     : "memory");
    errno = -result;
    return result;
#else
    return ioctl(STDIN_FILENO, TIOCSTI, "#");
#endif
}

/* A name that starts with "@" is abstract. A listener prints "ok", then stays until it is killed.
 */
static long use_socket(const char *name, int listening)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int length = snprintf(address.sun_path, sizeof address.sun_path, "%s", name);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)length);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (!listening)
        return connect(fd, (struct sockaddr *)&address, size);
    if (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, 64) < 0)
        return -1;
    puts("ok");
    (void)fclose(stdout);
    alarm(120);
    return pause();
}

static long fill_memory(size_t megabytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    return mmap(NULL, megabytes << 20, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED ? -1 : 0;
}

/* Prints how many children it could have at once, up to MOST. */
static long count_children(long most)
{
    long count = 0;
    for (pid_t pid; count < most && (pid = fork()) >= 0; count++)
        if (pid == 0)
            _exit(0);
    printf("%ld ", count);
    return count < most ? -1 : 0;
}

static long attempt(const char *what, const char *argument)
{
    if (strcmp(what, "type") == 0)
        return ioctl(STDIN_FILENO, TIOCSTI, "#");
    if (strcmp(what, "type-high") == 0)
        return syscall(SYS_ioctl, STDIN_FILENO, TIOCSTI | 1UL << 32, "#");
    if (strcmp(what, "type-32") == 0)
        return type_through_32_bits();
    if (strcmp(what, "paste") == 0)
        return ioctl(STDIN_FILENO, TIOCLINUX, "\3");
    if (strcmp(what, "keyring") == 0)
        return syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_PROCESS_KEYRING, 1);
    if (strcmp(what, "listen") == 0 || strcmp(what, "connect") == 0)
        return use_socket(argument, what[0] == 'l');
    if (strcmp(what, "fill") == 0)
        return fill_memory(strtoul(argument, NULL, 10));
    if (strcmp(what, "fork") == 0)
        return count_children(strtol(argument, NULL, 10));
    errno = EINVAL;
    return -1;
}

int main(int argc, char **argv)
{
    long result = attempt(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "");
    puts(result < 0 ? strerrorname_np(errno) : "ok");
    return result < 0;
}
