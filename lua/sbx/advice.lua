---What keeps a feature from working on this host, and what fixes that. The errors at a start and
---`sbx doctor` both take their words from here.
local fs = require("sbx.core.fs")
local mount = require("sbx.mount")
local text = require("sbx.text")
local user = require("sbx.user")

local M = {}

---@param name string
---@return string?
local function sysctl(name)
  return (fs.read("/proc/sys/" .. name:gsub("%.", "/")) or ""):match("%S+")
end

---@param setting string
---@return string commands that set it now and at every boot
local function set_sysctl(setting)
  return ("  sudo sysctl %s\n  echo %s | sudo tee -a /etc/sysctl.d/90-sbx.conf"):format(
    setting,
    setting
  )
end

---@param matches fun(found: sbx.Mount): any
---@return sbx.Mount?
local function find_mount(matches)
  for _, found in ipairs(mount.table() or {}) do
    if matches(found) then
      return found
    end
  end
end

---@return boolean
local function proc_is_masked()
  return nil
    ~= find_mount(function(found)
      return found.target:find("^/proc/") and found.target ~= "/proc/sys/fs/binfmt_misc"
    end)
end

---@return string label such as "unconfined" or "docker-default (enforce)"
local function apparmor_label()
  return (fs.read("/proc/self/attr/apparmor/current") or "unconfined"):match("[^\n]*")
end

---@return boolean
local function has_seccomp_filter()
  return (fs.read("/proc/self/status") or ""):find("\nSeccomp:%s*2") ~= nil
end

---@return boolean
local function lacks_setfcap()
  local effective = (fs.read("/proc/self/status") or ""):match("\nCapEff:%s*(%x+)")
  return tonumber(effective or "0", 16) & 1 << 31 == 0
end

---@return boolean
local function in_sandbox()
  return os.getenv("IS_SANDBOX") == "1"
end

---@return string
local function apparmor_advice()
  local cause = "AppArmor keeps user namespaces from programs that have no profile."
  local program = fs.readlink("/proc/self/exe") or "/usr/bin/sbx"
  if program:find("^/memfd:") then
    return cause
      .. "\nThis copy of the program has no path that a profile could name. Install sbx, follow\n"
      .. "`sbx doctor`, and set SBX_PROGRAM to the installed program's path."
  end
  -- To AppArmor a path is a pattern.
  local pattern = program:gsub('[][*?{}^"\\@]', "\\%0")
  local profile = ('abi <abi/4.0>, profile sbx "%s" flags=(unconfined) { userns, }'):format(pattern)
  local printer = profile:find("\\") and "printf '%s\\n'" or "echo"
  return cause
    .. " Give it one:\n"
    .. ("  %s %s | sudo tee /etc/apparmor.d/sbx\n"):format(printer, text.shell_word(profile))
    .. "  sudo apparmor_parser -r /etc/apparmor.d/sbx"
end

---@return string
local function namespace_count_advice()
  for _, kind in ipairs({ "user", "mnt", "pid", "uts", "ipc", "net" }) do
    local name = ("user.max_%s_namespaces"):format(kind)
    if sysctl(name) == "0" then
      return ("%s is 0, which switches these namespaces off. To allow them:\n%s"):format(
        name,
        set_sysctl(name .. "=15000")
      )
    end
  end
  return "Namespaces are used up, or nested too deep. To allow more of them:\n"
    .. set_sysctl("user.max_user_namespaces=15000")
end

M.MASKED_PROC = [[
Parts of /proc are masked, so the kernel refuses a new one. Start the container with
--security-opt systempaths=unconfined (Docker) or --security-opt unmask=ALL (Podman).]]

local CHROOT = [[
The kernel gives no user namespace to a process in a chroot. If this is one, enter the directory
with systemd-nspawn or bubblewrap instead, or bind it on itself and run this as root.]]

---@param message string
---@return string?
local function denial_advice(message)
  local label = apparmor_label()
  if message:find("mount /proc", 1, true) and proc_is_masked() then
    return M.MASKED_PROC
  elseif message:find("map user 0 ", 1, true) and lacks_setfcap() then
    return "uid 0 needs CAP_SETFCAP to enter a user namespace. Start the container with\n"
      .. "--cap-add SETFCAP, or with --user and an ordinary user."
  elseif not user.privileged and sysctl("kernel.unprivileged_userns_clone") == "0" then
    return "User namespaces are switched off. To allow them:\n"
      .. set_sysctl("kernel.unprivileged_userns_clone=1")
  elseif not mount.table() then -- the root is no mount point
    return CHROOT
  elseif label:find("%(enforce%)$") then
    return ("The AppArmor profile %s forbids this. If that is a container's,\n"):format(
      label:match("%S+")
    ) .. "start it with --security-opt apparmor=unconfined --security-opt seccomp=unconfined."
  elseif
    label == "unconfined"
    and not user.privileged
    and sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1"
  then
    return apparmor_advice()
  elseif has_seccomp_filter() then
    return "A seccomp filter forbids this. If that is a container's, start it with\n"
      .. "--security-opt seccomp=unconfined --security-opt apparmor=unconfined."
      .. (
        in_sandbox()
          and "\nIf it is an outer sandbox's, start that as an ordinary user with --allow-nesting."
        or ""
      )
  elseif message:find("make a user namespace", 1, true) then
    return CHROOT
  end
end

