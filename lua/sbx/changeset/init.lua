---A changeset: one directory of changed files under their absolute paths, and the life of it.
---Whatever was interrupted, a run, an apply or an undo, is put in order by the next `open`.
local core = require("sbx.core.diff")
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local records = require("sbx.changeset.record")
local user = require("sbx.user")

---@class sbx.Changeset
---@field directory string
---@field record sbx.Record
---@field lock? sbx.Handle
---@field turn? sbx.Handle a second lock, which a run lets go of so that others can look at it
---@field live? boolean it is a look at a run that goes on; see sbx.changeset.live
---@field progress? fun(doing: string): sbx.Progress
---@field blank? boolean its record on disk is that of a new changeset
---@field made_directory? boolean
---@field made? table<string, sbx.Step> the directories that its run's layer began with
---@field memory? sbx.Handle the tmpfs that has the run's layer, if no disk can
local Changeset = require("sbx.changeset.running")
Changeset.__index = Changeset

---The init of a killed sbx holds the lock for a moment longer.
local LOCK_PATIENCE_MILLISECONDS = 300

---When the latest undos ran, as pairs of little-endian 64-bit nanoseconds.
Changeset.UNDO_PERIODS = user.store .. "/.undone"

---@return string
function Changeset.undo_periods()
  return fs.read(Changeset.UNDO_PERIODS, 4096) or ""
end

function Changeset:yield_turn()
  if self.turn then
    self.turn:close()
    self.turn = nil
  end
end

---After `sudo sbx apply`, the user must still be able to read their own records.
function Changeset:hand_back()
  local maker = fs.stat(self:own(""))
  for _, name in ipairs(maker and maker.uid ~= 0 and { "record.json", "base" } or {}) do
    local stat = fs.stat(self:own(name))
    if maker and stat and stat.links == 1 then
      fs.chown(self:own(name), maker.uid, maker.gid)
    end
  end
end

function Changeset:close()
  if user.uid == 0 and self.record and not self.record.privileged then
    self:hand_back()
  end
  if self.memory then
    self.memory:close()
  end
  self:yield_turn()
  if self.lock then
    self.lock:close()
  end
end
Changeset.__close = Changeset.close

---Waits until no one else is looking at it.
function Changeset:take_turn()
  while not self.turn do
    local turn, message, code = fs.lock(self.directory .. "/.sbx")
    problem.check(turn or code == "EAGAIN", message, code)
    self.turn = turn
    if not turn then
      process.wait(5)
    end
  end
end

---@param durable? boolean
function Changeset:save(durable)
  records.write(self.directory, self.record, durable and "durable" or self.blank and "first" or nil)
  self.blank = nil
end

---@param name string
---@return string
function Changeset:own(name)
  return self.directory .. "/.sbx/" .. name
end

---What to call it on a command line.
---@return string
function Changeset:name()
  local in_store = paths.parent(self.directory) == paths.resolve(user.store)
  return in_store and paths.name(self.directory) or self.directory
end

---Opens the pending changes, or what the apply with this undo record displaced.
---@param undo? integer
---@param settings? table more fields for sbx.core.diff
---@return sbx.Diff
function Changeset:layer(undo, settings)
  local layer = settings or {}
  layer.records = self:own(undo and "undo/" .. undo or ".")
  layer.files = layer.files or undo and layer.records .. "/files" or self.directory
  layer.seed, layer.since = self.record.seed, self.record.since
  layer.privileged, layer.displaced = self.record.privileged == true, undo ~= nil
  layer.lasting, layer.excused = self.record.cache == true, Changeset.undo_periods()
  layer.running = self.live and not undo
  return problem.check(core.open(layer))
end

