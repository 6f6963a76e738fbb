---Runs of a changeset whose own filesystem cannot hold an upper layer, such as NFS or a container's
---root. The layer is on another disk or in memory, and is copied back when the run ends. Until then
---`.sbx/live` keeps what was pending before.
local core = require("sbx.core.overlay")
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local placement = require("sbx.placement")
local problem = require("sbx.problem")
local records = require("sbx.changeset.record")
local user = require("sbx.user")

local M = {}

---@param changeset sbx.Changeset
---@param from string
---@param to string
---@return integer bare the entries that lost their xattrs
local function copy(changeset, from, to)
  local diff <close> = changeset:scan(nil, { files = from })
  problem.check(fs.remove_tree(to))
  problem.check(fs.mkdir(to, user.privileged and 493 or 448))
  return (problem.check(core.clone(diff, to)))
end

---@param changeset sbx.Changeset
---@param layer? sbx.Layer it is told how to use memory; without one that is refused
---@return string directory
function M.begin(changeset, layer)
  local record, disk = changeset.record, placement.spare_disk()
  local directory
  if disk then
    directory = paths.join(disk, require("sbx.temporary").name())
    problem.check(fs.mkdir(directory, 448))
  elseif not layer then
    problem.raise(
      "neither %s nor /var/tmp can hold a layer; use ext4, XFS or btrfs",
      changeset.directory
    )
  else
    placement.in_memory(layer)
    changeset.memory = problem.check(core.memory(user.privileged))
    directory = ("/proc/%s/fd/%d"):format(fs.readlink("/proc/self"), changeset.memory:fd())
    problem.check(not layer.fuse or fs.write(directory .. "/by-fuse", ""))
  end
  if not record.portable and not require("sbx.overlay").fits(changeset.directory) then
    records.mark_portable(changeset.directory)
    record.portable, record.copies = true, true
  end
  if fs.stat(changeset:own("live")) then
    copy(changeset, changeset:own("live"), directory .. "/live")
  end
  record.away = directory
  return directory
end

---@param changeset sbx.Changeset
---@return string away, boolean exists
local function locate(changeset)
  local away = changeset.record.away --[[@as string]]
  local is_held = changeset.memory or changeset.live or not paths.within(away, "/proc")
  return away, is_held and fs.stat(away) ~= nil or false
end

---The files of the run, unless they are lost or there are none yet.
---@param changeset sbx.Changeset
---@return string?
function M.files(changeset)
  local away, exists = locate(changeset)
  return exists and fs.stat(away .. "/live") and away .. "/live" or nil
end

---Lets go of the layer, once all that it has is in the changeset.
---@param changeset sbx.Changeset
function M.drop(changeset)
  local record, files = changeset.record, M.files(changeset)
  local away, exists = locate(changeset)
  if not exists then
    local text = "sbx was killed, and the last run's changes are lost: they were in %s"
    table.insert(record.notes, text:format(paths.within(away, "/proc") and "memory" or away))
  elseif files and fs.stat(files .. "/.sbx") then
    table.insert(record.notes, "/.sbx cannot be applied, and was dropped")
  end
  record.away = nil
  changeset:save()
  -- The record is not ours to trust with a removal anywhere else.
  if paths.name(away):find("^sbx%-%d+%-%x+$") then
    problem.check(fs.remove_tree(away))
  end
end

---Brings the run's layer home, to `.sbx/live`. If this is cut short, it can be done again.
---@param changeset sbx.Changeset
function M.finish(changeset)
  local record, arriving = changeset.record, changeset:own("arriving")
  local live = M.files(changeset)
  if live then
    changeset:settle(nil, { files = live })
    local bare = copy(changeset, live, arriving)
    problem.check(fs.remove_tree(changeset:own("live")))
    problem.check(fs.rename(arriving, changeset:own("live")))
    if bare > 0 then
      local text = "%d files lost their extended attributes, which %s cannot hold"
      table.insert(record.notes, text:format(bare, changeset.directory))
    end
  end
  M.drop(changeset)
end

return M