---Why a sandbox could not start.
---@param message string
---@param code? string
---@return string? advice
function M.on_start(message, code)
  if not fs.stat("/proc/self/mountinfo") then
    return "/proc is not mounted here. To mount it:\n  sudo mount -t proc proc /proc"
  elseif code == "ENOSPC" and message:find("namespace") then
    return namespace_count_advice()
  elseif code == "ENOSYS" then
    return "sbx needs Linux 5.15 or later. In a container, its seccomp filter may be the cause:\n"
      .. "start it with --security-opt seccomp=unconfined."
  elseif code == "ENODEV" and not (fs.read("/proc/filesystems") or ""):find("\toverlay\n") then
    return "The kernel has not loaded overlayfs. Reboot if it was just upgraded, or else:\n"
      .. "  sudo modprobe overlay"
  elseif code == "EINVAL" and message:find("make a %a+ namespace") then
    return "This kernel was built without such namespaces, or this is an emulator that has none,\n"
      .. "such as qemu-user or WSL 1. Use a build for the host's own architecture, or a VM."
  elseif code == "EINVAL" and message:find("mount an overlay", 1, true) then
    local obstacle = require("sbx.overlay").fuse_obstacle()
    return obstacle
      and "The kernel takes overlays only two deep, and not on every filesystem. fuse-overlayfs\n"
        .. ("would serve, but %s"):format(obstacle)
  elseif code == "EPERM" or code == "EACCES" then
    return denial_advice(message)
  end
end

local DELEGATION = [[
systemd does not give users this controller. To have it do so:
  sudo mkdir -p /etc/systemd/system/user@.service.d
  printf '[Service]\nDelegate=cpu memory pids\n' |
    sudo tee /etc/systemd/system/user@.service.d/sbx.conf
  sudo systemctl daemon-reload]]

local NO_USER_MANAGER = [[
This shell cannot reach your systemd user manager, as after su or sudo. Log in directly, or:
  sudo loginctl enable-linger %d
  export XDG_RUNTIME_DIR=/run/user/%d
On Debian and Ubuntu it also takes the package dbus-user-session.]]

local OWN_GROUP = [[
It takes a cgroup that you may write to. Without systemd, root can give this shell one:
  echo +cpu +memory +pids | sudo tee %s/cgroup.subtree_control
  sudo mkdir -p %s/shell; sudo chown -R %d %s
  echo $$ | sudo tee %s/shell/cgroup.procs]]

---Why a limit could not be enforced.
---@param message string from `sbx.cgroup.create`
---@return string? advice
function M.on_limits(message)
  local group = find_mount(function(found)
    return found.type == "cgroup"
  end) or find_mount(function(found)
    return found.type == "cgroup2"
  end)
  if message:find("swapaccount", 1, true) then
    return nil
  elseif not group or group.read_only then
    return "The cgroups are absent or read-only here, as in a container or a sandbox.\n"
      .. "Set the limit on that instead, as in: docker run --memory 1g"
  elseif group.type == "cgroup" then
    return "This host has cgroup v1, in which only root may make groups. Run this as root,\n"
      .. "or boot with systemd.unified_cgroup_hierarchy=1 on the kernel's command line."
  elseif message:find("does not delegate", 1, true) then
    return DELEGATION
  elseif fs.stat("/run/systemd/system") then
    return user.uid ~= 0 and NO_USER_MANAGER:format(user.uid, user.uid) or nil
  end
  local own = ("%s/user-%d"):format(group.target, user.uid)
  return OWN_GROUP:format(group.target, own, user.uid, own, own)
end

local INSTALLERS = {
  { "/usr/bin/apt-get", "sudo apt-get install" },
  { "/usr/bin/rpm-ostree", "rpm-ostree install" },
  { "/usr/bin/dnf", "sudo dnf install" },
  { "/usr/bin/pacman", "sudo pacman -S" },
  { "/usr/bin/zypper", "sudo zypper install" },
  { "/sbin/apk", "sudo apk add" },
}

---@param name string a package that has the same name everywhere
---@return string advice
function M.install(name)
  for _, installer in ipairs(INSTALLERS) do
    if fs.stat(installer[1]) then
      return ("Install %s:\n  %s %s"):format(name, installer[2], name)
    end
  end
  return ("Install the package %s."):format(name)
end

---@param obstacle string from `sbx.overlay.fuse_obstacle`: a cause, a semicolon and a cure
---@return string advice
function M.on_fuse(obstacle)
  if obstacle:find("not installed", 1, true) then
    return M.install("fuse-overlayfs")
  end
  return (obstacle:gsub("^[^;]*; (.)", string.upper))
end

---Why renaming one of the host's directories might fail in a sandbox.
---@return string advice
function M.on_rename()
  local cause = ""
  if has_seccomp_filter() then
    cause = "A process can have only one seccomp listener, and a container may have taken it.\n"
      .. "Run sbx outside that. In WSL, set networkingMode=nat.\n"
  elseif sysctl("kernel.yama.ptrace_scope") == "3" then
    cause = "kernel.yama.ptrace_scope is 3, so sbx cannot read the paths of a call.\n"
      .. "Set it to 2 or less in /etc/sysctl.d, and reboot.\n"
  end
  return cause .. "`mv` copies instead, and so works. For `git mv`, use `mv` and `git add`."
end

---Why a device cannot be opened.
---@param path string
---@return string advice
function M.on_device(path)
  local stat = fs.stat(path)
  if not stat or fs.rights(path) & 6 == 6 then
    return "Check that its driver is loaded, and that a container is given the device."
  elseif stat.gid == 0 or stat.mode & 48 ~= 48 then -- 0060
    return ("Only root may open %s. Give it a group with a udev rule."):format(path)
  end
  local group = ("\n" .. (fs.read("/etc/group") or "")):match(
    "\n([^:\n]+):[^:\n]*:" .. stat.gid .. ":"
  )
  return ("Join its group, and log in again:\n  sudo usermod -aG %s $USER"):format(
    text.shell_word(group or tostring(stat.gid))
  )
end

return M
