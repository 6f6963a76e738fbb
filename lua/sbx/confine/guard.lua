---Keeps protections in force while a sandbox runs. When the host replaces a file by renaming, the
---kernel takes away the mount that covered it; the guard puts that back at once. It also moves
---aside files that must not appear.
local core = require("sbx.core.mount")
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")

local M = {}

---Renames a file so that nothing reads it, and nothing is lost.
---@param path string
---@return string line for the report
function M.move_aside(path)
  local aside = ("%s.sbx-refused-%d"):format(path, process.now() // 1000 % 1000000000)
  local moved, message, code = fs.rename(path, aside)
  problem.check(moved or code == "ENOENT", message, code)
  return ("moved %s aside, as %s: git outside would have acted on it"):format(
    path,
    paths.name(aside)
  )
end

---@param sandbox sbx.Sandbox
---@param path string
---@param rule sbx.Rule
local function restore(sandbox, path, rule)
  local stat = fs.stat(path)
  if not stat then
    return
  end
  local mask = stat.type == "directory" and "/run/sbx/empty" or "/dev/null"
  local source = rule.kind == "hide" and mask or rule.stand_in or path
  local done, message, code = core.cover(sandbox, source, path)
  if not done and fs.stat(path) and code ~= "ESRCH" then
    problem.raise("ended the sandbox, since %s could not be protected again: %s", path, message)
  end
end

---What to do when each watched path appears.
---@param box sbx.Box
---@param sandbox sbx.Sandbox
---@param said string[]
---@return table<string, fun()>
local function reactions(box, sandbox, said)
  local found, is_hosts = {}, {}
  for path, rule in pairs(box.rules) do
    local covered = rule.kind == "pin" and rule.read_only
      or rule.kind == "hide" and not rule.optional
    local parent = covered and paths.parent(path)
    if parent and is_hosts[parent] == nil then
      is_hosts[parent] = (box:rule_above(path) or {}).kind == "bind"
    end
    if is_hosts[parent] then
      found[path] = function()
        restore(sandbox, path, rule)
      end
    end
  end
  for path, is_refused in pairs(box.refused) do
    found[path] = function()
      local stat = fs.stat(path)
      local line = stat and is_refused(stat) and M.move_aside(path)
      said[#said + 1] = #said < 20 and line or nil
    end
  end
  return found
end

local UNWATCHABLE = paths.set_of("ENOENT EACCES ENOTDIR ELOOP")

---@class sbx.Lookout
---@field box sbx.Box
---@field watch sbx.Watch
---@field ids table<string, integer> by directory, until the next event
---@field awaited table<string, table<string, true>> paths, by a watch's id and a name

---Watches each directory on the way to `path` that the host could make or replace, from the top.
---@param lookout sbx.Lookout
---@param path string
---@param step string `path`, or a directory above it
local function arm(lookout, path, step)
  local parent, ids = paths.parent(step), lookout.ids
  if not parent then
    return
  elseif not lookout.box.rules[parent] then
    arm(lookout, path, parent)
  end
  if not ids[parent] then
    local id, message, code = lookout.watch:add(parent)
    problem.check(id or UNWATCHABLE[code or ""], message, code)
    ids[parent] = id or 0
  end
  local key = ids[parent] .. "/" .. paths.name(step)
  lookout.awaited[key] = lookout.awaited[key] or {}
  lookout.awaited[key][path] = true
end

---@param lookout sbx.Lookout
---@param all table<string, fun()>
---@param leash integer
local function keep_watch(lookout, all, leash)
  while not process.wait(-1, leash, lookout.watch:fd()) do
    for _, event in ipairs(lookout.watch:read()) do
      local lost_some, key = event.id < 0, event.id .. "/" .. event.name
      lookout.ids = {}
      for path in pairs(lost_some and all or lookout.awaited[key] or {}) do
        arm(lookout, path, path)
        all[path]()
      end
    end
  end
end

---@param box sbx.Box
---@param sandbox sbx.Sandbox
---@return fun(leash: integer): string[] serve
---@return sbx.Watch
function M.start(box, sandbox)
  local said = {}
  local all = reactions(box, sandbox, said)
  local watch = problem.check(require("sbx.core.watch").start())
  local lookout = { box = box, watch = watch, ids = {}, awaited = {} }
  for path in pairs(all) do
    arm(lookout, path, path)
  end
  -- A part that the sandbox has made fail must not stop the others.
  local function attempt(action, ...)
    local _, failure = problem.attempt(action, ...)
    said[#said + 1] = failure
  end
  return function(leash)
    attempt(keep_watch, lookout, all, leash)
    sandbox:abandon() -- if that failed, or sbx was killed, commands are still running until this
    for path in pairs(box.refused) do
      attempt(all[path])
    end
    for _, check in ipairs(box.checks) do
      attempt(check, said)
    end
    return said
  end,
    watch -- closing a watch takes the kernel 6 ms
end

return M
