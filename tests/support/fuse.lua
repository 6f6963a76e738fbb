-- For a `setup`. The host's /dev/fuse may be root's alone, and is left as it is.
return {
  DEVICE = [[mkdir -p $BASE/devices; mount -t tmpfs none $BASE/devices
    mknod -m 666 $BASE/devices/fuse c 10 229; mount --bind $BASE/devices/fuse /dev/fuse
    umount $BASE/devices
  ]],
}
