---One line on the terminal that shows how long work is going.
local console = require("sbx.core.console")
local process = require("sbx.core.process")

local M = {}

local DELAY, INTERVAL = 400e6, 100e6 -- nanoseconds

---@param doing string
---@return sbx.Progress
local function start(doing)
  local due = process.now() + DELAY
  return function(done, total)
    if process.now() >= due then
      due = process.now() + INTERVAL
      local amount = total > 0 and ("%d%%"):format(done * 100 // total) or done .. " entries"
      require("sbx.cli.say").transient(("%s: %s"):format(doing, amount))
    end
  end
end

---@param changeset sbx.Changeset
function M.show_for(changeset)
  changeset.progress = console.is_terminal(2) and start or nil
end

return M
