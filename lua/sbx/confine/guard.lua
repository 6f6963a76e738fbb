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

---Watches the directory of each path, or if that is absent, the nearest one above it.
---@param watch sbx.Watch
---@return fun(path: string) arm
---@return table<string, table<string, true>> awaited the paths, by the watch's id and a name
local function watcher(watch)
  local awaited = {}
  local function arm(path, step)
    local parent = paths.parent(step or path) --[[@as string]]
    local id, message, code = watch:add(parent)
    if code == "ENOENT" then
      arm(path, parent)
      id, message, code = watch:add(parent) -- it may have come meanwhile
    end
    problem.check(id or code == "ENOENT" or code == "EACCES" or code == "ENOTDIR", message, code)
    if id then
      local key = id .. "/" .. paths.name(step or path)
      awaited[key] = awaited[key] or {}
      awaited[key][path] = true
    end
  end
  return arm, awaited
end

---@param box sbx.Box
---@param sandbox sbx.Sandbox
---@return fun(leash: integer): string[] serve
---@return sbx.Watch
function M.start(box, sandbox)
  local said = {}
  local all = reactions(box, sandbox, said)
  local watch = problem.check(require("sbx.core.watch").start())
  local arm, awaited = watcher(watch)
  for path in pairs(all) do
    arm(path)
  end
  return function(leash)
    repeat
      local ended = process.wait(-1, leash, watch:fd())
      for _, event in ipairs(ended and {} or watch:read()) do
        local lost_some = event.id < 0
        for path in pairs(lost_some and all or awaited[event.id .. "/" .. event.name] or {}) do
          arm(path)
          all[path]()
        end
      end
    until ended
    sandbox:abandon() -- if sbx was killed, commands are still running until this
    for path in pairs(box.refused) do
      all[path]()
    end
    for _, check in ipairs(box.checks) do
      -- One that the sandbox has made fail must not stop the others.
      local _, failure = problem.attempt(check, said)
      said[#said + 1] = failure
    end
    return said
  end,
    watch -- closing a watch takes the kernel 6 ms
end

return M
