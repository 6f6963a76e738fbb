#ifndef SBX_OWN_H
#define SBX_OWN_H

/*
 * The filter lets a renameat2 pass unheard if this is its unused sixth argument, since a renamer
 * cannot wait for itself. It is no secret: whoever passes it gets what the kernel does unaided.
 */
#define SBX_OWN_RENAME 0x73627872L

#endif
