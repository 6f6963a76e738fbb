---Apply and undo as the command line does them: with conflicts named or asked about.
local paths = require("sbx.path")
local problem = require("sbx.problem")
local say = require("sbx.cli.say")
local text = require("sbx.text")
local user = require("sbx.user")

local M = {}

local MAX_CONFLICTS_NAMED = 50

---The command that does `verb` to a changeset.
---@param verb string
---@param changeset sbx.Changeset
---@return string
function M.command(verb, changeset)
  return ("sbx %s %s"):format(verb, text.shell_word(changeset:name()))
end

---@param changes sbx.Changes
---@param node integer
---@return string
local function describe_conflict(changes, node)
  local summary = require("sbx.review.summary")
  local reason = summary.conflict_reason(changes.diff, node)
  reason = changes.undoing and reason:gsub(" too$", " after the apply") or reason
  return summary.short(changes, changes.diff:path(node)) .. ": " .. reason
end

---@param changes sbx.Changes
---@param conflicts integer[]
local function refuse(changes, conflicts)
  local lines, verb, forcible = {}, changes.undoing and "undo" or "apply", true
  for index, node in ipairs(conflicts) do
    lines[#lines + 1] = index <= MAX_CONFLICTS_NAMED and "  " .. describe_conflict(changes, node)
      or nil
    forcible = forcible and not changes:guards_commits(node)
  end
  lines[#lines + 1] = #conflicts > #lines and ("  and %d more"):format(#conflicts - #lines) or nil
  local command = M.command(verb, changes.changeset)
  lines[#lines + 1] = ("Choose other paths with: %s PATH..."):format(command)
  lines[#lines + 1] = forcible
      and ("Overwrite the host's, keeping them in the changeset, with: %s --force"):format(command)
    or "--force will not help, as commits that the host made would be lost."
  local message = ("nothing was changed, because of %s"):format(text.count(#conflicts, "conflict"))
  problem.throw({ message = message, advice = table.concat(lines, "\n"), code = "ESTALE" })
end

---@param changes sbx.Changes
---@param dialogue sbx.Dialogue
---@param node integer
---@return "mine"|"theirs"|"merged"|nil
local function ask_about(changes, dialogue, node)
  local merge = require("sbx.review.merge")
  local merged, overlaps = merge.attempt(changes, node)
  local forcible = not changes:guards_commits(node)
  dialogue:show(describe_conflict(changes, node) .. "\n")
  local offer = "m keep mine (the host's)"
    .. (forcible and ", t take theirs (the sandbox's)" or "")
    .. (merged and (overlaps and ", 3 merge with conflict markers" or ", 3 merge the two") or "")
  while true do
    local answer = dialogue:ask(("  %s, q stop?"):format(offer))
    if not answer or answer == "q" then
      return nil
    elseif answer == "m" or answer == "mine" then
      return "mine"
    elseif forcible and (answer == "t" or answer == "theirs") then
      return "theirs"
    elseif merged and (answer == "3" or answer == "merge") then
      merge.adopt(changes, node, merged)
      return "merged"
    end
  end
end

---@param changes sbx.Changes
---@param node integer
---@param verdict string
local function follow(changes, node, verdict)
  if verdict == "mine" then
    changes.diff:select(changes:unit(node), false)
  else
    changes.diff:force(node, true, true)
  end
end

---Asks about each conflict, until none is left or the person stops.
---@param changes sbx.Changes
---@param choose fun()
---@param dialogue sbx.Dialogue
local function settle_conflicts(changes, choose, dialogue)
  local verdicts, edited = {}, false
  for _, node in ipairs(changes:conflicts()) do
    if changes.diff:total(node, true) > 0 then
      local verdict = ask_about(changes, dialogue, node)
      if not verdict then
        break
      end
      verdicts[changes.diff:path(node)], edited = verdict, edited or verdict == "merged"
      follow(changes, node, verdict)
    end
  end
  if edited then
    changes:close()
    changes:refresh()
    choose()
    for _, path in ipairs(paths.sorted(verdicts)) do
      follow(changes, changes:find(path) or 0, changes:find(path) and verdicts[path] or "theirs")
    end
  end
end

---The fewest paths that name the selected changes.
---@param diff sbx.Diff
---@return string[]
local function selected_paths(diff)
  local found, node, last = {}, 0, select(2, diff:node(0))
  while node < last do
    local selected = diff:total(node, true)
    local whole = selected > 0 and selected == diff:total(node)
    found[#found + 1] = whole and node > 0 and diff:path(node) or nil
    node = (whole or selected == 0) and select(2, diff:node(node)) or node + 1
  end
  return found
end

---@param words string[] they must name a changeset by its directory, as root has another store
---@return string
function M.with_sudo(words)
  local program = require("sbx.core.fs").readlink("/proc/self/exe") or "sbx"
  return text.shell_line(table.move(words, 1, #words, 3, { "sudo", program }))
end

---The same apply, with root's rights.
---@param changes sbx.Changes
---@param choose fun()
---@param force? boolean
---@return string
local function as_root(changes, choose, force)
  changes:close()
  changes:refresh()
  choose()
  local words = { "apply", changes.changeset.directory }
  local chosen = selected_paths(changes.diff)
  table.move(chosen, 1, #chosen, #words + 1, words)
  words[#words + 1] = force and "--force" or nil
  return M.with_sudo(words)
end

---Applies, or undoes, what `choose` selects, and says so. Raises if that is refused.
---@param changes sbx.Changes
---@param choose fun()
---@param how { force?: boolean, dialogue?: sbx.Dialogue }
---@return integer count
function M.apply(changes, choose, how)
  local changeset = changes.changeset
  choose()
  local withheld = #changes.diff:find("protected")
  if how.dialogue and not how.force then
    settle_conflicts(changes, choose, how.dialogue)
  end
  local notes, undos = changeset.record.notes, #changeset.record.undos
  local ok, count, conflicts = pcall(changes.apply, changes, how.force)
  if not ok then
    local failure = count --[[@as sbx.Problem]]
    if problem.is_problem(failure) and failure.code == "EEXIST" and changes.undoing then
      failure.advice = ("A newer change to it is pending. Drop that first, with: %s PATH"):format(
        M.command("discard", changeset)
      )
    elseif
      problem.is_problem(failure)
      and failure.code == "EACCES"
      and user.uid ~= 0
      and #changeset.record.undos == undos
      and not changes.undoing
    then
      failure.advice = "Nothing was changed. It takes root's rights:\n  "
        .. as_root(changes, choose, how.force)
    elseif problem.is_problem(failure) then
      local again = M.command(changes.undoing and "undo" or "apply", changeset)
      failure.advice = ("Nothing is lost. Once that is put right, finish with: %s"):format(again)
        .. (
          #changeset.record.undos > 0
            and not changes.undoing
            and "\nOr go back with: " .. M.command("undo", changeset)
          or ""
        )
    end
    error(failure, 0)
  elseif not count then
    refuse(changes, conflicts or {})
  end
  ---@cast count integer
  for _, note in ipairs(count > 0 and not how.dialogue and notes or {}) do
    say.note("%s", note)
  end
  if withheld > 0 and not changes.undoing then
    say.note("left out %s to sbx's own files", text.count(withheld, "change"))
  end
  if count == 0 then
    say.note("nothing to %s in %s", changes.undoing and "undo" or "apply", changeset:name())
  elseif changes.undoing then
    say.note("undid %s, now pending again in %s", text.count(count, "change"), changeset:name())
  else
    say.note(
      "applied %s; take that back with: %s",
      text.count(count, "change"),
      M.command("undo", changeset)
    )
  end
  return count
end

return M
