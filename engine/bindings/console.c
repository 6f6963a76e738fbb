/*
 * sbx.core.console: this process's signals and terminal. It changes the whole process, so it is
 * for the command line alone, never for a program that embeds sbx.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "bindings/bindings.h"
#include "files/listing.h"

#define SIGNALS "sbx.Signals"
#define TERMINAL "sbx.Terminal"

struct signals {
    int fd;
    sigset_t before;
};

struct terminal {
    int fd;
    struct termios modes;
};

/* What the caller gave us, which a command gets in turn. */
static int inherited(lua_State *L)
{
    sigset_t mask;
    uint64_t blocked = 0;
    uint64_t ignored = 0;
    (void)sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            ignored |= UINT64_C(1) << (number - 1);
        if (sigismember(&mask, number) == 1)
            blocked |= UINT64_C(1) << (number - 1);
    }
    (void)signal(SIGCHLD, SIG_DFL); /* or we could not wait for a helper */

    lua_createtable(L, 0, 3);
    sbx_set_integer(L, "blocked", (lua_Integer)blocked);
    sbx_set_integer(L, "ignored", (lua_Integer)ignored);
    lua_newtable(L);
    sbx_autoclose int dir = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct sbx_listing listing;
    sbx_listing_start(&listing, dir);
    for (const struct dirent64 *entry; (entry = sbx_listing_next(&listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fcntl(fd, F_GETFD) == 0) {
            lua_pushinteger(L, fd);
            lua_rawseti(L, -2, fd);
        }
    }
    lua_setfield(L, -2, "fds");
    return 1;
}

static int watch(lua_State *L)
{
    sigset_t set;
    (void)sigemptyset(&set);
    for (int i = 1; i <= lua_gettop(L); i++)
        (void)sigaddset(&set, (int)luaL_checkinteger(L, i));
    struct signals *signals = lua_newuserdatauv(L, sizeof *signals, 0);
    signals->fd = -1;
    luaL_setmetatable(L, SIGNALS);
    signals->fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals->fd < 0)
        return sbx_push_result(L, -1, "watch for", "signals");
    (void)sigprocmask(SIG_BLOCK, &set, &signals->before);
    return 1;
}

static int next_signal(const struct signals *signals)
{
    struct signalfd_siginfo info;
    while (read(signals->fd, &info, sizeof info) == sizeof info)
        if (info.ssi_signo != SIGCONT || info.ssi_code != POLL_IN) /* from `stop`'s own alarm */
            return (int)info.ssi_signo;
    return 0;
}

static int signals_next(lua_State *L)
{
    int number = next_signal(luaL_checkudata(L, 1, SIGNALS));
    lua_pushinteger(L, number);
    return number ? 1 : 0;
}

static int signals_fd(lua_State *L)
{
    lua_pushinteger(L, ((struct signals *)luaL_checkudata(L, 1, SIGNALS))->fd);
    return 1;
}

static int signals_close(lua_State *L)
{
    struct signals *signals = luaL_checkudata(L, 1, SIGNALS);
    if (signals->fd >= 0) {
        while (next_signal(signals))
            continue;
        sbx_close(&signals->fd);
        (void)sigprocmask(SIG_SETMASK, &signals->before, NULL);
    }
    return 0;
}

/* Takes the default action of a signal, whatever our mask and disposition are. */
static void suffer(pid_t target, int number)
{
    sigset_t only;
    sigset_t before;
    (void)sigemptyset(&only);
    (void)sigaddset(&only, number);
    (void)signal(number, SIG_DFL);
    (void)kill(target, number);
    (void)sigprocmask(SIG_UNBLOCK, &only, &before);
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
}

static int die(lua_State *L)
{
    suffer(getpid(), (int)luaL_checkinteger(L, 1));
    return 0;
}

/* Init cannot signal us from its namespace, so input on its socket is made to send SIGCONT. */
static int stop(lua_State *L)
{
    int number = (int)luaL_checkinteger(L, 1);
    struct pollfd waker = { (int)luaL_checkinteger(L, 2), POLLIN, 0 };
    int flags = fcntl(waker.fd, F_GETFL);
    (void)fcntl(waker.fd, F_SETOWN, getpid());
    (void)fcntl(waker.fd, F_SETSIG, SIGCONT);
    (void)fcntl(waker.fd, F_SETFL, flags | O_ASYNC);
    bool woken = poll(&waker, 1, 0) > 0;
    if (!woken)
        suffer(lua_toboolean(L, 3) ? 0 : getpid(), number);
    (void)fcntl(waker.fd, F_SETFL, flags);
    sigset_t pending;
    (void)sigpending(&pending);
    lua_pushboolean(L, woken || sigismember(&pending, SIGCONT) == 1);
    return 1;
}

