/*
 * Load for the network's tests and benchmark. With PROXY_PORT it connects through an HTTP proxy.
 *
 *     traffic serve PORT                             returns once it listens
 *     traffic download MEBIBYTES HOST PORT [PROXY_PORT]   prints MiB a second
 *     traffic connect COUNT HOST PORT [PROXY_PORT]        prints round trips a second, each new
 *     traffic hold COUNT HOST PORT [PROXY_PORT]      prints how many opened, and waits for input
 */
#include <err.h>
#include <netdb.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    MEBIBYTE = 1 << 20,
    HOLD = -1,
};

static char block[MEBIBYTE];

struct route {
    struct addrinfo *first_hop;
    char tunnel[300]; /* the request to a proxy, or empty */
};

static struct addrinfo *find(const char *host, const char *port)
{
    struct addrinfo *found, hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
    if (getaddrinfo(host, port, &hints, &found) != 0)
        errx(1, "cannot look up %s", host);
    return found;
}

/* A client asks for some mebibytes. It gets a byte and then those, or the byte and no end. */
static int serve(const char *port)
{
    struct addrinfo *place = find("0.0.0.0", port);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, place->ai_addr, place->ai_addrlen) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        err(1, "listen");
    if (fork() != 0)
        return 0;
    for (int fd, wanted; (fd = accept(listener, NULL, NULL)) >= 0;) {
        bool asked = recv(fd, &wanted, sizeof wanted, MSG_WAITALL) == sizeof wanted &&
                     write(fd, "!", 1) == 1;
        while (asked && wanted > 0 && write(fd, block, sizeof block) == sizeof block)
            wanted--;
        if (!asked || wanted != HOLD)
            (void)close(fd);
    }
    err(1, "accept");
}

static bool pass_proxy(int fd, const char *request)
{
    char head[512];
    size_t size = 0;
    ssize_t count = write(fd, request, strlen(request));
    while (count > 0 && !memmem(head, size, "\r\n\r\n", 4))
        if ((count = read(fd, head + size, sizeof head - size)) > 0)
            size += (size_t)count;
    return count > 0 && memmem(head, size, " 200 ", 5);
}

/* Returns the connection once the server has answered, or -1. */
static int ask(const struct route *route, int wanted)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0)
        err(1, "socket");
    if (connect(fd, route->first_hop->ai_addr, route->first_hop->ai_addrlen) == 0 &&
        (!route->tunnel[0] || pass_proxy(fd, route->tunnel)) &&
        write(fd, &wanted, sizeof wanted) == sizeof wanted && read(fd, block, 1) == 1)
        return fd;
    (void)close(fd);
    return -1;
}

static void fetch(const struct route *route, int mebibytes)
{
    int fd = ask(route, mebibytes);
    int64_t total = 0;
    for (ssize_t count; fd >= 0 && (count = read(fd, block, sizeof block)) > 0;)
        total += count;
    if (fd < 0 || total != (int64_t)mebibytes * MEBIBYTE)
        errx(1, "the transfer broke off");
    (void)close(fd);
}

int main(int argc, char **argv)
{
    struct rlimit files;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &files);
    if (argc == 3)
        return serve(argv[2]);
    if (argc < 5)
        errx(2, "see the top of traffic.c for its arguments");

    int count = (int)strtol(argv[2], NULL, 10), held = 0;
    struct route route = { argc > 5 ? find("127.0.0.1", argv[5]) : find(argv[3], argv[4]), "" };
    if (argc > 5)
        (void)snprintf(route.tunnel, sizeof route.tunnel, "CONNECT %s:%s HTTP/1.0\r\n\r\n", argv[3],
                       argv[4]);
    if (strcmp(argv[1], "hold") == 0) {
        while (held < count && ask(&route, HOLD) >= 0)
            held++;
        (void)dprintf(STDOUT_FILENO, "%d\n", held);
        return read(STDIN_FILENO, block, 1) < 0;
    }
    bool download = strcmp(argv[1], "download") == 0;
    int64_t start = sbx_now(CLOCK_MONOTONIC);
    for (int i = 0; i < (download ? 1 : count); i++)
        fetch(&route, download ? count : 0);
    printf("%.0f\n", count * (double)SBX_SECOND / (double)(sbx_now(CLOCK_MONOTONIC) - start));
    return 0;
}
