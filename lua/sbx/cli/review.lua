---What happens to a run's changes when its command has ended.
local Changes = require("sbx.review.changes")
local applying = require("sbx.cli.applying")
local problem = require("sbx.problem")
local say = require("sbx.cli.say")
local text = require("sbx.text")

local M = {}

local MAX_PAGED = 32 << 20
local YES = { y = true, yes = true }
local ANSWERS = "y all, p only the project, c choose paths, d diff, n keep for later, x discard"

---@param changes sbx.Changes
local function rescan(changes)
  changes:close()
  changes:refresh()
end

---@param changes sbx.Changes
---@param recipe sbx.Recipe
---@param result sbx.Outcome
local function consult(changes, recipe, result)
  local policy = require("sbx.review.verdicts")
  local verdicts, given = policy.ask(changes, recipe, result)
  local function select_verdict(wanted)
    changes:select({})
    policy.mark(changes, verdicts, wanted, true)
  end
  if given.discard then
    select_verdict("discard")
    say.note("the recipe discards %s", text.count(changes.diff:total(0, true), "change"))
    changes:discard()
    rescan(changes)
  end
  if given.apply then
    applying.apply(changes, function()
      select_verdict("apply")
    end, {})
    rescan(changes)
  end
end

---@param changes sbx.Changes
---@param dialogue sbx.Dialogue
function M.page_diff(changes, dialogue)
  local parts, size = {}, 0
  local omissions = require("sbx.review.patch").write(changes, function(part)
    size = size + #part
    parts[#parts + 1] = size - #part < MAX_PAGED and dialogue:colour_patch(part) or nil
  end, false)
  omissions[#omissions + 1] = size > MAX_PAGED and "the rest: choose paths for `sbx diff`" or nil
  for _, omission in ipairs(omissions) do
    parts[#parts + 1] = "Not shown: " .. text.printable(omission) .. "\n"
  end
  say.clear()
  if changes.changeset.live then
    changes.changeset:yield_turn()
  end
  dialogue:page(size + #omissions > 0 and table.concat(parts) or "No file's contents differ.\n")
end

---Asks about each entry of a directory, and goes into one on request.
---@param changes sbx.Changes
---@param dialogue sbx.Dialogue
---@param top integer
---@param chosen string[]
---@param skipped? integer
---@return boolean? completed
local function choose_in(changes, dialogue, top, chosen, skipped)
  local diff, summary = changes.diff, require("sbx.review.summary")
  local node, last = top + 1, select(2, diff:node(top))
  while node < last do
    local name, after, kind = diff:node(node)
    local count, path = diff:total(node), diff:path(node)
    local divisible = after > node + 1 and name ~= ".git"
    local holds_project = skipped and skipped >= node and skipped < after
    local answer = (count == 0 or node == skipped) and "n"
      or (holds_project or divisible and not kind and diff:total(node + 1) == count) and "o"
    while not answer do
      local label = summary.short(changes, path)
        .. (after > node + 1 and "/ (" .. text.count(count, "change") .. ")" or "")
      local line = dialogue:ask(
        ("  %s %s [y/N%s/d/q]"):format(summary.SIGNS[kind] or "~", label, divisible and "/o" or "")
      )
      if not line or line == "q" then
        return false
      elseif line == "d" then
        changes:select({ path })
        M.page_diff(changes, dialogue)
      end
      answer = ({ y = "y", yes = "y", n = "n", no = "n", [""] = "n", o = divisible and "o" })[line]
    end
    chosen[#chosen + 1] = answer == "y" and path or nil
    if answer == "o" and not choose_in(changes, dialogue, node, chosen, skipped) then
      return false
    end
    node = after
  end
  return true
end

---@param changes sbx.Changes
---@param dialogue sbx.Dialogue
---@return string[]? chosen
local function choose_paths(changes, dialogue)
  local chosen, project = {}, changes:find(changes.project)
  dialogue:show("y apply it, n keep it for later, o open a directory, d diff, q cancel all\n")
  local completed = (not project or choose_in(changes, dialogue, project, chosen))
    and (project == 0 or choose_in(changes, dialogue, 0, chosen, project))
  return completed and chosen or nil
end

---@param changes sbx.Changes
---@param dialogue sbx.Dialogue
local function converse(changes, dialogue)
  dialogue.terminal:prepare()
  changes:select()
  local rows = dialogue.terminal:size()
  local summary = require("sbx.review.summary").render(changes, rows - 4, dialogue.paint)
  say.clear()
  dialogue:show("\n" .. summary .. dialogue.paint("dim", ANSWERS) .. "\n")
  while true do
    local answer = dialogue:ask("Apply changes? [y/N/d/p/c/x]") or "n"
    local chosen = answer == "p" and changes:project_paths()
      or answer == "c" and choose_paths(changes, dialogue)
    if YES[answer] or chosen then
      return applying.apply(changes, function()
        changes:select(chosen or nil)
      end, { dialogue = dialogue })
    elseif answer == "n" or answer == "no" or answer == "" then
      return
    elseif answer == "x" and YES[dialogue:ask("Discard them for good? [y/N]")] then
      changes:select()
      changes:discard()
      changes.changeset.record.notes = {}
      return say.note("discarded")
    elseif answer == "d" then
      changes:select()
      M.page_diff(changes, dialogue)
    else
      dialogue:show(ANSWERS .. "\n")
    end
  end
end

---@param changes sbx.Changes
---@return boolean
local function only_noise(changes)
  changes:select()
  for _, node in ipairs(changes.noise) do
    changes.diff:select(node, false)
  end
  for node in changes:walk(0, changes.diff:total(0, true) > 64) do
    -- A directory that was made only to hold them counts with them.
    local _, after, kind = changes.diff:node(node)
    if kind == "added" and after > node + 1 then
      changes.diff:select(node, false, true)
    end
  end
  return changes.diff:total(0, true) == 0 and #changes.diff:find("setuid") == 0
end

---@class sbx.Ending
---@field recipe? sbx.Recipe nil if its hook has failed, and nothing may be decided
---@field keeping sbx.Keeping
---@field result sbx.Outcome
---@field terminal? sbx.Terminal

---@param changeset sbx.Changeset
---@param ending sbx.Ending
local function decide(changeset, ending)
  local changes <close> = Changes.of(changeset)
  if ending.recipe:has("review") then
    consult(changes, ending.recipe, ending.result)
  end
  local keeping = ending.keeping
  local dialogue = not keeping.unasked and require("sbx.cli.dialogue").open(ending.terminal)
  if changes.diff:total(0) == 0 then
    return
  elseif keeping.apply and ending.result.code == 0 then
    applying.apply(changes, function()
      changes:select(keeping.apply == "project" and changes:project_paths() or nil)
    end, {})
  elseif only_noise(changes) then
    say.note("only histories, logs and caches changed")
  elseif dialogue then
    converse(changes, dialogue)
  end
end

---@param changeset sbx.Changeset whose run has ended, and has left changes
---@param ending sbx.Ending
---@return boolean sound false if something failed, which has been said
function M.after_run(changeset, ending)
  local record, sound = changeset.record, true
  if ending.recipe then
    local ok, failure = xpcall(decide, problem.locate, changeset, ending)
    if not ok then
      ---@cast failure sbx.Problem
      say.failure(failure.message, failure.advice)
      sound = false
    end
  end
  if record.count > 0 then
    say.note("kept %s in %s", text.count(record.count, "change"), changeset.directory)
    say.note(
      "see them with `%s`, and apply them with `%s`",
      applying.command("status", changeset),
      applying.command("apply", changeset)
    )
  end
  return sound
end

return M
