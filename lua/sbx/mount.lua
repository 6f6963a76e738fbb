---The mount primitive: the host's mount table, and the steps that build a view of files.
---@class sbx.mount
local M = {}

local core = require("sbx.core.mount")
local paths = require("sbx.path")

---@class sbx.Mount
---@field id integer
---@field parent integer
---@field device integer
---@field root string the directory of its filesystem that it shows
---@field target string
---@field type string
---@field read_only boolean
---@field no_exec boolean

---@param children table<integer, sbx.Mount[]>
---@param mount sbx.Mount
---@param visible sbx.Mount[]
local function add_visible(children, mount, visible)
  local below = children[mount.id]
  if not below then
    visible[#visible + 1] = mount
    return
  end
  local at = {}
  for _, child in ipairs(below) do
    at[child.target] = child
  end
  if at[mount.target] then
    return add_visible(children, at[mount.target], visible)
  end
  visible[#visible + 1] = mount
  for _, child in ipairs(below) do
    if at[child.target] == child and not paths.nearest(at, paths.parent(child.target)) then
      add_visible(children, child, visible)
    end
  end
end

---The mounts that no other mount covers, each before those below it.
---@param file? string in the format of /proc/self/mountinfo, which is the default
---@return sbx.Mount[]? mounts, string? err, string? code
function M.table(file)
  local all, message, code = core.read_table(file or "/proc/self/mountinfo")
  if not all then
    return nil, message, code
  end
  local children, root = {}, nil
  for _, mount in ipairs(all) do
    if mount.parent ~= mount.id then
      local siblings = children[mount.parent] or {}
      siblings[#siblings + 1] = mount
      children[mount.parent] = siblings
    end
    root = root or (mount.target == "/" and mount)
  end
  if not root then
    return nil, "/ is not a mount point; in a chroot, bind its directory on itself first", "EINVAL"
  end
  local visible = {}
  add_visible(children, root, visible)
  return visible
end

---@param op string
---@return fun(target: string, fields?: table): sbx.Step
local function step_maker(op)
  return function(target, fields)
    local step = { op = op, target = target }
    for key, value in pairs(fields or {}) do
      step[key] = value
    end
    return step
  end
end

M.bind = step_maker("bind")
M.tmpfs = step_maker("tmpfs")
M.proc = step_maker("proc")
M.devpts = step_maker("devpts")
M.directory = step_maker("directory")
M.file = step_maker("file")
M.symlink = step_maker("symlink")

return M
