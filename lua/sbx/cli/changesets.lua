---list, status, diff, apply, undo and discard.
local Changes = require("sbx.review.changes")
local Changeset = require("sbx.changeset")
local console = require("sbx.core.console")
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local say = require("sbx.cli.say")
local store = require("sbx.changeset.store")
local text = require("sbx.text")
local user = require("sbx.user")

local M = {}

local UNPAGED_ROWS = 50

---@class sbx.Request
---@field changeset? string
---@field paths? string[] absolute
---@field cwd string
---@field json? boolean
---@field all? boolean
---@field exit_code? boolean
---@field force? boolean
---@field directory? string the changeset's, once that is known

---@param request sbx.Request
---@param applied? boolean
---@param looking? boolean it may belong to a sandbox that is running
---@return sbx.Changeset
local function open(request, applied, looking)
  local directory = request.changeset and store.find(request.changeset, request.cwd)
    or store.newest(request.cwd, applied)
    or problem.raise(
      "no changeset from this directory %s; see `sbx list`",
      applied and "has an apply to undo" or "is in the store"
    )
  request.directory = directory
  local show_progress = require("sbx.cli.progress").show_for
  local changeset, message, code = problem.attempt(Changeset.open, directory, looking)
  if looking and code == "EAGAIN" then
    changeset = require("sbx.changeset.live").look(directory, show_progress)
      or Changeset.open(directory)
  end
  local record = not changeset
    and code == "EAGAIN"
    and require("sbx.changeset.record").read(directory)
  if record and record.running then
    message = directory .. " is in use by a sandbox that is still running; end that first"
  end
  if code == "EBADMSG" then
    local advice = "It is left as it is. To give it up, delete " .. directory
    problem.throw({ message = message or "", code = code, advice = advice })
  end
  problem.check(changeset, message, code)
  show_progress(changeset)
  return changeset
end

---@param value table
local function print_json(value)
  io.stdout:write(require("sbx.json").encode(value), "\n")
end

---@param changes sbx.Changes
local function print_changes_json(changes)
  local node, started = 0, false ---@type integer?, boolean
  io.stdout:write('{"changes": [')
  while node do
    local rows
    rows, node = changes.diff:json(node, changes.project, function(words)
      return require("sbx.json").encode(words)
    end)
    io.stdout:write(started and rows or rows:sub(2))
    started = started or rows ~= ""
  end
  io.stdout:write("]}\n")
end

---@param request sbx.Request
---@return integer status
function M.status(request)
  local changeset <close> = open(request, false, true)
  local changes <close> = Changes.of(changeset)
  changes:select(request.paths)
  local count = changes.diff:total(0, true)
  say.clear()
  if request.json then
    changeset:yield_turn() -- a slow reader must not hold up a run
    print_changes_json(changes)
  elseif count == 0 and changes.diff:total(0) > 0 then
    say.note("%s has no change at %s", changeset:name(), table.concat(request.paths, " or "))
  elseif count == 0 then
    say.note("no changes are pending in %s; `sbx list` shows all changesets", changeset:name())
  else
    local terminal = console.is_terminal(1) and console.terminal()
    local rows = request.all and math.huge or terminal and terminal:size() - 1 or UNPAGED_ROWS
    local summary = require("sbx.review.summary").render(changes, rows, say.painter(1))
    changeset:yield_turn()
    io.stdout:write(summary)
  end
  return request.exit_code and count > 0 and 1 or 0
end

