#ifndef SBX_OWN_H
#define SBX_OWN_H

/*
 * The filter lets a renameat2 pass unheard if this is its unused sixth argument, since a renamer
 * cannot wait for itself. It is no secret: whoever passes it gets what the kernel does unaided.
 * Init enters Landlock the same way. A command gains nothing by that: it could as well stay out.
 */
#define SBX_OWN_CALL 0x73627872L

#endif
