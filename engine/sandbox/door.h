/*
 * The door is how a guest, such as `sbx attach` or a program that embeds sbx, reaches init. It is
 * a socket in the scratch area, which no path leads to once the view is built. So it opens only to
 * those who hold its handle, or who may look at the descriptors of a process that does. No sandbox
 * may. Each connection carries one command. Failure is -1 with errno set.
 */
#ifndef SBX_DOOR_H
#define SBX_DOOR_H

struct sbx_door {
    int listener, handle;
};

/* For init. It changes the working directory. */
int sbx_door_make(struct sbx_door *door, int scratch);

/* Returns a new connection. */
int sbx_door_enter(int handle);

#endif