---@param request sbx.Request
---@return integer status
function M.diff(request)
  local changeset <close> = open(request, false, true)
  local changes <close> = Changes.of(changeset)
  local dialogue = console.is_terminal(1)
    and not request.json
    and require("sbx.cli.dialogue").open()
  changes:select(request.paths or not dialogue and { changes.project } or nil)
  if dialogue then
    require("sbx.cli.review").page_diff(changes, dialogue)
    return 0
  end
  local outside = not request.paths and changes.diff:total(0) - changes.diff:total(0, true) or 0
  local parts, on_screen = {}, console.is_terminal(1)
  local omissions = require("sbx.review.patch").write(changes, function(part)
    part = on_screen and not request.json and text.printable_lines(part) or part
    if request.json or changeset.live then
      parts[#parts + 1] = part
    else
      io.stdout:write(part)
    end
  end, true)
  changeset:yield_turn()
  changes:git().scratch.janitor:release(true) -- the copies can go after we have
  if request.json then
    print_json({ patch = table.concat(parts), omitted = omissions })
  else
    io.stdout:write(table.concat(parts))
  end
  for _, omission in ipairs(omissions) do
    say.note("not in the patch: %s", omission)
  end
  if outside > 0 then
    say.note(
      "not in the patch: %s outside the project; name a path to see it",
      text.count(outside, "change")
    )
  end
  return #omissions > 0 and 1 or 0
end

---@param request sbx.Request
---@param undoing boolean
---@return integer status
local function move(request, undoing)
  local changeset <close> = open(request, undoing)
  local changes <close> = Changes.of(changeset, undoing)
  local attended = console.is_terminal(0) and console.is_terminal(2) and not request.json
  local dialogue = attended and not undoing and require("sbx.cli.dialogue").open() or nil
  local count = require("sbx.cli.applying").apply(changes, function()
    changes:select(request.paths, true)
  end, { force = request.force, dialogue = dialogue })
  if request.json then
    print_json({ [undoing and "undone" or "applied"] = count, pending = changeset.record.count })
  elseif not undoing and changeset.record.count > 0 then
    say.note("still pending: %s", text.count(changeset.record.count, "change"))
  end
  require("sbx.changeset.transfer").expire(changeset)
  store.expire()
  return 0
end

---@param request sbx.Request
---@return integer status
function M.apply(request)
  return move(request, false)
end

---@param request sbx.Request
---@return integer status
function M.undo(request)
  return move(request, true)
end

---A directory outside the store may have been given files that are no run's.
---@param changeset sbx.Changeset
local function refuse_strays(changeset)
  local saved = changeset:name() == changeset.directory and fs.stat(changeset:own("record.json"))
  if not saved then
    return
  end
  local could_add = fs.rights("/") & 2 ~= 0 or fs.stat(changeset:own("as-root"))
  for name in pairs(fs.list(changeset.directory) or {}) do
    local path = paths.join(changeset.directory, name)
    local stat = name ~= ".sbx" and not fs.stat("/" .. name) and fs.stat(path)
    if stat and (not could_add or stat.ctime > saved.ctime) then
      problem.raise("%s was put there after the run; move it away or remove it first", path)
    end
  end
end

---@param request sbx.Request
---@return integer status
function M.discard(request)
  local changeset <close> = open(request)
  refuse_strays(changeset)
  local record, name = changeset.record, changeset:name()
  local count, undoable = record.count, #record.undos > 0
  -- Only a changeset with nothing pending, and asked for by name, gives up its undo records.
  if not request.paths and (not undoable or count == 0 and request.changeset) then
    changeset:remove()
    os.remove(changeset.directory)
    say.note("removed %s%s", name, count > 0 and ", with " .. text.count(count, "change") or "")
  else
    local changes <close> = Changes.of(changeset)
    changes:select(request.paths, true)
    count = changes.diff:total(0, true)
    record.notes = request.paths and record.notes or {}
    changes:discard()
    changeset:remove_if_spent()
    say.note("discarded %s from %s", text.count(count, "change"), name)
  end
  if request.json then
    print_json({ discarded = count })
  end
  return 0
end

---Runs one of the commands above. What root has applied or undone takes root's rights from then on.
---@param name string
---@param request sbx.Request
---@return integer status
function M.main(name, request)
  local ok, result = xpcall(M[name], problem.locate, request)
  if ok then
    return result
  end
  local failure = result --[[@as sbx.Problem]]
  local directory = (name == "undo" or name == "discard") and request.directory
  if directory and failure.code == "EACCES" and user.uid ~= 0 then
    local words = { name, directory, table.unpack(request.paths or {}) }
    failure.advice = "It takes root's rights:\n  " .. require("sbx.cli.applying").with_sudo(words)
  end
  error(failure, 0)
end

---@param listed sbx.Listed
---@return table
local function row_of(listed)
  local row = { name = listed.name, directory = listed.directory, error = listed.error }
  local record = listed.record
  if record and record.cache and record.running then
    row.running, record.count, record.bytes = Changeset.measure(listed.directory, record)
  elseif record and (record.running or record.moving) then
    local _, message, code = problem.attempt(function()
      local changeset <close> = Changeset.open(listed.directory, true)
      record = changeset.record
    end)
    row.running, row.error = code == "EAGAIN" or nil, code ~= "EAGAIN" and message or nil
  end
  if record then
    row.changes, row.bytes, row.undoable = record.count, record.bytes, #record.undos > 0
    row.project, row.command, row.cache = record.project, record.command, record.cache
    row.recipe = type(record.recipe) == "string" and record.recipe or nil
    row.time = record.since // 1000000000
  end
  return row
end

---@param request sbx.Request
---@return integer status
function M.list(request)
  store.expire()
  local rows, width = {}, #"NAME"
  for index, listed in ipairs(store.list()) do
    rows[index], width = row_of(listed), math.max(width, math.min(#listed.name, 60))
  end
  local sandboxes, by_directory = {}, {}
  for _, row in ipairs(rows) do
    by_directory[row.directory] = row
  end
  for index, it in ipairs(require("sbx.live.running").list()) do
    sandboxes[index] = {
      name = it.name,
      pid = it.pid,
      recipe = it.recipe,
      project = it.project,
      time = it.time,
      changeset = it.changeset,
    }
    if not request.json then
      local row = by_directory[it.changeset]
        or { name = it.name, project = it.project, time = it.time }
      rows[#rows + 1] = not by_directory[it.changeset] and row or nil
      row.pid, width = it.pid, math.max(width, math.min(#it.name, 60))
    end
  end
  if request.json then
    print_json({ changesets = rows, running = sandboxes })
  elseif #rows == 0 then
    say.note("no changesets in %s, and no sandbox is running", store.directory())
  end
  local format, home = "%-" .. width .. "s  %-8s %8s %10s  %-16s  %s\n", paths.resolve(user.home)
  for index, row in ipairs(request.json and {} or rows) do
    io.stdout:write(
      index == 1 and format:format("NAME", "STATE", "CHANGES", "SIZE", "RUN", "PROJECT") or ""
    )
    local place = row.error
      or paths.within(row.project, home) and "~" .. paths.below(row.project, home)
      or row.project
    io.stdout:write(
      format:format(
        text.printable(row.name),
        row.error and "damaged"
          or row.pid and "running"
          or row.running and "in use"
          or row.cache and "cache"
          or row.changes > 0 and "pending"
          or not row.undoable and "empty"
          or "applied",
        not row.pid and row.changes or "",
        row.pid and "" or require("sbx.quantity").format_size(row.bytes or 0),
        row.time and os.date("%Y-%m-%d %H:%M", row.time) or "",
        text.printable(place)
      )
    )
  end
  return 0
end

return M
