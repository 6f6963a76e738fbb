---Apply and undo. Each moves files between the host and two layers of a changeset: the pending
---changes, and an undo record with what an apply displaced.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")

local M = {}

M.UNDO_DAYS = 7

local CLOCK_TICK, MAX_PERIODS = 10000000, 64

---@param changeset sbx.Changeset
---@param index integer
local function drop_undo(changeset, index)
  local undo = table.remove(changeset.record.undos, index)
  changeset:save()
  problem.check(fs.remove_tree(changeset:own("undo/" .. undo.id)))
end

---Brings both layers up to date after an apply or undo that did not finish.
---@param changeset sbx.Changeset
function M.recover(changeset)
  local record = changeset.record
  local pending <close> = changeset:layer()
  local displaced <close> = changeset:layer(record.moving)
  problem.check(pending:sweep())
  problem.check(displaced:sweep())
  changeset:settle()
  local left = changeset:settle(record.moving)
  record.moving, record.undos[#record.undos].open = nil, true
  if left == 0 then
    return drop_undo(changeset, #record.undos)
  end
  changeset:save()
end

---@param changeset sbx.Changeset
---@param from sbx.Diff
---@param to sbx.Diff
---@param undo sbx.UndoRecord
local function move(changeset, from, to, undo)
  changeset.record.moving = undo.id
  changeset:save(true)
  local progress = changeset.progress and changeset.progress("changing the host")
  local moved, message, code = from:apply(to, progress)
  from:close()
  to:close()
  if not moved then
    message = message or ""
    -- Encrypted directories and project quotas refuse renames. The next try copies.
    changeset.record.copies = changeset.record.copies or code == "EXDEV" or nil
    pcall(M.recover, changeset) -- on a full disk this fails too, and the next `open` does it
    if code == "EEXIST" then -- nothing has moved, and the next apply needs a record of its own
      undo.open = nil
      changeset:save()
    elseif code == "ESTALE" then
      message = message:gsub(": [^:]*$", ": the host changed it just now")
    end
    problem.throw({ message = message, code = code })
  end
  changeset.record.moving, undo.open = nil, nil
end

---Applies what is selected in `pending`, which is closed afterwards.
---@param changeset sbx.Changeset
---@param pending sbx.Diff
function M.apply(changeset, pending)
  local undos = changeset.record.undos
  local undo = undos[#undos]
  if not (undo and undo.open) then
    undo = { id = undo and undo.id + 1 or 1, time = 0 }
    problem.check(fs.remove_tree(changeset:own("undo/" .. undo.id)))
    paths.make_private(changeset:own("undo/" .. undo.id .. "/files"))
    undos[#undos + 1] = undo
  end
  undo.time = process.now()
  move(changeset, pending, changeset:layer(undo.id), undo)
  changeset:settle()
  changeset:save()
end

---Puts back what is selected in `displaced`, a scan of the latest undo record.
---@param changeset sbx.Changeset
---@param displaced sbx.Diff
function M.undo(changeset, displaced)
  local undos = changeset.record.undos
  local began = process.now() - CLOCK_TICK
  move(changeset, displaced, changeset:layer(), undos[#undos])
  -- What came back has a new ctime, which other changesets must not take for the host's doing.
  local periods = changeset.undo_periods() .. string.pack("<i8i8", began, process.now())
  fs.write(changeset.UNDO_PERIODS, periods:sub(-16 * MAX_PERIODS))
  changeset:settle()
  if changeset:settle(undos[#undos].id) == 0 then
    return drop_undo(changeset, #undos)
  end
  changeset:save()
end

---@param undo sbx.UndoRecord
---@return boolean
function M.has_expired(undo)
  return process.now() - undo.time > M.UNDO_DAYS * 86400 * 1000000000
end

---@param changeset sbx.Changeset
function M.expire(changeset)
  local undos = changeset.record.undos
  while undos[1] and M.has_expired(undos[1]) do
    drop_undo(changeset, 1)
  end
end

return M
