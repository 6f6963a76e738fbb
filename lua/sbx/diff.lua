---The diff primitive: what a sandbox changed, and applying, undoing or discarding that.
---@class sbx.diff
local M = {}

local Changes = require("sbx.review.changes")
local Changeset = require("sbx.changeset")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local store = require("sbx.changeset.store")

---An open changeset. On failure each method returns `nil, message, code`.
---@class sbx.OpenChangeset
---@field package changeset sbx.Changeset
---@field package adjust? fun(changes: sbx.Changes)
local Open = {}

---@param key string
function Open.__index(_, key)
  return Open[key] or problem.mistake("a changeset has no method '%s'", key)
end

function Open:close()
  self.changeset:close()
end
Open.__close = Open.close

---@class sbx.Choice
---@field paths? string[] absolute, or relative to the project; by default all
---@field force? boolean overwrite what the host has changed

---@param open sbx.OpenChangeset
---@param choice? sbx.Choice
---@param verb "look"|"change"|"undo"
---@param action fun(changes: sbx.Changes, force?: boolean): any
---@return any, string?, string?
local function with_choice(open, choice, verb, action)
  choice = choice or {}
  problem.check_keys("the choice of changes", choice, { paths = "table", force = "boolean" })
  return problem.attempt(function()
    local changes <close> = Changes.of(open.changeset, verb == "undo")
    local chosen = choice.paths and {}
    for index, path in ipairs(choice.paths or {}) do
      problem.check(path ~= "", "a path cannot be empty", "EINVAL")
      chosen[index] = paths.expand(path, changes.project, changes.home)
    end
    changes:select(chosen, verb ~= "look")
    if rawget(open, "adjust") then
      open.adjust(changes)
    end
    return action(changes, choice.force)
  end)
end

---@param changes sbx.Changes
---@param force? boolean
---@return integer
local function apply(changes, force)
  local count, conflicts = changes:apply(force)
  local message = conflicts and "the host has changed " .. changes.diff:path(conflicts[1])
  return problem.check(count, message, "ESTALE")
end

---@param choice? sbx.Choice
---@return sbx.Change[]? changes, string? err, string? code
function Open:changes(choice)
  return with_choice(self, choice, "look", function(changes)
    local list = {}
    for change in changes:each() do
      list[#list + 1] = change
    end
    return list
  end)
end

---@param choice? sbx.Choice
---@return string? patch, string? err, string? code
function Open:patch(choice)
  return with_choice(self, choice, "look", function(changes)
    local parts = {}
    require("sbx.review.patch").write(changes, function(part)
      parts[#parts + 1] = part
    end, true)
    return table.concat(parts)
  end)
end

---@param choice? sbx.Choice
---@return integer? count, string? err, string? code ESTALE for a conflict
function Open:apply(choice)
  return with_choice(self, choice, "change", apply)
end

---@param choice? sbx.Choice
---@return integer? count, string? err, string? code ESTALE for a conflict
function Open:undo(choice)
  return with_choice(self, choice, "undo", apply)
end

---@param choice? sbx.Choice
---@return integer? count, string? err, string? code
function Open:discard(choice)
  return with_choice(self, choice, "change", function(changes)
    local count = changes.diff:total(0, true)
    changes:discard()
    return count
  end)
end

---Calls `run` with the directory to give to `sbx.overlay.steps`. Every process of the sandbox must
---be dead when `run` returns.
---@param project string
---@param run fun(directory: string)
---@return boolean? ok, string? err, string? code
function Open:record(project, run)
  return problem.attempt(function()
    local changeset, root = self.changeset, paths.resolve(project)
    local directory = changeset:begin_run({ cwd = root, project = root, command = {} })
    local overlays = {}
    for index, mount in ipairs(problem.check(require("sbx.mount").table())) do
      overlays[index] = mount.target
    end
    overlays[#overlays + 1] = not paths.within(changeset.directory, root) and root or nil
    changeset:note_view({ overlays = overlays })
    run(directory)
    changeset:end_run()
    return true
  end)
end

---@param opener fun(): sbx.Changeset
---@return sbx.OpenChangeset?, string?, string?
local function wrap(opener)
  return problem.attempt(function()
    return setmetatable({ changeset = opener() }, Open)
  end)
end

---For a live sandbox; it is no part of the public API.
---@param changeset sbx.Changeset
---@param adjust fun(changes: sbx.Changes) called with each selection, before it is acted on
---@return sbx.OpenChangeset
function M.of(changeset, adjust)
  return setmetatable({ changeset = changeset, adjust = adjust }, Open)
end

---Locks a changeset.
---@param name string a name in the store, or a directory
---@return sbx.OpenChangeset? changeset, string? err, string? code
function M.open(name)
  return wrap(function()
    return Changeset.open(store.find(name, problem.check(process.cwd())))
  end)
end

---Like `open` for a directory, which is first made a changeset if it is absent or empty.
---@param directory string
---@return sbx.OpenChangeset? changeset, string? err, string? code
function M.create(directory)
  return wrap(function()
    local absolute = paths.expand(directory, problem.check(process.cwd()), require("sbx.user").home)
    return Changeset.open_or_create((paths.resolve(absolute)))
  end)
end

return M
