---The subcommands of :Sbx.
local actions = require("sbx.actions")
local config = require("sbx.config")
local focus = require("sbx.focus")
local rows = require("sbx.rows")
local sandboxes = require("sbx.sandbox")
local text = require("sbx.text")

local M = {}

---@class sbx.nvim.Call
---@field words string[] after the subcommand
---@field line string the same, as it was typed
---@field bang boolean
---@field mods table
---@field origin sbx.nvim.Focus

---@type table<string, fun(call: sbx.nvim.Call)>
local COMMANDS = {}
M.COMMANDS = COMMANDS

---@param call sbx.nvim.Call
---@param recipe string? nil for any
---@param action fun(sandbox: sbx.nvim.Sandbox)
local function in_sandbox(call, recipe, action)
  local sandbox = not call.bang and sandboxes.current(recipe)
  if not sandbox then
    return sandboxes.open(recipe or config.read().recipe, {}, action)
  end
  sandbox:use()
  action(sandbox)
end

---@return sbx.nvim.Sandbox?
local function require_sandbox()
  return sandboxes.current()
    or text.say("no sandbox is open here; see :Sbx run and :Sbx resume", "WARN")
end

---@param sandbox sbx.nvim.Sandbox
---@param action fun(sandbox: sbx.nvim.Sandbox)
local function after_look(sandbox, action)
  sandbox:refresh(function()
    if sandbox.failure then
      return text.say(sandbox.failure.message, "ERROR")
    end
    action(sandbox)
  end)
end

---@return string[]
local function shell()
  return vim.fn.executable(vim.o.shell) == 1 and { vim.o.shell }
    or vim.split(vim.o.shell, "%s+", { trimempty = true })
end

