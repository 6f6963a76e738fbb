---What follows a recipe's last command: its hooks, the end of the sandbox, and the review.
local problem = require("sbx.problem")

local M = {}

---@class sbx.Outcome
---@field code? integer the status of the command; nil if a live sandbox ran none
---@field [string] any what `after` leaves for `review`

---@class sbx.Finish
---@field unstarted? boolean the command could not be run
---@field failure? any what the `before` hook raised
---@field unasked? boolean keep the changes without a prompt
---@field terminal? sbx.Terminal
---@field exiting? boolean this process exits next, and need not reap its children

---@param session sbx.Session it needs its methods only if the recipe has hooks
---@param how sbx.Finish
---@return integer? status nil if sbx failed, and has said why
function M.conclude(session, how)
  local launch, result, failure = session.launch, session.result, how.failure
  if session.recipe:has("after") and not how.unstarted then
    failure = select(2, xpcall(session.call_hooks, problem.locate, session, "after", result))
  end
  if failure then
    require("sbx.cli.say").failure(tostring(failure.message or failure), failure.advice)
  end
  local sound = not failure
  launch.sandbox[how.exiting and "abandon" or "close"](launch.sandbox)
  if how.terminal and session.recipe:has("after") then
    local console = require("sbx.core.console")
    local _ <close> = console.watch(console.signals.TTOU)
    how.terminal:reclaim() -- from what the command left in the background
  end
  for _, line in ipairs(launch:finish_services(how.exiting)) do
    require("sbx.cli.say").note("%s", line)
  end
  if launch.changeset then
    collectgarbage("restart")
    collectgarbage("step", -1024) -- a run with few changes needs no collection
    if not how.unasked then
      require("sbx.cli.progress").show_for(launch.changeset)
    end
    launch.changeset:end_run()
    local record = launch.changeset.record
    local applied_before = #record.undos
    if record.count > 0 then
      local keeping = session.box.keeping --[[@as sbx.Keeping]]
      keeping.unasked = keeping.unasked or how.unasked
      sound = require("sbx.cli.review").after_run(launch.changeset, {
        recipe = sound and session.recipe or nil,
        keeping = keeping,
        result = result,
        terminal = how.terminal,
      }) and sound
    end
    if #record.undos > applied_before then
      require("sbx.changeset.store").expire()
    elseif #record.undos == applied_before and record.count == 0 and not how.unstarted then
      require("sbx.cli.say").note("no changes")
    end
    launch.changeset:remove_if_spent()
  end
  return sound and (result.code or 0) or nil
end

return M
