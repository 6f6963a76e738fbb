/* sbx.core.net: sockets on the host and in a sandbox. What would have to wait returns false. */
#include "bindings/net.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "net/relay.h"
#include "net/socket.h"

#define SOCKET "sbx.Socket"
#define INTERIOR "sbx.Interior"

int *sbx_check_socket(lua_State *L, int index)
{
    int *fd = luaL_checkudata(L, index, SOCKET);
    luaL_argcheck(L, *fd >= 0, index, "the socket is closed");
    return fd;
}

static int *push_closed_socket(lua_State *L)
{
    int *fd = lua_newuserdatauv(L, sizeof *fd, 0);
    *fd = -1;
    luaL_setmetatable(L, SOCKET);
    return fd;
}

static struct sbx_interior *optional_interior(lua_State *L, int index)
{
    return lua_isnoneornil(L, index) ? NULL : luaL_checkudata(L, index, INTERIOR);
}

static int check_port(lua_State *L, int index)
{
    lua_Integer port = luaL_optinteger(L, index, 0);
    luaL_argcheck(L, port >= 0 && port <= UINT16_MAX, index, "not a port");
    return (int)port;
}

static int push_unfinished(lua_State *L, const char *action)
{
    if (errno != EAGAIN)
        return sbx_push_result(L, -1, action, "a connection");
    lua_pushboolean(L, false);
    return 1;
}

/* The arguments are an address, a port and an interior. A TYPE listens, and 0 connects. */
static int open_socket(lua_State *L, int type)
{
    const char *address = sbx_check_text(L, 1);
    int port = check_port(L, 2);
    struct sbx_interior *interior = optional_interior(L, 3);
    struct sbx_error err;
    int *fd = push_closed_socket(L);
    *fd = type ? sbx_socket_listen(interior, type, address, port, &err)
               : sbx_socket_connect(interior, address, port, &err);
    return *fd < 0 ? sbx_push_failure(L, &err) : 1;
}

static int listen_tcp(lua_State *L)
{
    return open_socket(L, SOCK_STREAM);
}

static int listen_udp(lua_State *L)
{
    return open_socket(L, SOCK_DGRAM);
}

static int listen_at(lua_State *L)
{
    struct sbx_sandbox *sandbox = sbx_check_sandbox(L, 1);
    const char *path = sbx_check_text(L, 2);
    struct sbx_error err;
    int *fd = push_closed_socket(L);
    *fd = sbx_socket_listen_at(sandbox, path, &err);
    return *fd < 0 ? sbx_push_failure(L, &err) : 1;
}

static int connect_to(lua_State *L)
{
    return open_socket(L, 0);
}

static int socket_connected(lua_State *L)
{
    int result = sbx_socket_progress(*sbx_check_socket(L, 1));
    lua_pushboolean(L, true);
    errno = -result;
    return result < 0 ? push_unfinished(L, "make") : 1;
}

static int socket_accept(lua_State *L)
{
    int listener = *sbx_check_socket(L, 1);
    int *fd = push_closed_socket(L);
    *fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return *fd < 0 ? push_unfinished(L, "accept") : 1;
}

static int socket_read(lua_State *L)
{
    char bytes[16 * 1024];
    ssize_t count = recv(*sbx_check_socket(L, 1), bytes, sizeof bytes, 0);
    if (count < 0)
        return push_unfinished(L, "read from");
    lua_pushlstring(L, bytes, (size_t)count);
    return 1;
}

static int socket_write(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 2, &size);
    ssize_t count = send(*sbx_check_socket(L, 1), bytes, size, MSG_NOSIGNAL);
    if (count < 0)
        return push_unfinished(L, "write to");
    lua_pushinteger(L, count);
    return 1;
}

static int socket_shutdown(lua_State *L)
{
    static const char *const ways[] = { [SHUT_RD] = "read", [SHUT_WR] = "write", NULL };
    (void)shutdown(*sbx_check_socket(L, 1), luaL_checkoption(L, 2, NULL, ways));
    return 0;
}

static int socket_port(lua_State *L)
{
    struct sockaddr_in address = { 0 }; /* IPv6 has its port in the same place */
    socklen_t size = sizeof address;
    (void)getsockname(*sbx_check_socket(L, 1), (struct sockaddr *)&address, &size);
    lua_pushinteger(L, ntohs(address.sin_port));
    return 1;
}

static int socket_fd(lua_State *L)
{
    lua_pushinteger(L, *sbx_check_socket(L, 1));
    return 1;
}

static int socket_reset(lua_State *L)
{
    sbx_reset_connection(luaL_checkudata(L, 1, SOCKET));
    return 0;
}

static int socket_close(lua_State *L)
{
    sbx_close(luaL_checkudata(L, 1, SOCKET));
    return 0;
}

static int open_interior(lua_State *L)
{
    struct sbx_sandbox *sandbox = sbx_check_sandbox(L, 1);
    struct sbx_error err;
    struct sbx_interior *interior = lua_newuserdatauv(L, sizeof *interior, 0);
    *interior = (struct sbx_interior){ -1, -1 };
    luaL_setmetatable(L, INTERIOR);
    return sbx_interior_open(interior, sandbox, &err) < 0 ? sbx_push_failure(L, &err) : 1;
}

static int interior_capture(lua_State *L)
{
    struct sbx_interior *interior = luaL_checkudata(L, 1, INTERIOR);
    const char *address = sbx_check_text(L, 2);
    struct sbx_error err;
    int *fd = push_closed_socket(L);
    *fd = sbx_interior_capture(interior, address, &err);
    return *fd < 0 ? sbx_push_failure(L, &err) : 1;
}

static int interior_close(lua_State *L)
{
    sbx_interior_close(luaL_checkudata(L, 1, INTERIOR));
    return 0;
}

static int address_bytes(lua_State *L)
{
    const char *text = sbx_check_text(L, 1);
    char bytes[sizeof(struct in6_addr)];
    bool is_ipv6 = strchr(text, ':') != NULL;
    if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, text, bytes) == 1)
        lua_pushlstring(L, bytes, is_ipv6 ? sizeof bytes : sizeof(struct in_addr));
    else
        lua_pushnil(L);
    return 1;
}

static int random_bytes(lua_State *L)
{
    char bytes[16];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return sbx_push_result(L, -1, "get", "random bytes");
    lua_pushlstring(L, bytes, sizeof bytes);
    return 1;
}

int luaopen_sbx_core_net(lua_State *L)
{
    static const luaL_Reg socket_methods[] = { { "connected", socket_connected },
                                               { "accept", socket_accept },
                                               { "read", socket_read },
                                               { "write", socket_write },
                                               { "shutdown", socket_shutdown },
                                               { "port", socket_port },
                                               { "fd", socket_fd },
                                               { "reset", socket_reset },
                                               { "close", socket_close },
                                               { 0 } };
    static const luaL_Reg interior_methods[] = { { "capture", interior_capture },
                                                 { "close", interior_close },
                                                 { 0 } };
    static const luaL_Reg functions[] = {
        { "listen", listen_tcp },         { "listen_udp", listen_udp },
        { "listen_at", listen_at },       { "connect", connect_to },
        { "interior", open_interior },    { "address_bytes", address_bytes },
        { "random_bytes", random_bytes }, { 0 }
    };
    sbx_define_class(L, SOCKET, socket_methods);
    sbx_define_class(L, INTERIOR, interior_methods);
    luaL_newlib(L, functions);
    sbx_add_relay(L);
    sbx_add_stub(L);
    sbx_add_worker(L);
    return 1;
}
