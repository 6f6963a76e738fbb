---Which sandboxes are running. Each launcher keeps a file in memory that describes its own, and
---others find that through /proc. So nothing is left behind by a kill, and no sandbox can look.
local core = require("sbx.core.launcher")
local fs = require("sbx.core.fs")
local user = require("sbx.user")
local words = require("sbx.live.words")

local M = {}

local FILE_NAME = "sbx-sandbox"

---@class sbx.Running
---@field pid integer of its launcher
---@field name string
---@field recipe string
---@field project string
---@field time integer when it started
---@field changeset? string its directory
---@field door string the path of its handle
---@field description string for sbx.core.client

---@param box sbx.Box
---@param launch sbx.Launch
---@param environment string[]
---@return string description, sbx.Handle? entry others find the sandbox until this is closed
function M.publish(box, launch, environment)
  local changeset = launch.changeset
  local name = changeset and changeset:name() or (box.command[1] or box.recipe):match("[^/]*$")
  local project = changeset and changeset.record.project
    or box.found_project and box.found_project.root
    or box.cwd
  local description = words.pack({ name, box.cwd, project, #box.command })
    .. words.pack(box.command)
    .. words.pack(environment)
  local directory = changeset and changeset.directory or ""
  local text = words.pack({
    core.door(launch.sandbox),
    box.recipe,
    os.time(),
    user.store,
    directory,
    description,
  })
  return description, (core.publish(FILE_NAME, text))
end

---@param pid string
---@param text string
---@return sbx.Running?
local function parse(pid, text)
  local door, recipe, time, store, directory, description = table.unpack(words.unpack(text))
  local name, _, project = table.unpack(words.unpack(description), 1, 3)
  if store ~= user.store then
    return nil
  end
  return {
    pid = math.tointeger(pid),
    name = name,
    recipe = recipe,
    project = project,
    time = math.tointeger(time),
    changeset = directory ~= "" and directory or nil,
    door = ("/proc/%s/fd/%d"):format(pid, door),
    description = description,
  }
end

---@param pid string
---@return sbx.Running?
local function find_in(pid)
  for fd in pairs(fs.list("/proc/" .. pid .. "/fd") or {}) do
    local path = ("/proc/%s/fd/%s"):format(pid, fd)
    if fs.readlink(path) == "/memfd:" .. FILE_NAME .. " (deleted)" then
      local ok, found = pcall(parse, pid, fs.read(path))
      return ok and found and fs.stat(found.door, true) and found or nil
    end
  end
end

---The user's own that share our store, and so its names. The oldest is first.
---@return sbx.Running[]
function M.list()
  local found = {}
  local programs = { ["sbx\n"] = true, ["poof\n"] = true, ["isolate\n"] = true }
  programs[fs.read("/proc/self/comm") or ""] = true
  local own = fs.readlink("/proc/self/ns/pid")
  for pid in pairs(fs.list("/proc") or {}) do
    local top = "/proc/" .. pid
    -- A process in a sandbox could pose as a launcher, to be handed our terminal.
    if
      pid:find("^%d+$")
      and programs[fs.read(top .. "/comm")]
      and (fs.stat(top) or {}).uid == user.uid
      and fs.readlink(top .. "/ns/pid") == own
    then
      found[#found + 1] = find_in(pid)
    end
  end
  table.sort(found, function(one, other)
    return one.time < other.time or one.time == other.time and one.pid < other.pid
  end)
  return found
end

return M
