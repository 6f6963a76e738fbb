---Methods of a box that set up the system's well-known places.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local user = require("sbx.user")

---@class sbx.Box
local Box = {}

local SHARED_MODE = 1023 -- 01777
local DEVICES = { "null", "zero", "full", "random", "urandom", "tty" }
local DEVICE_LINKS = {
  fd = "/proc/self/fd",
  stdin = "/proc/self/fd/0",
  stdout = "/proc/self/fd/1",
  stderr = "/proc/self/fd/2",
  ptmx = "pts/ptmx",
}

---A /dev with only the harmless devices, and terminals and shared memory of its own.
function Box:dev()
  self.rules["/dev"] = { kind = "tmpfs" }
  self.rules["/dev/pts"] = { kind = "devpts" }
  self.rules["/dev/shm"] = { kind = "directory", mode = SHARED_MODE }
  for _, name in ipairs(DEVICES) do
    self.rules["/dev/" .. name] = { kind = "bind", read_only = true, devices = true }
  end
  for name, text in pairs(DEVICE_LINKS) do
    self.rules["/dev/" .. name] = { kind = "symlink", text = text }
  end
end

local GPU_DEVICES = { "/dev/nvidia*", "/dev/dri", "/dev/kfd", "/dev/dxg" }

---The devices of NVIDIA, DRI, ROCm and WSL graphics that the host has.
function Box:gpu()
  local found = false
  for _, pattern in ipairs(GPU_DEVICES) do
    for _, path in ipairs(fs.glob(pattern)) do
      local stat = fs.stat(path, true)
      if stat and (stat.type == "device" or stat.type == "directory") then
        self:device(path)
        found = true
      end
    end
  end
  if not found then
    self:announce("there is no GPU to pass: none of " .. table.concat(GPU_DEVICES, ", "))
  end
end

---A /proc that shows only the sandbox's processes.
function Box:proc()
  self.rules["/proc"] = { kind = "proc", read_only = user.uid == 0 or nil }
end

---Keeps in view the places that the command will need, if they are in `directory`.
---@param box sbx.Box
---@param directory string
local function keep_needed(box, directory)
  local prefix = directory .. "/"
  for entry in (os.getenv("PATH") or ""):gmatch("[^:]+") do
    local stat = entry:sub(1, #prefix) == prefix and fs.stat(entry, true)
    if stat and stat.type == "directory" then
      box:show(entry)
    end
  end
  for _, place in ipairs({ box.cwd, box.home }) do
    if place ~= directory and paths.within(place, directory) and fs.stat(place) then
      box:show(place)
    end
  end
end

---An empty /run, but for name resolution, programs on PATH and removable drives.
function Box:fresh_run()
  self.rules["/run"] = { kind = "tmpfs" }
  self.rules["/run/lock"] = { kind = "directory", mode = SHARED_MODE }
  for name, type in pairs(fs.list("/run") or {}) do
    local path = "/run/" .. name
    if type == "symlink" then -- NixOS and Guix reach the whole system through these
      self.rules[path] = { kind = "symlink", text = fs.readlink(path) }
    elseif name == "media" then
      self:show(path)
    end
  end
  local runtime = user.path_variable("XDG_RUNTIME_DIR")
  if runtime and paths.within(runtime, "/run") then
    self:add_rule(runtime, { kind = "directory", mode = 448 })
  end
  if fs.readlink("/etc/resolv.conf") and fs.stat("/etc/resolv.conf", true) then
    self:show("/etc/resolv.conf")
  end
  keep_needed(self, "/run")
end

---An empty /tmp. A project or a home in the host's /tmp stays in view.
function Box:private_tmp()
  local tmp = self:add_rule("/tmp", { kind = "tmpfs", mode = SHARED_MODE })
  local chosen = user.path_variable("TMPDIR")
  if chosen and not self.rules[self:resolve(chosen)] then
    self:add_rule(chosen, { kind = "directory", mode = 448 })
  end
  if self.cwd == tmp then
    require("sbx.problem").raise(
      "the working directory is %s itself; start in a directory below it",
      tmp
    )
  end
  keep_needed(self, tmp)
end

---The files that an ssh configuration includes, at any depth.
---@param file string
---@param base string what its relative patterns start from
---@param found? string[]
---@return string[]
function Box:ssh_includes(file, base, found)
  found = found or {}
  local text = #found < 256 and fs.read(file) or ""
  for patterns in ("\n" .. text):gmatch("\n[ \t]*[Ii][Nn][Cc][Ll][Uu][Dd][Ee][ \t=]+([^\n]*)") do
    for pattern in patterns:gmatch('[^%s"]+') do
      for _, included in ipairs(fs.glob(paths.expand(pattern, base, self.home))) do
        found[#found + 1] = included
        self:ssh_includes(included, base, found)
      end
    end
  end
  return found
end

---Makes ssh work as it does outside: with its configuration, and with the agent unless `agent`
---is false.
---@param agent? boolean
function Box:ssh(agent)
  -- ssh refuses an included file that seems to be nobody's, as root's do in a user namespace.
  for _, file in
    ipairs(user.uid ~= 0 and self:ssh_includes("/etc/ssh/ssh_config", "/etc/ssh") or {})
  do
    local real = paths.resolve(file)
    local stat = fs.stat(real)
    if stat and stat.type == "file" and stat.uid == 0 then
      self.rules[real] = { kind = "file" }
    end
  end
  local socket = user.path_variable("SSH_AUTH_SOCK")
  local stat = socket and fs.stat(socket, true)
  if agent == false then
    self:env("SSH_AUTH_SOCK", false)
  elseif socket and stat and stat.type == "socket" then
    self:socket(socket)
  end
end

return Box
