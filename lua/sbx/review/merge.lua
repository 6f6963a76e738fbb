---Three-way merges of a file that both the host and the sandbox have changed.
local fs = require("sbx.core.fs")
local problem = require("sbx.problem")

local M = {}

local MAX_FILE = 16 << 20

---The version that git had staged when the run began.
---@param changes sbx.Changes
---@param relative string
---@return string?
local function base_of(changes, relative)
  local git, project = changes:git(), require("sbx.project").find(changes.project)
  local index = project.common and fs.read(changes.changeset:own("index"), 256 << 20)
  local staged = "\0" .. (git:staged(index) or "")
  local _, last = staged:find(" 0\t" .. relative .. "\0", 1, true)
  local id = last and staged:sub(1, last - #relative - 4):sub(-80):match("(%x+)$")
  return id and git:ask({ "cat-file", "blob", id }, { objects = { project.common .. "/objects" } })
end

---@param changes sbx.Changes
---@param node integer
---@return string? merged nil if git has no base, or the file is not text
---@return boolean? overlaps the result has conflict markers
function M.attempt(changes, node)
  local diff = changes.diff
  local details, relative = diff:details(node), changes:relative(diff:path(node))
  if
    not (relative and details.type == "file" and details.host_type == "file") or changes.undoing
  then
    return nil
  end
  local mine, theirs = diff:read(node, "host", MAX_FILE), diff:read(node, "layer", MAX_FILE)
  local base = mine and theirs and base_of(changes, relative)
  if not (base and mine and theirs) then
    return nil
  end
  local git = changes:git()
  local words = { "merge-file", "-p", "-L", "mine", "-L", "base", "-L", "theirs" }
  local files = { git:file("mine", mine), git:file("base", base), git:file("theirs", theirs) }
  local result = git:run(table.move(files, 1, 3, #words + 1, words))
  return result.code < 124 and result.stdout or nil, result.code > 0
end

---Makes `merged` the changeset's version. The changes need `refresh` afterwards.
---@param changes sbx.Changes
---@param node integer
---@param merged string
function M.adopt(changes, node, merged)
  local diff = changes.diff
  problem.check(diff:write(diff:details(node).parent, (diff:node(node)), merged))
end

return M
