---Looks at a changeset whose run goes on. See engine/changes/mirror.h.
local Changeset = require("sbx.changeset")
local fs = require("sbx.core.fs")
local problem = require("sbx.problem")
local records = require("sbx.changeset.record")

local M = {}

---Someone else may have looked, and have been killed while they applied.
---@param changeset sbx.Changeset
local function catch_up(changeset)
  changeset.record = records.read(changeset.directory)
  if changeset.record.moving then
    require("sbx.changeset.transfer").recover(changeset)
  end
end

---Takes in what the sandbox has changed since the last look.
---@param changeset sbx.Changeset
function M.refresh(changeset)
  local live = changeset:own("live") ---@type string?
  if changeset.record.away then
    live = require("sbx.changeset.away").files(changeset)
    if live and fs.stat(changeset.record.away .. "/by-fuse") then
      problem.raise(
        "%s can be reviewed only when its sandbox has ended, as fuse-overlayfs is writing it; "
          .. "to do so sooner, mount a directory of ext4, XFS or btrfs on /var/tmp",
        changeset:name()
      )
    end
  end
  if live and fs.stat(live) then
    local layer <close> = changeset:layer()
    local progress = changeset.progress and changeset.progress("copying")
    problem.check(layer:mirror(live, progress))
  end
  if changeset.live then
    changeset:settle()
    changeset:save()
  end
end

---Opens a changeset that a run holds. Others wait until it is closed, the end of that run too.
---@param directory string
---@param prepare? fun(changeset: sbx.Changeset) called before the work begins
---@return sbx.Changeset? changeset nil if no run holds it
function M.look(directory, prepare)
  local changeset = setmetatable({ directory = directory, live = true }, Changeset)
  local ok, running = pcall(function()
    changeset:take_turn()
    local record = records.read(directory)
    local free <close> = fs.lock(records.marker(directory))
    if free or not record.running or record.cache then
      return false
    elseif (fs.stat(changeset:own("")) or {}).uid ~= require("sbx.user").uid then
      problem.raise("the sandbox of %s is running, so only its own user can look at it", directory)
    elseif prepare then
      prepare(changeset)
    end
    catch_up(changeset)
    M.refresh(changeset)
    return true
  end)
  if not (ok and running) then
    changeset:close()
  end
  return not ok and error(running, 0) or running and changeset or nil
end

---Takes in the rest, once every process of the run is dead.
---@param changeset sbx.Changeset
function M.finish(changeset)
  local live, spent = changeset:own("live"), changeset:own("work/spent")
  changeset.live = true
  catch_up(changeset)
  changeset.live = nil
  local _, message, code = problem.attempt(M.refresh, changeset)
  if changeset.record.away and (code == "ENOTSUP" or code == "EPERM") then
    -- Its filesystem refuses the overlay's marks, which a copy of the whole layer does without.
    changeset:remove_files()
    problem.check(fs.remove_tree(changeset:own("seen")))
    return
  end
  problem.check(not message, message, code)
  if fs.stat(live) then
    -- In one move, since an entry that is missing from it counts as deleted.
    fs.mkdir(changeset:own("work"), 448)
    problem.check(fs.rename(live, spent))
  end
  changeset:remove_upper(spent)
  if changeset.record.away then
    require("sbx.changeset.away").drop(changeset)
  end
  problem.check(fs.remove_tree(changeset:own("seen")))
end

return M
