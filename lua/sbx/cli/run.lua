---`sbx recipe`: runs one command under a recipe, and says how it ended.
local arguments = require("sbx.cli.arguments")
local console = require("sbx.core.console")
local design = require("sbx.design")
local launcher = require("sbx.launch")
local paths = require("sbx.path")
local problem = require("sbx.problem")

local M = {}

local TIMED_OUT, FAILED, KILLED = 124, 125, 137

---@param format string
local function note(format, ...)
  require("sbx.cli.say").note(format, ...)
end

---The sandbox has terminals of its own, so ours needs another name for `tty` to find it by.
---@param box sbx.Box
local function name_terminal(box)
  local name = console.terminal_name(0) or console.terminal_name(1) or console.terminal_name(2)
  if name and box.rules["/dev"] and box.rules["/dev"].kind == "tmpfs" then
    box.rules["/dev/console"] = { kind = "bind", source = name, read_only = true, devices = true }
    if os.getenv("GPG_TTY") == name then
      box:env("GPG_TTY", "/dev/console")
    end
  end
end

---@param box sbx.Box
---@param launch sbx.Launch
---@param verbose? boolean
function M.report_view(box, launch, verbose)
  for _, entry in ipairs(launch.notes) do
    if verbose or paths.within(box.cwd, entry.path) then
      note("%s", entry.text)
    end
  end
  if verbose then
    if box.layer.directory or not box.confined then
      note("changes go to %s", box.layer.directory or "memory")
    end
    for _, file in ipairs(launch.cgroup and launch.cgroup.files or {}) do
      note("limits are set in %s", paths.parent(paths.parent(file) --[[@as string]]))
    end
  end
end

---Says what ended the command, if it was not the command itself.
---@param event sbx.Event
---@param box sbx.Box
---@param launch sbx.Launch
---@param program string
---@return integer status
local function explain(event, box, launch, program)
  local limits = box.limits
  local limit = event.limit or (event.code ~= 0 and launch.cgroup and launch.cgroup:reached())
  if event.kind == "failed" then
    problem.raise("%s", event.message)
  elseif limit == "time" then
    note("ended the command: it ran for longer than --timeout %gs", limits.timeout)
    return TIMED_OUT
  elseif limit == "memory" and limits.memory then
    local size = require("sbx.quantity").format_size(limits.memory)
    note("ended the command: it needed more than --memory %s", size)
    return KILLED
  elseif event.kind == "unstarted" then
    local searched = event.code == 127 and not program:find("/", 1, true)
    require("sbx.cli.say").failure(
      searched and program .. ": command not found" or event.message or "",
      event.code == 127 and program:find("[%s=|;]") and "A line for a shell needs one: sh -c '...'"
        or nil
    )
  elseif limit == "pids" and limits.pids then
    note("the command was refused a process at --pids %d", limits.pids)
  end
  return event.code
end

---@param recipe sbx.Recipe
---@param args sbx.Args
---@param cwd string
---@param adjust? fun(box: sbx.Box)
---@return integer status
function M.with_args(recipe, args, cwd, adjust)
  local caller = console.inherited()
  recipe = require("sbx.recipe").configured(recipe, args, cwd)
  local box = design.describe(recipe, args, cwd)
  if #box.command == 0 then
    problem.misuse("no command to run; try: sbx recipe %s -- ls", recipe.file or recipe.name)
  end
  if adjust then
    adjust(box)
  end
  local program = paths.name(box.command[1])
  if box.keeping and not box.confined and package.preload["sbx.recipes.agents." .. program] then
    box:announce(
      ("`sbx %s --review` reviews just the project, keeps the login and hides secrets"):format(
        program
      )
    )
  end
  box.live = recipe:has("before") or recipe:has("after")
  name_terminal(box)
  if args.debug then
    return require("sbx.cli.debug").print(box, box.command)
  end

  local job, environment
  local function begin(sandbox)
    for _, line in ipairs(box.announcements) do
      line = type(line) == "function" and line() or line
      if type(line) == "string" then
        note("%s", line)
      end
    end
    environment = environment or design.environment(box)
    job = require("sbx.cli.job").start(sandbox, {
      argv = box.command,
      env = environment,
      last = not recipe:has("after"),
      cwd = box.cwd,
      fds = caller.fds,
      blocked = caller.blocked,
      ignored = caller.ignored,
    })
  end
  -- The command is queued behind the plan, unless something must come between them.
  local waits = args.verbose or recipe:has("before")
  local launch <close> = launcher.start(box, not waits and begin or nil)
  environment = environment or design.environment(box)
  local description, entry = require("sbx.live.running").publish(box, launch, environment)
  local _ <close> = entry
  M.report_view(box, launch, args.verbose)
  local session = { recipe = recipe, box = box, launch = launch, result = {} }
  if box.live then
    session = require("sbx.live.session").new(recipe, box, launch, description)
    local ok, failure = pcall(session.call_hooks, session, "before", args)
    if not ok then
      require("sbx.cli.ending").conclude(session, { failure = failure, unstarted = true })
      return FAILED
    end
  end
  if not job then
    begin(launch.sandbox)
  end
  if launch.changeset then
    launch.changeset:clear_marks(function()
      return (require("sbx.core.process").wait(0, launch.sandbox:fd()))
    end)
  end
  local event, lost = problem.attempt(job.wait, job)
  if not event then
    local lines = launch:finish_services()
    for index = 2, #lines do
      note("%s", lines[index])
    end
    problem.raise("%s", lines[1] or lost)
  end
  session.result.code = explain(event, box, launch, box.command[1])
  local status = require("sbx.cli.ending").conclude(session, {
    unstarted = event.kind == "unstarted",
    terminal = job.terminal,
    exiting = true,
  }) or session.result.code ~= 0 and math.tointeger(session.result.code) or FAILED
  if not launch.changeset and job.terminal and event.signal == console.signals.INT then
    -- A shell leaves a loop at Ctrl-C only if its child died of that.
    launch:close()
    console.die(event.signal)
  end
  return status
end

---@param recipe sbx.Recipe
---@param words string[]
---@param first integer index of the first word after the recipe's name
---@param cwd string
---@return integer status
function M.main(recipe, words, first, cwd)
  local args = arguments.parse(recipe, words, first)
  if args.help then
    return require("sbx.cli.help").recipe(recipe)
  elseif args.version then
    return require("sbx.cli.help").version()
  end
  return M.with_args(recipe, args, cwd)
end

return M
