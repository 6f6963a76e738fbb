#!/usr/bin/env bash
# Usage: container.sh privileged|admin|fuse UID SCRIPT
# Runs SCRIPT under crun, set up as Docker would for --privileged, for --cap-add=SYS_ADMIN, or for
# --device /dev/fuse. Its root is an overlay on an image that has this machine's /usr. Run it as
# root, in a mount namespace of its own. What the container wrote stays in $BASE/upper.
set -euo pipefail
kind=$1 uid=$2 script=$3
cd "$BASE"

mkdir -p image/{usr,etc,proc,sys,dev,run,opt/bin,home/me/project/old} upper/usr work root files
install -d -m 1777 image/tmp image/var/tmp
cp -P /bin /sbin /lib /lib64 image 2>/dev/null || true
cp -a /etc/alternatives /etc/ld.so.cache /etc/passwd /etc/group image/etc
cp "$(command -v sbx)" "$(command -v fileops)" "$(command -v snapshot)" image/opt/bin
echo image | tee image/home/me/project/{file,old/file} >/dev/null
chown -R "$uid:$uid" image/home/me
mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work overlay root

mounts='{"destination": "/proc", "type": "proc", "source": "proc"},
  {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
  {"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": ["ptmxmode=0666"]},
  {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["noexec", "size=64m"]},
  {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
  {"destination": "/usr", "type": "overlay", "source": "overlay",
    "options": ["lowerdir='$BASE'/upper/usr:/usr"]}'
for name in hosts hostname resolv.conf; do
    echo "# $name" >"files/$name"
    mounts+=', {"destination": "/etc/'$name'", "source": "'$BASE/files/$name'", "options": ["bind"]}'
done

caps=(CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP SETPCAP NET_BIND_SERVICE
    SYS_CHROOT KILL AUDIT_WRITE)
devices='{"path": "/dev/fuse", "type": "c", "major": 10, "minor": 229, "fileMode": 438}'
masks='"maskedPaths": ["/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"],
  "readonlyPaths": ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"],'
case $kind in
privileged) caps+=(SYS_ADMIN NET_ADMIN SYS_PTRACE DAC_READ_SEARCH) masks= ;;
admin) caps+=(SYS_ADMIN) devices= ;;
esac
list=$(printf '"CAP_%s",' "${caps[@]}")
held=
[ "$uid" != 0 ] || held=${list%,}

cp "$script" root/opt/script
cat >config.json <<END
{"ociVersion": "1.0.0", "root": {"path": "root"}, "hostname": "box", "mounts": [$mounts],
 "process": {"args": ["bash", "-e", "/opt/script"], "cwd": "/home/me/project",
  "user": {"uid": $uid, "gid": $uid},
  "env": ["PATH=/opt/bin:/usr/bin:/usr/sbin", "HOME=/home/me", "LANG=C.UTF-8"],
  "capabilities": {"bounding": [${list%,}], "effective": [$held], "permitted": [$held]}},
 "linux": {$masks "devices": [$devices], "namespaces": [{"type": "mount"}, {"type": "pid"},
  {"type": "network"}, {"type": "ipc"}, {"type": "uts"}]}}
END
# crun refuses cgroup v1 beside v2, even when it is to use neither.
[ ! -e /sys/fs/cgroup/unified ] || umount /sys/fs/cgroup/unified
exec crun --root "$BASE/state" --cgroup-manager=disabled run --no-new-keyring "sbx-test-$$"