static int terminal_name(lua_State *L)
{
    char name[256];
    bool named = ttyname_r((int)luaL_checkinteger(L, 1), name, sizeof name) == 0;
    lua_pushstring(L, named ? name : NULL);
    return 1;
}

static int is_terminal(lua_State *L)
{
    lua_pushboolean(L, isatty((int)luaL_checkinteger(L, 1)));
    return 1;
}

static int is_controlling(lua_State *L)
{
    pid_t session = tcgetsid((int)luaL_checkinteger(L, 1));
    lua_pushboolean(L, session >= 0 && session == getsid(0));
    return 1;
}

static int leads_group(lua_State *L)
{
    lua_pushboolean(L, getpgrp() == getpid());
    return 1;
}

static int open_terminal(lua_State *L)
{
    struct terminal *terminal = lua_newuserdatauv(L, sizeof *terminal, 0);
    terminal->fd = -1;
    luaL_setmetatable(L, TERMINAL);
    terminal->fd = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal->fd < 0 || tcgetattr(terminal->fd, &terminal->modes) < 0)
        lua_pushnil(L);
    return 1;
}

static struct terminal *check_terminal(lua_State *L)
{
    return luaL_checkudata(L, 1, TERMINAL);
}

static int terminal_in_foreground(lua_State *L)
{
    lua_pushboolean(L, tcgetpgrp(check_terminal(L)->fd) == getpgrp());
    return 1;
}

/* SIGTTOU must be blocked. */
static int terminal_reclaim(lua_State *L)
{
    int fd = check_terminal(L)->fd;
    pid_t holder = tcgetpgrp(fd);
    if (holder > 0 && kill(-holder, 0) < 0 && errno == ESRCH)
        (void)tcsetpgrp(fd, getpgrp());
    return 0;
}

static int terminal_prepare(lua_State *L)
{
    const struct terminal *terminal = check_terminal(L);
    struct termios modes = terminal->modes;
    modes.c_lflag |= ICANON | ECHO | ISIG;
    modes.c_iflag |= ICRNL;
    (void)tcsetattr(terminal->fd, TCSAFLUSH, &modes);
    (void)tcflush(terminal->fd, TCIFLUSH);
    return 0;
}

static int terminal_raw(lua_State *L)
{
    const struct terminal *terminal = check_terminal(L);
    struct termios modes = terminal->modes;
    if (lua_toboolean(L, 2))
        cfmakeraw(&modes);
    (void)tcsetattr(terminal->fd, TCSADRAIN, &modes);
    return 0;
}

static int terminal_read(lua_State *L)
{
    char line[4096];
    ssize_t count = read(check_terminal(L)->fd, line, sizeof line);
    if (count <= 0)
        return 0;
    lua_pushlstring(L, line, (size_t)count);
    return 1;
}

static int terminal_size(lua_State *L)
{
    struct winsize size = { 0 };
    (void)ioctl(check_terminal(L)->fd, TIOCGWINSZ, &size);
    lua_pushinteger(L, size.ws_row ? size.ws_row : 24);
    lua_pushinteger(L, size.ws_col ? size.ws_col : 80);
    return 2;
}

static int terminal_fd(lua_State *L)
{
    lua_pushinteger(L, check_terminal(L)->fd);
    return 1;
}

static int terminal_close(lua_State *L)
{
    sbx_close(&check_terminal(L)->fd);
    return 0;
}

int luaopen_sbx_core_console(lua_State *L)
{
    static const luaL_Reg signals[] = {
        { "next", signals_next }, { "fd", signals_fd }, { "close", signals_close }, { 0 }
    };
    static const luaL_Reg terminal[] = { { "in_foreground", terminal_in_foreground },
                                         { "reclaim", terminal_reclaim },
                                         { "prepare", terminal_prepare },
                                         { "raw", terminal_raw },
                                         { "read", terminal_read },
                                         { "size", terminal_size },
                                         { "fd", terminal_fd },
                                         { "close", terminal_close },
                                         { 0 } };
    static const luaL_Reg functions[] = { { "inherited", inherited },
                                          { "watch", watch },
                                          { "die", die },
                                          { "stop", stop },
                                          { "terminal", open_terminal },
                                          { "terminal_name", terminal_name },
                                          { "is_terminal", is_terminal },
                                          { "is_controlling", is_controlling },
                                          { "leads_group", leads_group },
                                          { 0 } };
    sbx_define_class(L, SIGNALS, signals);
    sbx_define_class(L, TERMINAL, terminal);
    luaL_newlib(L, functions);
    lua_createtable(L, 0, 32);
    for (int number = 1; number <= SIGSYS; number++)
        sbx_set_integer(L, sigabbrev_np(number), number);
    lua_setfield(L, -2, "signals");
    return 1;
}
