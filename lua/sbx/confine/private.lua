---Private copies of the host's settings files. Inside, such a file is a link to a copy, so saving
---it works, even by lock and rename, and never reaches the host.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")

local M = {}

local INSIDE = "/run/sbx/own"

---What a copy holds. Call it only when no command is running.
---@param copy string
---@return string?
function M.read(copy)
  local stat = fs.stat(copy)
  return stat and stat.type == "file" and fs.read(copy, 16 << 20) or nil
end

---Call it from `box:prepare`.
---@param box sbx.Box
---@param path string a real file
---@param lasting? boolean keep the sandbox's edits until the host's file changes
---@return string copy on the host
---@return string text of the host's file
function M.copy(box, path, lasting)
  local name = ("%016x-%s"):format(paths.digest(path), paths.name(path))
  local text = problem.check(fs.read(path))
  local directory = box.own_directory or problem.mistake("private copies need box:caches")
  local copy, seed = directory .. "/" .. name, directory .. "-" .. name
  if not box.rules[INSIDE] then
    paths.make_private(directory)
    box.rules[INSIDE] = { kind = "bind", source = directory }
  end
  local present = M.read(copy)
  if present ~= text and not (lasting and present and fs.read(seed) == text) then
    problem.check(fs.remove_tree(copy))
    problem.check(fs.write(copy, text))
    problem.check(not lasting or fs.write(seed, text))
  end
  local link = "/run/sbx/links/" .. name
  box.rules[link] = { kind = "symlink", text = INSIDE .. "/" .. name }
  box.rules[path] =
    { kind = "pin", read_only = true, text = INSIDE .. "/" .. name, stand_in = link }
  return copy, text
end

return M
