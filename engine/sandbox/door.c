#include "sandbox/door.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"

int sbx_door_make(struct sbx_door *door, int scratch)
{
    struct sockaddr_un address = { AF_UNIX, ".door" };
    door->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (door->listener < 0 || fchdir(scratch) < 0 ||
        bind(door->listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        chmod(address.sun_path, 0600) < 0 || listen(door->listener, SOMAXCONN) < 0)
        return -1;
    door->handle = open(address.sun_path, O_PATH | O_CLOEXEC);
    return door->handle < 0 ? -1 : 0;
}

int sbx_door_enter(int handle)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    memcpy(address.sun_path, sbx_fd_path(handle, NULL).text, sizeof address.sun_path - 1);
    sbx_autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0)
        return -1;
    return sbx_lift(sbx_take_fd(&fd));
}
