---`sbx attach`: another command in a running sandbox.
local console = require("sbx.core.console")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")

local M = {}

local SIG = console.signals
local TIMED_OUT = 124
local OF_THE_TERMINAL = { "TERM", "COLORTERM", "TERM_PROGRAM", "GPG_TTY" }

---@param word? string a name, a changeset's directory, or a launcher's process id
---@param cwd string
---@return sbx.Running
local function choose(word, cwd)
  local directory = word and paths.resolve(paths.expand(word, cwd, require("sbx.user").home))
  local project = not word and require("sbx.project").find(cwd).root
  local found, labels = {}, {}
  for _, running in ipairs(require("sbx.live.running").list()) do
    local named = word == running.name or word == tostring(running.pid)
    local near = project
      and (paths.within(running.project, project) or paths.within(cwd, running.project))
    if named or near or directory and directory == running.changeset then
      found[#found + 1] = running
      labels[#found] = ("  sbx attach %d    # %s, in %s"):format(
        running.pid,
        running.name,
        running.project
      )
    end
  end
  local which = word and ("named '%s'"):format(word) or "of this project"
  if #found > 1 then
    local message = ("%d sandboxes %s are running; choose one:"):format(#found, which)
    problem.throw({ message = message, advice = table.concat(labels, "\n") })
  end
  return found[1] or problem.raise("no sandbox %s is running; see `sbx list`", which)
end

---Our terminal belongs to another session, so the command gets one of its own, and we carry keys
---and output between the two.
---@param job sbx.ClientJob
---@param signals sbx.Signals
---@param terminal? sbx.Terminal
---@return sbx.JobEvent
local function attend(job, signals, terminal)
  local keys = terminal and terminal:fd() or -1
  while true do
    local _, _, typed = process.wait(-1, job:fd(), signals:fd(), keys)
    for signal in signals.next, signals do
      if terminal and signal == SIG.WINCH then
        job:resize(terminal:size())
      else
        job:signal(signal)
      end
    end
    local bytes = typed and terminal and terminal:read()
    if bytes then
      problem.check(job:write(bytes))
    elseif typed then
      keys = -1
      job:signal(SIG.HUP)
    end
    local event, message, code = job:next(0)
    problem.check(event ~= nil, message, code)
    if event and event.kind == "exit" then
      return event
    elseif event then
      local stream = event.kind == "stdout" and io.stdout or io.stderr
      stream:write(event.data)
      stream:flush()
    end
  end
end

---@param word? string
---@param argv string[]
---@param cwd string
---@return integer status
function M.main(word, argv, cwd)
  local running = choose(word, cwd)
  local client <close> =
    problem.check(require("sbx.core.client").borrow(running.door, running.description))
  local shell = (os.getenv("SHELL") or ""):match(".+") or "/bin/sh"
  local command = { argv = argv[1] and argv or { shell }, env = {}, inherit = 7 }
  command.cwd = paths.within(cwd, running.project) and cwd or nil
  -- The rest of the environment is the sandbox's own, since ours may have what it withholds.
  for index, name in ipairs(OF_THE_TERMINAL) do
    local value = name ~= "GPG_TTY" and os.getenv(name)
    command.env[index] = value and name .. "=" .. value or name
  end
  local terminal <close> = console.is_controlling(0)
      and console.is_controlling(1)
      and console.terminal()
    or nil
  local signals <close> = problem.check(
    console.watch(SIG.HUP, SIG.INT, SIG.QUIT, SIG.TERM, SIG.USR1, SIG.USR2, SIG.WINCH)
  )
  if terminal then
    command.inherit = console.is_controlling(2) and 0 or 4
    command.rows, command.columns = terminal:size()
  end
  local job <close> = problem.check(client:spawn(command))
  if terminal then
    terminal:raw(true)
  end
  local ending, message, code = problem.attempt(attend, job, signals, terminal)
  if terminal then
    terminal:raw(false)
  end
  if problem.check(ending, message, code).signal == SIG.KILL and not ending.timed_out then
    require("sbx.cli.say").note("the command was killed, or %s has ended", running.name)
  end
  return ending.timed_out and TIMED_OUT or ending.code
end

return M