---Like `layer`, with the comparison to the host made.
---@param undo? integer
---@param settings? table
---@return sbx.Diff
function Changeset:scan(undo, settings)
  local record, diff = self.record, self:layer(undo, settings)
  local protected = { self.directory, (paths.resolve(user.store)), (paths.resolve(user.config)) }
  table.move(record.protected, 1, #record.protected, #protected + 1, protected)
  problem.check(diff:scan({
    hidden = not undo and record.hidden or nil,
    protected = protected,
    overlays = record.overlays,
    steady = tostring(fs.inode(record.cwd)) == record.cwd_inode and { record.cwd } or nil,
  }, self.progress and self.progress("comparing")))
  return diff
end

---Drops what is no change, and notes the state of the host for what is.
---@param undo? integer
---@param settings? table
---@return integer count of the changes that are left
function Changeset:settle(undo, settings)
  local diff <close> = self:scan(undo, settings)
  problem.check(diff:settle())
  local count, bytes = diff:total(0)
  if not undo then
    self.record.count, self.record.bytes = count, bytes
  end
  return count
end

function Changeset:remove_files()
  for name in pairs(problem.check(fs.list(self.directory))) do
    if name ~= ".sbx" then
      problem.check(fs.remove_tree(self.directory .. "/" .. name))
    end
  end
end

---Deletes it with all that it holds. A directory that the user gave is left, empty.
function Changeset:remove()
  local in_store = self:name() ~= self.directory
  self:remove_files()
  if not fs.remove_tree(self.directory .. "/.sbx") and self.lock then
    self.lock:close() -- NFS keeps an open file under another name
    problem.check(fs.remove_tree(self.directory .. "/.sbx"))
  end
  if in_store or self.made_directory then
    os.remove(self.directory)
  end
end

---Whether nothing is pending and nothing can be undone.
---@return boolean
function Changeset:is_spent()
  return self.record.count == 0 and #self.record.undos == 0 and #self.record.notes == 0
end

---@return boolean removed
function Changeset:remove_if_spent()
  local spent = self:is_spent()
  if spent then
    self:remove()
  end
  return spent
end

---Locks a changeset.
---@param directory string a real path
---@param impatient? boolean fail at once if it is in use
---@return sbx.Changeset
function Changeset.open(directory, impatient)
  local lock, message, code = fs.lock(records.marker(directory))
  for _ = 1, impatient and 0 or LOCK_PATIENCE_MILLISECONDS // 5 do
    if code == "EAGAIN" then
      process.wait(5)
      lock, message, code = fs.lock(records.marker(directory))
    end
  end
  if code == "EAGAIN" then
    message = directory .. " is in use by another sbx; wait for that to end"
  elseif code == "ENOENT" or code == "ENOTDIR" then
    message = directory .. " is not a changeset: it has no .sbx/format"
  end
  local changeset = setmetatable({ directory = directory }, Changeset)
  changeset.lock = problem.check(lock, message, code)
  local ok, failure = pcall(function()
    changeset:take_turn()
    changeset.record = records.read(directory)
    changeset.blank = changeset.record.since == 0
    if changeset.record.running then
      changeset:layer():close() -- if its base is damaged, refuse before anything is moved
      changeset:end_run(true)
    elseif changeset.record.moving then
      require("sbx.changeset.transfer").recover(changeset)
    end
  end)
  if not ok then
    changeset:close()
    error(failure, 0)
  end
  return changeset
end

---The size of a cache layer, which is left in its running state.
---@param directory string
---@param record sbx.Record
---@return boolean? in_use, integer count, integer bytes
function Changeset.measure(directory, record)
  local changeset <close> = setmetatable({ directory = directory, record = record }, Changeset)
  changeset.lock = fs.lock(records.marker(directory))
  local live = record.away and record.away .. "/live" or changeset:own("live")
  local diff <close> = changeset.lock and fs.stat(live) and changeset:scan(nil, { files = live })
    or nil
  local count, bytes = 0, 0
  if diff then
    count, bytes = diff:total(0)
  end
  return not changeset.lock or nil, count, bytes
end

---Opens a changeset, and first makes it if the directory is absent or empty.
---@param directory string a real path
---@param impatient? boolean
---@return sbx.Changeset
function Changeset.open_or_create(directory, impatient)
  local existed = fs.stat(directory)
  if not fs.stat(records.marker(directory)) then
    paths.make_private(directory)
    for name in pairs(problem.check(fs.list(directory, 2))) do
      if name ~= ".sbx" then
        problem.raise(
          "%s has files but is not a changeset; give a new or empty directory",
          directory
        )
      end
    end
    paths.make_private(directory .. "/.sbx")
    -- In a team's folder it would hand down a group that does not exist in the sandbox.
    if (fs.stat(directory) or { mode = 0 }).mode & 1024 ~= 0 then
      fs.chown(directory .. "/.sbx", user.uid, user.gid)
      fs.chmod(directory .. "/.sbx", 448)
    end
    local _ <close> = problem.check(fs.lock(directory .. "/.sbx"))
    if not fs.stat(records.marker(directory)) then
      records.initialise(directory, user.privileged)
    end
  end
  local changeset = Changeset.open(directory, impatient)
  changeset.made_directory = not existed
  return changeset
end

return Changeset