function COMMANDS.run(call)
  if call.line == "" then
    return text.say("run needs a command, as in :Sbx run make", "ERROR")
  end
  local argv = vim.list_extend(shell(), vim.split(vim.o.shellcmdflag, "%s+", { trimempty = true }))
  argv[#argv + 1] = call.line
  in_sandbox(call, nil, function(sandbox)
    local title = vim.fn.strcharpart(call.line, 0, 40)
    require("sbx.terminal").run(sandbox, { argv = argv, title = title }, call)
  end)
end

function COMMANDS.shell(call)
  in_sandbox(call, nil, function(sandbox)
    local what = { argv = shell(), title = "shell", interactive = true }
    require("sbx.terminal").run(sandbox, what, call)
  end)
end

function COMMANDS.agent(call)
  local name = table.remove(call.words, 1)
  if not name then
    return text.say("agent needs a name, as in :Sbx agent claude", "ERROR")
  end
  in_sandbox(call, name, function(sandbox)
    if not sandbox.command[1] then
      return text.say(name .. " has no program of its own; use :Sbx run", "ERROR")
    end
    local argv = vim.list_extend(vim.deepcopy(sandbox.command), call.words)
    require("sbx.terminal").run(sandbox, { argv = argv, title = name, interactive = true }, call)
  end)
end

function COMMANDS.open(call)
  local recipe = (call.words[1] or "-"):find("^[^-]") and table.remove(call.words, 1)
  local options = {}
  for _, word in ipairs(call.words) do
    local name, equals, value = word:match("^%-%-([^=]+)(=?)(.*)")
    if not name then
      return text.say(("write options as --NAME or --NAME=VALUE, not '%s'"):format(word), "ERROR")
    end
    local list = type(options[name]) == "table" and options[name] or {}
    table.insert(list, value)
    options[name] = equals == "" or list
  end
  sandboxes.open(recipe or config.read().recipe, options, function(sandbox)
    text.say("opened " .. sandbox.name)
  end)
end

---@param call sbx.nvim.Call
---@param kept { name: string, project: string, recipe?: string }
local function reopen(call, kept)
  -- A policy file is loaded only when it is named, so the strictest recipe stands in for it.
  local earlier = kept.recipe and kept.recipe:match("^[%w_/-]+$") or "isolate"
  sandboxes.open(
    call.words[2] or earlier,
    { name = kept.name, cwd = kept.project },
    function(sandbox)
      if call.origin:is_kept(("the list of %s was not shown; see :Sbx"):format(sandbox.name)) then
        require("sbx.list").open(sandbox, call.mods)
      end
    end
  )
end

function COMMANDS.resume(call)
  local name = call.words[1]
  for _, sandbox in ipairs(sandboxes.all) do
    if sandbox.name == name then
      sandbox:use()
      return require("sbx.list").open(sandbox, call.mods)
    end
  end
  config.call({ "list", "--json" }, function(failure, listing)
    local kept = vim.tbl_filter(function(changeset)
      return changeset.name == (name or changeset.name)
    end, sandboxes.kept_in(listing))
    if failure or not kept[1] then
      local none = name and ("this project has no idle changeset named %s"):format(name)
        or "no changes are kept here; start with :Sbx run or :Sbx agent"
      return text.say(failure or none, (failure or name) and "ERROR" or "WARN")
    elseif not kept[2] then
      return reopen(call, kept[1])
    elseif not call.origin:is_kept("nothing was resumed") then
      return
    end
    vim.ui.select(kept, {
      prompt = "Resume which changeset?",
      format_item = function(it)
        local when, count = os.date("%Y-%m-%d %H:%M", it.time), text.count(it.changes, "change")
        return ("%s  %s  %s"):format(text.printable(it.name), count, when)
      end,
    }, function(chosen)
      if chosen then
        call.origin = focus.note() -- a picker may have moved it
        reopen(call, chosen)
      end
    end)
  end)
end

function COMMANDS.changes(call)
  local sandbox = sandboxes.current()
  if not sandbox then
    return COMMANDS.resume(call)
  end
  require("sbx.list").open(sandbox, call.mods)
end

---The paths that were typed. Only "%" and a leading "~/" are expanded, so a completed name is safe.
---@param call sbx.nvim.Call
---@return string[]?
local function typed_paths(call)
  return call.words[1]
    and vim.tbl_map(function(word)
      local own = vim.b.sbx_path or actions.real_path(vim.api.nvim_buf_get_name(0))
      local home = vim.startswith(word, "~/") and vim.uv.os_homedir() .. word:sub(2)
      local path = word == "%" and own
        or home
        or word:find("^/") and word
        or vim.fn.getcwd() .. "/" .. word
      return (vim.fn.simplify(path):gsub("(.)/$", "%1"))
    end, call.words)
end

function COMMANDS.diff(call)
  local sandbox, path = require_sandbox(), (typed_paths(call) or {})[1]
  if not sandbox then
    return
  end
  after_look(sandbox, function()
    local diff = require("sbx.diff")
    for _, row in ipairs(path and sandbox.changes or diff.comparable(sandbox)) do
      if row.path == (path or row.path) then
        return diff.open(sandbox, row --[[@as sbx.nvim.Row]], call.origin)
      end
    end
    text.say(path and "no change at " .. text.short(path, sandbox.project) or "no file to compare")
  end)
end

for _, verb in ipairs({ "apply", "discard" }) do
  COMMANDS[verb] = function(call)
    local sandbox, paths = require_sandbox(), typed_paths(call)
    if not sandbox then
      return
    end
    after_look(sandbox, function()
      local chosen = paths or rows.paths((require("sbx.list").rows(sandbox)))
      if not chosen[1] then
        return text.say("no changes")
      end
      actions[verb](sandbox, chosen, { force = call.bang, ask = not paths, origin = call.origin })
    end)
  end
end

function COMMANDS.undo(call)
  local sandbox = require_sandbox()
  if sandbox then
    actions.undo(sandbox, typed_paths(call), call.bang)
  end
end

function COMMANDS.close(call)
  local sandbox = require_sandbox()
  if not sandbox then
    return
  end
  local question = ("End %s? The changes are kept."):format(text.count(sandbox.running, "command"))
  if call.bang or sandbox.running == 0 or text.confirm({ question }, "&End") then
    sandbox:close()
  end
end

---@param given table from nvim_create_user_command
function M.execute(given)
  local _, mistake = config.read()
  local name = table.remove(given.fargs, 1) or "changes"
  if mistake or not COMMANDS[name] then
    return text.say(mistake or ("there is no :Sbx %s; see :help :Sbx"):format(name), "ERROR")
  end
  local line = given.args:gsub("^%s*%S+%s*", "")
  COMMANDS[name]({
    words = given.fargs,
    line = line,
    bang = given.bang,
    mods = given.smods,
    origin = focus.note(),
  })
end

return M
