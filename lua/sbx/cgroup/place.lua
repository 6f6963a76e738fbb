---Finds where this user may make a control group, inside the limits that already bind them.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local temporary = require("sbx.temporary")
local user = require("sbx.user")

local M = {}

local SCOPE_PATIENCE_MILLISECONDS = 10000

---@param directory string
---@param file string
---@param value string|integer
function M.set(directory, file, value)
  problem.check(fs.write(directory .. "/" .. file, tostring(value), "setting"))
end

---@param list string?
---@param word string
---@return boolean
local function lists(list, word)
  return (" " .. (list or ""):gsub("[,\n]", " ") .. " "):find(" " .. word .. " ", 1, true) ~= nil
end

---The directory of a process's group.
---@param mounts sbx.Mount[]
---@param pid integer|"self"
---@param controller? string a v1 controller; nil for the v2 group
---@return string?
function M.group_of(mounts, pid, controller)
  local membership = fs.read("/proc/" .. pid .. "/cgroup") or ""
  for controllers, group in membership:gmatch("%d+:([^:\n]*):([^\n]*)") do
    if controller and lists(controllers, controller) or (not controller and controllers == "") then
      for _, mount in ipairs(mounts) do
        local matches = mount.type == (controller and "cgroup" or "cgroup2")
          and (not controller or lists(paths.name(mount.target), controller))
        if matches and paths.within(group, mount.root) then
          return mount.target .. paths.below(group, mount.root)
        end
      end
    end
  end
end

---Lets the groups in `directory` use the controllers, if we may.
---@param directory string
---@param controllers string[]
---@return boolean
local function open_for_children(directory, controllers)
  local offered = fs.read(directory .. "/cgroup.controllers")
  local enabled = fs.read(directory .. "/cgroup.subtree_control")
  -- Only the root of the tree, which has no type, can have both processes and limited children.
  local occupied = fs.stat(directory .. "/cgroup.type")
    and fs.read(directory .. "/cgroup.procs") ~= ""
  if occupied or fs.rights(directory .. "/cgroup.procs") & 2 == 0 then
    return false
  end
  for _, name in ipairs(controllers) do
    if not lists(offered, name) then
      return false
    elseif not lists(enabled, name) then
      M.set(directory, "cgroup.subtree_control", "+" .. name)
    end
  end
  return true
end

---Has systemd move init into a scope that is ours to divide. The scope ends with the sandbox.
---@param mounts sbx.Mount[]
---@param init integer
---@return string directory
local function enter_scope(mounts, init)
  local unit = temporary.name() .. ".scope"
  local call = table.concat({
    user.uid == 0 and "busctl --system" or "busctl --user",
    "call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager",
    ("StartTransientUnit ssa(sv)a(sa(sv)) %s fail 4 PIDs au 1 %d"):format(unit, init),
    "Delegate b true OOMPolicy s continue CollectMode s inactive-or-failed 0",
  }, " ")
  local function start(words)
    local argv = {}
    for word in words:gmatch("%S+") do
      argv[#argv + 1] = word
    end
    return problem.check(process.run({ argv = argv }))
  end
  local result = start(call)
  if result.stderr:find("OOMPolicy", 1, true) then -- a scope has none before systemd 253
    result = start(call:gsub("4 PIDs", "3 PIDs"):gsub(" OOMPolicy s continue", ""))
  end
  if result.code ~= 0 then
    problem.raise("systemd gave no scope (%s)", result.stderr:match("[^\n]*"))
  end
  -- The call only queues a job, and the kernel has no event for a process that changes group.
  for _ = 1, SCOPE_PATIENCE_MILLISECONDS do
    local directory = M.group_of(mounts, init)
    if directory and paths.name(directory) == unit then
      return directory
    end
    process.wait(1)
  end
  return problem.raise("systemd did not start %s", unit)
end

---Makes a v2 group that can use the controllers.
---@param mounts sbx.Mount[]
---@param own string the caller's group
---@param controllers string[]
---@param init integer
---@return { path: string, close?: function }
function M.make_v2(mounts, own, controllers, init)
  for _, directory in ipairs({ own, paths.parent(own) }) do
    if open_for_children(directory, controllers) then
      return temporary.make(directory, "cgroup")
    end
  end
  local scope = enter_scope(mounts, init)
  problem.check(fs.mkdir(scope .. "/init"))
  M.set(scope, "init/cgroup.procs", init)
  if not open_for_children(scope, controllers) then
    problem.raise("systemd does not delegate %s", table.concat(controllers, " and "))
  end
  problem.check(fs.mkdir(scope .. "/limits"))
  return { path = scope .. "/limits" }
end

return M
