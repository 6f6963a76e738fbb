---A changeset's own record, in `.sbx/`: the format version, and facts about its runs and applies.
local dkjson = require("dkjson")
local fs = require("sbx.core.fs")
local problem = require("sbx.problem")

local M = {}

---The second may have links for deletions, which a reader of the first would apply as links.
local FORMAT, PORTABLE_FORMAT = 1, 2

---@class sbx.UndoRecord
---@field id integer its directory in .sbx/undo
---@field time integer
---@field open? boolean its apply was interrupted, and the next one adds to it

---@class sbx.Record
---@field seed integer of the hashes that stand for paths
---@field since integer when the latest run began
---@field privileged boolean root made it
---@field cwd string
---@field cwd_inode? string when the run began
---@field project string
---@field command string[]
---@field hidden string[]
---@field public protected string[]
---@field overlays string[]
---@field notes string[] what was decided for the user about changes on both sides
---@field count integer pending changes, when it was last opened
---@field bytes integer
---@field undos sbx.UndoRecord[]
---@field running? boolean the files may be in .sbx/live, and are not settled
---@field moving? integer the undo record with which an apply or undo is under way
---@field copies? boolean renaming out of it has failed although it is on the same filesystem
---@field portable? boolean it has the second format
---@field away? string where the running layer is; see sbx.changeset.away
---@field recipe? string of the latest run
---@field cache? boolean a cache layer, which no command picks by default

local FIELDS = {
  integer = { "seed", "since", "count", "bytes" },
  string = { "cwd", "project" },
  list = { "command", "hidden", "protected", "overlays", "notes" },
}

---@param list any
---@param is_item fun(item: any): boolean
---@return boolean
local function is_list_of(list, is_item)
  for _, item in pairs(type(list) == "table" and list or { false }) do
    if not is_item(item) then
      return false
    end
  end
  return true
end

local CHECKS = {}
function CHECKS.integer(value)
  return math.type(value) == "integer"
end
function CHECKS.string(value)
  return type(value) == "string" and not value:find("\0", 1, true)
end
function CHECKS.list(value)
  return is_list_of(value, CHECKS.string)
end

---@param record any
---@return boolean
local function is_sound(record)
  if type(record) ~= "table" then
    return false
  end
  for kind, keys in pairs(FIELDS) do
    for _, key in ipairs(keys) do
      if not CHECKS[kind](record[key]) then
        return false
      end
    end
  end
  return (record.away == nil or CHECKS.string(record.away))
    and is_list_of(record.undos, function(undo)
      return type(undo) == "table" and CHECKS.integer(undo.id) and CHECKS.integer(undo.time)
    end)
    and (record.moving == nil or record.moving == (record.undos[#record.undos] or {}).id)
end

---The file that says that `directory` is a changeset. It is never replaced, so it is also the lock.
---@param directory string
---@return string
function M.marker(directory)
  return directory .. "/.sbx/format"
end

---@param directory string
---@return sbx.Record
function M.read(directory)
  local format = problem.check(fs.read(M.marker(directory), 64)):match("^%s*(.-)%s*$")
  if format ~= tostring(FORMAT) and format ~= tostring(PORTABLE_FORMAT) then
    problem.raise("%s has format '%s', and this sbx reads only 1 and 2", directory, format)
  end
  local ok, record = pcall(dkjson.decode, problem.check(fs.read(directory .. "/.sbx/record.json")))
  if not (ok and is_sound(record)) then
    local message = directory .. "/.sbx/record.json is damaged; the changed files are still there"
    problem.throw({ message = message, code = "EBADMSG" })
  end
  return record --[[@as sbx.Record]]
end

---@param directory string
---@param record sbx.Record
---@param how? "durable"|"first" the first replaces a record that says nothing
function M.write(directory, record, how)
  local file = directory .. "/.sbx/record.json"
  local encoded = dkjson.encode(record) --[[@as string]]
  problem.check(fs.write(file .. ".next", encoded, how == "durable" and "durable" or nil))
  -- ext4 starts to write a file to the disk when it is renamed over another, but not in a swap.
  if how == "first" and fs.rename(file .. ".next", file, true) then
    os.remove(file .. ".next")
  else
    problem.check(fs.rename(file .. ".next", file))
  end
end

---@param directory string
function M.mark_portable(directory)
  problem.check(fs.write(M.marker(directory), PORTABLE_FORMAT .. "\n", "setting"))
end

---Makes `.sbx/` in an empty directory.
---@param directory string
---@param privileged boolean
function M.initialise(directory, privileged)
  local record = { seed = math.random(0), since = 0, privileged = privileged, undos = {} }
  record.count, record.bytes, record.cwd, record.project = 0, 0, "/", "/"
  for _, key in ipairs(FIELDS.list) do
    record[key] = {}
  end
  M.write(directory, record)
  problem.check(fs.write(M.marker(directory), FORMAT .. "\n"))
end

return M
