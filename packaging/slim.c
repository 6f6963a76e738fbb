/*
 * Linked into the static program only. The linker's --wrap sends the libraries' calls here, which
 * keeps a third of a megabyte that sbx has no use for out of the file.
 */
#include <math.h>

/*
 * When a mount's source is "/dev/root", libmount probes the disks for its real name, with all of
 * libblkid. sbx never reads a source. 1 means "not found".
 */
int __wrap_mnt_guess_system_root(void)
{
    return 1;
}

/*
 * For Lua's math library. On x86-64 glibc has each of these three or four times, with large tables,
 * while the more precise versions are a few instructions.
 */
#ifdef __x86_64__
double __wrap_asin(double x)
{
    return (double)asinl(x);
}

double __wrap_acos(double x)
{
    return (double)acosl(x);
}

double __wrap_tan(double x)
{
    return (double)tanl(x);
}

double __wrap_atan2(double y, double x)
{
    return (double)atan2l(y, x);
}
#endif
