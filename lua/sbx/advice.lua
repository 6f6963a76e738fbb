---Explains why a sandbox could not start on this host, and what fixes that.
local fs = require("sbx.core.fs")

local M = {}

---@param name string
---@return string?
local function sysctl(name)
  local text = fs.read("/proc/sys/" .. name:gsub("%.", "/"))
  return text and text:match("%S+")
end

---@return boolean
local function proc_is_masked()
  for _, mount in ipairs(require("sbx.mount").table() or {}) do
    if mount.target:find("^/proc/") and mount.target ~= "/proc/sys/fs/binfmt_misc" then
      return true
    end
  end
  return false
end

---@return string
local function apparmor_advice()
  local profile = ('abi <abi/4.0>, profile sbx "%s" flags=(unconfined) { userns, }'):format(
    fs.readlink("/proc/self/exe") or "/usr/bin/sbx"
  )
  return "AppArmor keeps user namespaces from programs that have no profile. Give sbx one:\n"
    .. ("  echo '%s' | sudo tee /etc/apparmor.d/sbx\n"):format(profile:gsub("'", "'\\''"))
    .. "  sudo apparmor_parser -r /etc/apparmor.d/sbx"
end

---@param message string
---@param code? string
---@return string? advice
function M.on_start(message, code)
  local denied = code == "EPERM" or code == "EACCES"
  if code == "ENOSPC" and message:find("namespace") then
    return "User namespaces are switched off, used up or nested too deep. To allow them:\n"
      .. "  sudo sysctl user.max_user_namespaces=15000"
  elseif code == "ENOSYS" then
    return "sbx needs Linux 5.12 or later. In a container, its seccomp filter may be the cause:\n"
      .. "start it with --security-opt seccomp=unconfined."
  elseif not denied then
    return nil
  elseif message:find("mount /proc", 1, true) and proc_is_masked() then
    return "Parts of /proc are masked, so the kernel refuses a new one. Start the container with\n"
      .. "--security-opt systempaths=unconfined (Docker) or --security-opt unmask=ALL (Podman)."
  elseif sysctl("kernel.unprivileged_userns_clone") == "0" then
    return "User namespaces are switched off. To allow them:\n"
      .. "  sudo sysctl kernel.unprivileged_userns_clone=1"
  elseif sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1" then
    return apparmor_advice()
  elseif (fs.read("/proc/self/status") or ""):find("\nSeccomp:%s*2") then
    return "A seccomp filter forbids this. If that is a container's, start it with\n"
      .. "--security-opt seccomp=unconfined --security-opt apparmor=unconfined."
  end
end

return M
