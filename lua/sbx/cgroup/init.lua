---The cgroup primitive: limits on memory, processes and CPU time, on cgroup v2 and v1.
---@class sbx.cgroup
local M = {}

local fs = require("sbx.core.fs")
local mount = require("sbx.mount")
local paths = require("sbx.path")
local place = require("sbx.cgroup.place")
local problem = require("sbx.problem")
local temporary = require("sbx.temporary")

local PERIOD = 100000 -- microseconds

---@class sbx.CgroupLimits
---@field memory? integer bytes, swap included
---@field pids? integer processes and threads
---@field cpus? number

---@class sbx.Cgroup
---@field files string[] for a plan's `cgroups`
---@field oom_cgroup? string for a plan's `oom_cgroup`
---@field private owned { path: string, close?: function }[]
local Group = {}
Group.__index = Group

---Removes the group. Close its sandbox first.
function Group:close()
  for _, directory in ipairs(self.owned) do
    if directory.close then
      directory:close()
    end
  end
end
Group.__close = Group.close

---@param file string
---@param key string
---@return boolean
local function counted(file, key)
  return ("\n" .. (fs.read(file) or "")):find("\n" .. key .. " [1-9]") ~= nil
end

---Which limit has killed or refused a process, if one has.
---@return "memory"|"pids"|nil
function Group:reached()
  for _, limit in ipairs({ { "memory", "oom_kill" }, { "pids", "max" } }) do
    for _, directory in ipairs(self.owned) do
      for _, level in ipairs({ "/", "/commands/" }) do
        if counted(directory.path .. level .. limit[1] .. ".events", limit[2]) then
          return limit[1]
        end
      end
    end
  end
end

---Commands go one level down, so that a cgroup namespace of theirs does not reach the limits.
---@param directory { path: string, close?: function }
---@param file string
function Group:adopt(directory, file)
  self.owned[#self.owned + 1] = directory
  problem.check(fs.mkdir(directory.path .. "/commands"))
  self.files[#self.files + 1] = directory.path .. "/commands/" .. file
end

---@param directory string
---@param file string
---@param value integer
local function limit_swap(directory, file, value)
  if fs.stat(directory .. "/" .. file) then
    place.set(directory, file, value)
  elseif (fs.read("/proc/swaps") or ""):find("\n.") then
    problem.raise("this kernel does not account for swap; boot it with swapaccount=1")
  end
end

---@type table<string, fun(group: sbx.Cgroup, directory: string, value: number)>
local V1 = {
  memory = function(group, directory, bytes)
    place.set(directory, "memory.limit_in_bytes", bytes)
    limit_swap(directory, "memory.memsw.limit_in_bytes", bytes)
    group.oom_cgroup = directory
  end,
  pids = function(_, directory, count)
    place.set(directory, "pids.max", count)
  end,
  cpu = function(_, directory, quota)
    place.set(directory, "cpu.cfs_period_us", PERIOD)
    place.set(directory, "cpu.cfs_quota_us", quota)
  end,
}

---The tightest value of a controller's limit among the groups that hold `own` but not `directory`.
---@param controller string
---@param own string
---@param directory string
---@param wanted integer?
---@return integer?
local function tightest(controller, own, directory, wanted)
  while not paths.within(directory, own) do
    local amount, period = (fs.read(own .. "/" .. controller .. ".max") or ""):match(
      "^(%d+) ?(%d*)"
    )
    if amount then
      local value = period == "" and tonumber(amount) or amount * PERIOD // period
      wanted = math.min(wanted or math.maxinteger, value --[[@as integer]])
    end
    own = paths.parent(own) --[[@as string]]
  end
  return wanted
end

---A v2 group cannot be below the caller's own, so it takes over the limits that it steps out of.
---@param group sbx.Cgroup
---@param mounts sbx.Mount[]
---@param values table<string, integer>
---@param init integer
local function create_v2(group, mounts, values, init)
  local missing = ("no cgroup here has the %s controller"):format((next(values)))
  local own = problem.check(place.group_of(mounts, "self"), missing)
  local directory = place.make_v2(mounts, own, paths.sorted(values), init)
  group:adopt(directory, "cgroup.procs")
  for _, controller in ipairs({ "memory", "pids", "cpu" }) do
    local value = tightest(controller, own, directory.path, values[controller])
    if value then
      place.set(
        directory.path,
        controller .. ".max",
        controller == "cpu" and value .. " " .. PERIOD or value
      )
    end
  end
  if values.memory then
    limit_swap(directory.path, "memory.swap.max", 0)
    place.set(directory.path, "memory.oom.group", 1)
  end
end

---@param group sbx.Cgroup
---@param limits sbx.CgroupLimits
---@param init integer
local function create(group, limits, init)
  local mounts = problem.check(mount.table())
  local quota = limits.cpus and math.max(math.ceil(limits.cpus * PERIOD), 1000)
  local values = { memory = limits.memory, pids = limits.pids, cpu = quota }
  for _, controller in ipairs(paths.sorted(values)) do
    local own = place.group_of(mounts, "self", controller)
    if own then
      local directory = temporary.make(own, "cgroup")
      group:adopt(directory, "tasks")
      V1[controller](group, directory.path, values[controller])
      values[controller] = nil
    end
  end
  if next(values) then
    create_v2(group, mounts, values, init)
  end
  return group
end

---Makes a group for the commands of a sandbox that is started but not yet built.
---@param sandbox sbx.Sandbox
---@param limits sbx.CgroupLimits
---@return sbx.Cgroup? group, string? err, string? code
function M.create(sandbox, limits)
  problem.check_keys("the limits", limits, { memory = "number", pids = "number", cpus = "number" })
  local group = setmetatable({ files = {}, owned = {} }, Group)
  local created, message, code = problem.attempt(create, group, limits, sandbox:pid())
  if not created then
    group:close()
  end
  return created, message, code
end

return M
