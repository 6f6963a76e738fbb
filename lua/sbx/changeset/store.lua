---The store: the directory in which changesets have names.
local Changeset = require("sbx.changeset")
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local records = require("sbx.changeset.record")
local user = require("sbx.user")

local M = {}

local OUTSIDE = user.store .. "/.outside"

---@return string
function M.directory()
  return (paths.resolve(user.store))
end

---@param name string
---@return boolean
local function is_name(name)
  return #name <= 200 and name:find("^[^./%c-][^/%c]*$") ~= nil
end

---The directory of the changeset with this name, whether or not it exists.
---@param name string
---@return string
function M.named(name)
  if not is_name(name) then
    problem.misuse("'%s' cannot be a name: it may not have '/', or start with '.' or '-'", name)
  end
  return paths.join(M.directory(), name)
end

---Makes a changeset in `parent` that is named after a command, with the time if that name is taken.
---@param parent string
---@param program string
---@return sbx.Changeset
function M.create_after(parent, program)
  local stem = paths.name(program):gsub("[^%w_.+-]", "_"):gsub("^[.-]+", ""):sub(1, 64)
  stem = paths.join(parent, stem == "" and "run" or stem)
  paths.make_private(parent)
  local directory, stamped = stem, stem .. os.date("-%Y%m%d-%H%M%S")
  for attempt = 1, math.maxinteger do
    local made, message, code = fs.mkdir(directory, 448)
    if made then
      break
    end
    problem.check(code == "EEXIST", message, code)
    directory = attempt == 1 and stamped or stamped .. "-" .. attempt
  end
  local changeset = Changeset.open_or_create(directory)
  changeset.made_directory = true
  return changeset
end

---@class sbx.Listed
---@field name string
---@field directory string
---@field record? sbx.Record
---@field error? string why the record cannot be read

---Every changeset in the store, the newest first.
---@return sbx.Listed[]
function M.list()
  local found = {}
  for name in pairs(fs.list(M.directory()) or {}) do
    local directory = paths.join(M.directory(), name)
    if fs.stat(records.marker(directory)) then
      local record, message = problem.attempt(records.read, directory)
      found[#found + 1] = { name = name, directory = directory, record = record, error = message }
    end
  end
  table.sort(found, function(one, other)
    return (one.record and one.record.since or 0) > (other.record and other.record.since or 0)
  end)
  return found
end

---Removes the undo records that are too old, and the changesets that then hold nothing.
function M.expire()
  local transfer = require("sbx.changeset.transfer")
  for _, listed in ipairs(M.list()) do
    local oldest = listed.record and listed.record.undos[1]
    if oldest and transfer.has_expired(oldest) then
      problem.attempt(function()
        local changeset <close> = Changeset.open(listed.directory, true)
        changeset:settle() -- the count in its record is not enough to delete it on
        transfer.expire(changeset)
        changeset:remove_if_spent()
      end)
    end
  end
end

---The directory that a word on the command line means.
---@param word string a name, or a directory that has .sbx/
---@param cwd string
---@return string
function M.find(word, cwd)
  local named = is_name(word) and paths.join(M.directory(), word)
  if named and fs.stat(named) then
    return named
  end
  local directory = paths.resolve(paths.expand(word, cwd, user.home))
  if not fs.stat(directory .. "/.sbx") then
    local why = fs.stat(directory) and "it has no .sbx/; paths to select go after --"
      or "`sbx list` shows those that exist"
    problem.raise("'%s' is not a changeset: %s", word, why)
  end
  return directory
end

---Notes a changeset outside the store, so that no other is taken for the newest.
---@param directory string
function M.note_outside(directory)
  problem.attempt(paths.make_private, OUTSIDE)
  fs.write(("%s/%016x"):format(OUTSIDE, paths.digest(directory)), directory)
end

---@param found sbx.Listed[] gets those that are still there
local function add_outside(found)
  for name in pairs(fs.list(OUTSIDE) or {}) do
    local directory = fs.read(OUTSIDE .. "/" .. name, 4096) or ""
    local record = problem.attempt(records.read, directory)
    if record then
      found[#found + 1] = { name = directory, directory = directory, record = record }
    elseif not fs.stat(records.marker(directory)) then
      os.remove(OUTSIDE .. "/" .. name)
    end
  end
end

---The newest changeset that was made from `cwd` or its project. One outside the store must be asked
---for by name, since a later sandbox may have edited it.
---@param cwd string
---@param applied? boolean take the one that was applied last instead
---@return string? directory
function M.newest(cwd, applied)
  local project, all = require("sbx.project").find(cwd).root, M.list()
  local best, best_time = nil, 0
  add_outside(all)
  for _, listed in ipairs(all) do
    local record = listed.record
    if record and not record.cache and (record.cwd == cwd or record.project == project) then
      local undo = record.undos[#record.undos]
      local time = not applied and record.since or undo and undo.time or 0
      if time > best_time then
        best, best_time = listed.directory, time
      end
    end
  end
  if best and paths.parent(best) ~= M.directory() then
    problem.throw({
      message = ("the latest changeset from here is outside the store, in %s"):format(best),
      advice = "Name that directory, or one of those that `sbx list` shows.",
    })
  end
  return best
end

return M
