---Directories and cgroups that go away with their sandbox, however that ends.
local fs = require("sbx.core.fs")
local janitor = require("sbx.core.janitor")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")

local M = {}

---@class sbx.Temporary
---@field path string
---@field janitor sbx.Janitor
---@field private lock? sbx.Handle
local Temporary = {}
Temporary.__index = Temporary

function Temporary:close()
  self.janitor:close()
  if self.lock then
    self.lock:close()
  end
end
Temporary.__close = Temporary.close

---Removes what a power cut left, or a kill that took the janitor too.
---@param parent string
---@param kind "tree"|"cgroup"
local function sweep(parent, kind)
  local uid = process.ids()
  for name in pairs(fs.list(parent) or {}) do
    local pid = name:match("^sbx%-(%d+)%-%x%x%x%x%x%x%x%x%x%x%x%x%x%x%x%x$")
    local path = paths.join(parent, name)
    local stat = pid and not fs.stat("/proc/" .. pid) and fs.stat(path)
    local lock <close> = stat and stat.uid == uid and fs.lock(path) or nil
    if lock then
      janitor.remove(path, kind)
    end
  end
end

---A name that no other sandbox has.
---@return string
function M.name()
  local _, _, pid = process.ids()
  return ("sbx-%d-%016x"):format(pid, math.random(0) ~ process.now())
end

---Makes a new directory in `parent`.
---@param parent string
---@param kind "tree"|"cgroup"
---@return sbx.Temporary
function M.make(parent, kind)
  sweep(parent, kind)
  local path = paths.join(parent, M.name())
  local keeper = problem.check(janitor.start(path, kind))
  local made, message, code = fs.mkdir(path, 448)
  if not made then
    keeper:close()
    problem.throw({ message = message or "", code = code })
  end
  local lock, _, refusal = fs.lock(path)
  local temporary = setmetatable({ path = path, janitor = keeper, lock = lock }, Temporary)
  -- An sbx in another PID namespace cannot see us, and may have swept it before it was locked.
  if refusal == "EAGAIN" or not fs.stat(path) then
    temporary:close()
    return M.make(parent, kind)
  end
  return temporary
end

return M
