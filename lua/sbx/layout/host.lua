---All that a layout knows of the host. Tests give it a recorded one.
local fs = require("sbx.core.fs")
local mount = require("sbx.mount")
local overlay = require("sbx.overlay")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local user = require("sbx.user")

local M = {}

---@class sbx.Host
---@field mounts sbx.Mount[]
---@field at table<string, sbx.Mount> by target
---@field branches table<string, table<string, true>> for a directory with mounts below it, the
---names that lead to them
---@field by_device table<integer, sbx.Mount[]>
---@field has_aliases boolean some filesystem is mounted twice
---@field uid integer
---@field gid integer
---@field privileged boolean
---@field as_root? boolean the user is to appear as root
---@field live? boolean changes may be applied while the sandbox runs
---@field fuse_mode? string
---@field fuse_obstacle fun(): string?
---@field stat fun(path: string): sbx.Stat?
---@field list fun(path: string, most?: integer): table<string, sbx.FileType>?
---@field readlink fun(path: string): string?
---@field rights fun(path: string): integer
local Host = {}
Host.__index = Host

---Adds to `branches` the names that lead to `path`.
---@param branches table<string, table<string, true>>
---@param path string
function M.add_branch(branches, path)
  local parent = paths.parent(path)
  while parent do
    local names = branches[parent]
    branches[parent] = names or {}
    branches[parent][paths.name(path)] = true
    path, parent = parent, not names and paths.parent(parent) or nil
  end
end

---@param host table the fields of sbx.Host but for `at` and `branches`
---@return sbx.Host
function M.new(host)
  host.at, host.branches, host.by_device = {}, {}, {}
  for _, entry in ipairs(host.mounts) do
    host.at[entry.target] = entry
    host.has_aliases = host.has_aliases or host.by_device[entry.device] ~= nil
    host.by_device[entry.device] = host.by_device[entry.device] or {}
    table.insert(host.by_device[entry.device], entry)
    M.add_branch(host.branches, entry.target)
  end
  return setmetatable(host, Host)
end

---@param look fun(path: string): any
---@return fun(path: string): any
local function remembered(look)
  local known = {}
  return function(path)
    if known[path] == nil then
      known[path] = look(path) or false
    end
    return known[path] or nil
  end
end

---@return sbx.Mount[]
local function read_own_table()
  local mounts, message, code = mount.table()
  local advice = not mounts and require("sbx.advice").on_start(message or "", code) or nil
  return mounts or problem.throw({ message = message or "", code = code, advice = advice })
end

---@param init? integer take the mounts that this sandbox has copied, which no longer come and go
---@return sbx.Host
function M.current(init)
  -- In a sandbox that had to keep its container's /proc, the numbers there are not ours.
  local numbered = init and fs.readlink("/proc/self") == tostring((select(3, process.ids())))
  local mounts = numbered and mount.table(("/proc/%d/mountinfo"):format(init)) or read_own_table()
  for _, entry in ipairs(mounts) do
    entry.type = entry.target == "/proc" and "proc" or entry.type -- init's scratch area is there
  end
  local stat = remembered(fs.stat)
  local function rights(path)
    local found = user.uid ~= 0 and stat(path)
    -- As most of the system's are. An ACL that granted more would show in the group's bits.
    local is_plain = found and found.uid ~= user.uid and found.mode & 63 == 45 -- 055
    return is_plain and found and found.type == "directory" and 5 or fs.rights(path)
  end
  return M.new({
    mounts = mounts,
    uid = user.uid,
    gid = user.gid,
    privileged = user.privileged,
    fuse_mode = overlay.fuse_mode,
    fuse_obstacle = overlay.fuse_obstacle,
    list = fs.list,
    readlink = fs.readlink,
    rights = remembered(rights),
    stat = stat,
  })
end

---@param path string
---@return sbx.Mount
function Host:mount_of(path)
  return (paths.nearest(self.at, path)) --[[@as sbx.Mount]]
end

---The other paths at which bind mounts show `path`, or a part of it.
---@param path string
---@return string[]
function Host:aliases(path)
  local own, found = self:mount_of(path), {}
  if #self.by_device[own.device] == 1 then
    return found
  end
  local rest = paths.below(path, own.target)
  local inner = own.root == "/" and rest ~= "" and rest or own.root .. rest
  for _, other in ipairs(self.by_device[own.device]) do
    if other ~= own then
      local alias = paths.within(other.root, inner) and other.target
        or paths.within(inner, other.root)
          and (other.target == "/" and "" or other.target) .. paths.below(inner, other.root)
      if alias and alias ~= path and self:mount_of(alias) == other then
        found[#found + 1] = alias
      end
    end
  end
  return found
end

---Whether a sandbox can copy the file up: only its user's own ids exist inside.
---@param stat sbx.Stat
---@return boolean
function Host:owns(stat)
  return self.privileged or (stat.uid == self.uid and stat.gid == self.gid)
end

---Whether the user can work in a directory that has another owner or group, unlike in /tmp.
---@param path string
---@return boolean
function Host:is_shared(path)
  local stat = self.stat(path)
  return stat ~= nil
    and not self:owns(stat)
    and (stat.uid == self.uid or stat.mode & 18 ~= 0) -- 0022
    and stat.mode & 514 ~= 514 -- 01002
    and self.rights(path) & 3 == 3
end

---A step that makes a likeness of the host's `path` at `target`. The likeness of another user's
---file has to be our own, so its owner gets just the rights that we have on the host.
---@param op string
---@param path string
---@param target string
---@return sbx.Step
function Host:likeness(op, path, target)
  local step = { op = op, target = target }
  local stat = self.stat(path)
  if not stat then
    return step
  end
  step.mode, step.mtime = stat.mode, stat.mtime
  if self.privileged then
    step.uid, step.gid = stat.uid, stat.gid
  elseif stat.uid ~= self.uid and op ~= "symlink" and not self.as_root then
    local kept = op == "directory" and 0x63f or 0x23f -- 03077, 01077
    step.mode = stat.mode & kept | self.rights(path) << 6
  end
  if op == "directory" and (self.privileged or stat.uid == self.uid) then
    step.source = path
  end
  return step
end

return M
