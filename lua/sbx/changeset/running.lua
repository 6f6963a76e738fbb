---Methods of a changeset for the start and the end of a run. During one the files are in
---`.sbx/live`, since overlayfs keeps its work directory beside them.
local fs = require("sbx.core.fs")
local overlay = require("sbx.overlay")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local user = require("sbx.user")

---@class sbx.Changeset
local Changeset = {}

---@param from string
---@param to string
local function move_entries(from, to)
  for name in pairs(fs.list(from) or {}) do
    if name ~= ".sbx" then
      problem.check(fs.rename(from .. "/" .. name, to .. "/" .. name))
    end
  end
end

---Gets ready for a run, and makes `layer` the place for its overlays.
---@param run { cwd: string, project: string, command: string[] }
---@param layer? sbx.Layer without one, that place is a directory on a disk
---@return string directory that has the overlays' `live` and `work`
function Changeset:begin_run(run, layer)
  local record = self.record
  if (record.privileged == true) ~= user.privileged then
    local maker = record.privileged and "root" or "an ordinary user"
    problem.raise("%s was made by %s, so only they can resume it", self.directory, maker)
  end
  local began = process.now()
  record.running = true
  problem.check(fs.remove_tree(self:own("work"))) -- of a start that was killed
  if record.since > 0 then
    local diff <close> = self:scan()
    problem.check(diff:settle(true))
    self:save()
    problem.check(fs.mkdir(self:own("live"), user.privileged and 493 or 448))
    move_entries(self.directory, self:own("live"))
  end
  for _, undo in ipairs(record.undos) do
    undo.open = nil
  end
  local directory = self:own(""):sub(1, -2)
  if record.portable or overlay.fuse_mode == "whole" or not overlay.fits(directory) then
    directory = require("sbx.changeset.away").begin(self, layer)
  end
  if layer then
    layer.directory = directory
  end
  record.since, record.cwd, record.project, record.command =
    began, run.cwd, run.project, run.command
  record.cwd_inode = tostring(fs.inode(run.cwd))
  return directory
end

---The clock that dates files lags by a tick, so a host edit made just now could look older than
---the run, and be no conflict.
---@param changeset sbx.Changeset
local function await_later_dates(changeset)
  local file, since = changeset:own("record.json"), changeset.record.since
  -- From Linux 6.13, changing a file whose times were just read brings that clock up to date.
  local before = fs.stat(file)
  local after = before and fs.chmod(file, before.mode) and fs.stat(file)
  if not after or after.ctime <= since then
    fs.await_tick(since)
  end
end

---Notes what the scan must know of the run's view. Call it before the command starts.
---@param view table<"hidden"|"protected"|"overlays", string[]>
function Changeset:note_view(view)
  for key, list in pairs(view) do
    local set = {}
    for _, path in ipairs(table.move(list, 1, #list, #self.record[key] + 1, self.record[key])) do
      set[path] = true
    end
    self.record[key] = paths.sorted(set)
  end
  self:save()
  await_later_dates(self)
  self:yield_turn()
end

---Removes a run's layer, whose changes have been taken in.
---@param upper string
function Changeset:remove_upper(upper)
  if fs.stat(upper .. "/.sbx") then -- the one path that a changeset has no place for
    problem.check(fs.rename(upper .. "/.sbx", self:own("root-sbx-" .. process.now())))
    table.insert(self.record.notes, "/.sbx cannot be applied; it is in " .. self:own(""))
  end
  problem.check(fs.remove_tree(upper))
end

---Each overlay has a mark that only keeps it from being mounted again, which it never is. Removing
---those while the command runs shortens the end.
---@param has_ended fun(): boolean
function Changeset:clear_marks(has_ended)
  for name in pairs(fs.list(self:own("work")) or {}) do
    local work = self:own("work/" .. name .. "/work")
    if has_ended() then
      return
    elseif name:find("^%d+$") and fs.chmod(work, 448) then
      fs.remove_tree(work .. "/incompat")
    end
  end
end

---@param stat sbx.Stat?
---@param made sbx.Step
---@return boolean?
local function is_as_made(stat, made)
  return stat
    and stat.type == "directory"
    and stat.mode == made.mode
    and (not made.uid or stat.uid == made.uid and stat.gid == made.gid)
end

---A directory that was made only to mount an overlay is no change, even if the host's has changed.
---@param changeset sbx.Changeset
---@param live string
local function drop_unused(changeset, live)
  local order = paths.sorted(changeset.made or {})
  for index = #order, 2, -1 do
    local theirs, made = fs.stat(order[index]), changeset.made[order[index]]
    local upper = live .. order[index]
    if
      (not theirs or theirs.ctime > changeset.record.since and not is_as_made(theirs, made))
      and paths.resolve(upper) == upper
      and is_as_made(fs.stat(upper), made)
      and not next(fs.list(upper, 1) or { true })
    then
      fs.remove_tree(upper)
    end
  end
end

---Call it once every process of the run is dead.
---@param interrupted? boolean the files may be in both places
function Changeset:end_run(interrupted)
  local live = self:own("live")
  self:take_turn()
  if fs.stat(self:own("seen")) then
    require("sbx.changeset.live").finish(self)
  end
  os.remove(self:own("warm")) -- see sbx.confine.caches
  if self.record.away then
    require("sbx.changeset.away").finish(self)
  end
  -- Each overlay has left directories there, which another CPU can remove meanwhile.
  local janitor <close> = require("sbx.core.janitor").start(self:own("work"), "tree")
  if janitor then
    janitor:release()
  end
  fs.chmod(live, 448) -- it was a likeness of /
  drop_unused(self, live)
  local settled = not interrupted and fs.stat(live) and self:settle(nil, { files = live })
  move_entries(live, self.directory)
  if not settled then
    self:settle()
  end
  self:remove_upper(live)
  for name in pairs(fs.list(self:own("work")) or {}) do
    fs.remove_tree(self:own("work/" .. name))
  end
  if janitor then
    janitor:close()
  end
  problem.check(fs.remove_tree(self:own("work")))
  self.record.running = nil
  if not self:is_spent() then -- if it is, and stays, the next `open` comes to the same end
    self:save()
  end
end

return Changeset
