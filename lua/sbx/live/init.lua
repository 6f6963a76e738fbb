---`sbx.open`: a sandbox that stays open. Its recipe runs in a process of its own.
local Job = require("sbx.live.job")
local anchor = require("sbx.core.anchor")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local words = require("sbx.live.words")

local M = {}

---On failure each method returns `nil, message, code`.
---@class sbx.Live
---@field name string what `sbx attach` and `sbx status` know it by
---@field cwd string
---@field project string
---@field command string[] what the recipe runs by default, such as an agent; it may be empty
---@field package client sbx.Client|false
---@field package send fun(request: string[]): string[]?, string?, string?
---@field package borrowed boolean a hook's
local Live = {}

---@class sbx.RunOptions
---@field cwd? string relative to the sandbox's
---@field env? table<string, string|number|false> false unsets
---@field input? string
---@field timeout? number|string seconds, or as for --timeout
---@field capture? boolean return the output, instead of passing it to our own

---@class sbx.SpawnOptions
---@field cwd? string
---@field env? table<string, string|number|false>
---@field input? string
---@field timeout? number|string
---@field pty? boolean|{ rows: integer, columns: integer }

---@class sbx.Result
---@field code integer
---@field signal? integer
---@field timed_out? boolean
---@field stdout? string
---@field stderr? string

local RUN_KEYS = { cwd = "string", env = "table", input = "string", timeout = "number or string" }
local SPAWN_KEYS = { pty = "boolean or table" }
for key, types in pairs(RUN_KEYS) do
  SPAWN_KEYS[key] = types
end
RUN_KEYS.capture = "boolean"
local OUTPUT_AND_ERRORS = 6

---@param live sbx.Live
---@return sbx.Client
local function client_of(live)
  return type(live) == "table" and live.client
    or problem.mistake("the sandbox is closed, or a method was called with '.' for ':'")
end

---@param list any
---@param what string
local function check_words(list, what)
  list = type(list) == "table" and list or { false }
  for key, word in pairs(list) do
    local follows = key == 1 or math.type(key) == "integer" and list[key - 1] ~= nil
    if not follows or type(word) ~= "string" or word:find("\0", 1, true) then
      problem.mistake("%s must be a list of strings, with no NUL in them", what)
    end
  end
end

---@param live sbx.Live
---@param argv string[]
---@param options sbx.RunOptions|sbx.SpawnOptions
---@return sbx.ClientCommand
local function command_of(live, argv, options)
  check_words(argv, 'a command, such as { "make", "test" },')
  if not argv[1] then
    problem.mistake("a command needs a program")
  end
  local command = { argv = argv, input = options.input, env = options.env and {} }
  command.cwd = options.cwd and paths.expand(options.cwd, live.cwd, require("sbx.user").home)
  for name, value in pairs(options.env or {}) do
    local text = type(value) == "string" or type(value) == "number"
    if type(name) ~= "string" or not name:find("^[^=%z]+$") or not (text or value == false) then
      problem.mistake("env must map names to strings, or to false")
    end
    command.env[#command.env + 1] = value and name .. "=" .. value or name
  end
  if options.timeout then
    local seconds, hint = require("sbx.quantity").duration(options.timeout)
    command.timeout = seconds or problem.mistake("timeout needs %s", hint)
  end
  return command
end

---Runs a command to its end. What it leaves in the background goes on.
---@param argv string[]
---@param options? sbx.RunOptions
---@return sbx.Result? result, string? err, string? code
function Live:run(argv, options)
  local client = client_of(self)
  options = options or {}
  problem.check_keys("the options of run", options, RUN_KEYS)
  local command = command_of(self, argv, options)
  if options.capture then
    return client:run(command)
  end
  command.inherit = OUTPUT_AND_ERRORS
  io.stdout:flush()
  local result, message, code = client:run(command)
  if result then
    io.stderr:write(result.stderr) -- why it could not be run
    result.stdout, result.stderr = nil, nil
  end
  return result, message, code
end

---Starts a command, and does not wait for it.
---@param argv string[]
---@param options? sbx.SpawnOptions
---@return sbx.LiveJob? job, string? err, string? code
function Live:spawn(argv, options)
  local client = client_of(self)
  options = options or {}
  problem.check_keys("the options of spawn", options, SPAWN_KEYS)
  local command, pty = command_of(self, argv, options), options.pty
  if pty then
    pty = pty == true and {} or pty
    problem.check_keys("pty", pty, { rows = "number", columns = "number" })
    command.rows, command.columns = Job.check_size(pty.rows or 24, pty.columns or 80)
  end
  local job, message, code = client:spawn(command)
  return job and Job.wrap(job), message, code
end

---@param live sbx.Live
---@param verb string
---@param choice? sbx.Choice
---@return string[]? reply, string? err, string? code
local function ask(live, verb, choice)
  local last_code = client_of(live):last_code(verb == "close")
  choice = choice or {}
  problem.check_keys("the choice of changes", choice, { paths = "table", force = "boolean" })
  local chosen = choice.paths or {}
  check_words(chosen, "paths")
  local request =
    { last_code, verb, choice.force and "force" or "", choice.paths and "some" or "all" }
  return live.send(table.move(chosen, 1, #chosen, #request + 1, request))
end

---@param convert fun(word: string): any
---@param reply string[]?
---@return any, string?, string?
local function first_word(convert, reply, ...)
  if reply then
    return convert(reply[1])
  end
  return nil, ...
end

---@param choice? sbx.Choice
---@return sbx.Change[]? changes, string? err, string? code
function Live:changes(choice)
  local reply, message, code = ask(self, "changes", choice)
  local changes = reply and {}
  for index = 2, reply and #reply or 0, 6 do
    local path, relative, kind, type, conflict, remark = table.unpack(reply or {}, index, index + 5)
    changes[#changes + 1] = {
      path = path,
      relative = relative ~= "" and relative or nil,
      kind = kind,
      type = type,
      conflict = conflict ~= "" or nil,
      remark = remark ~= "" and remark or nil,
    }
  end
  return changes, message, code
end

---@param choice? sbx.Choice
---@return string? patch, string? err, string? code
function Live:diff(choice)
  return first_word(tostring, ask(self, "diff", choice))
end

---A regular file as the sandbox sees it.
---@param path string absolute, or relative to the project
---@return string? contents, string? err, string? code
function Live:read(path)
  return first_word(tostring, ask(self, "read", { paths = { path or false } }))
end

---@param choice? sbx.Choice
---@return integer? count, string? err, string? code ESTALE for a conflict
function Live:apply(choice)
  return first_word(math.tointeger, ask(self, "apply", choice))
end

---@param choice? sbx.Choice
---@return integer? count, string? err, string? code ESTALE for a conflict
function Live:undo(choice)
  return first_word(math.tointeger, ask(self, "undo", choice))
end

---Drops changes for good, inside the sandbox too.
---@param choice? sbx.Choice
---@return integer? count, string? err, string? code
function Live:discard(choice)
  return first_word(math.tointeger, ask(self, "discard", choice))
end

---Ends every process. Pending changes stay in the changeset.
---@return { pending: integer, notes: string }? ending, string? err, string? code
function Live:close()
  if self.borrowed then
    problem.mistake("a hook cannot close its sandbox; raise an error to stop the run")
  end
  local client <close> = self.client or nil
  if not client then
    return { pending = 0, notes = "" }
  end
  local reply, message, code = ask(self, "close")
  self.client = false
  return reply and { pending = math.tointeger(reply[1]), notes = reply[2] }, message, code
end

---@type table<string, function>
local META = {}
for name, method in pairs(Live) do
  META[name] = anchor(method)
end

function META.__index(_, key)
  return META[key] or problem.mistake("a live sandbox has no method '%s'", key)
end

-- After an error the recipe is not asked to apply anything.
---@param live sbx.Live
function META.__close(live, failure)
  if failure == nil then
    live:close()
  elseif live.client then
    live.client:close()
    live.client = false
  end
end

---@param client sbx.Client
---@param answer fun(request: string[]): string[]?, string?, string? in place of a launcher
---@return sbx.Live
function M.wrap(client, answer)
  local live = client:facts() --[[@as any]]
  live.client, live.send, live.borrowed = client, answer, true
  return setmetatable(live, META)
end

---@param recipe string
---@param options? table<string, any>
---@param wait? fun(fd: integer) returns when `fd` is readable; for a caller with other work to do
---@return sbx.Live? sandbox, string? err, string? code
function M.open(recipe, options, wait)
  options = options or {}
  if type(recipe) ~= "string" or type(options) ~= "table" then
    problem.mistake("sbx.open takes a recipe's name or file, and a table of options")
  end
  local list = {}
  for key, given in pairs(options) do
    local own = key ~= "cwd" and require("sbx.settings").words(key, given) or {}
    table.move(own, 1, #own, #list + 1, list)
  end
  check_words({ recipe, options.cwd or ".", table.unpack(list) }, "the recipe and its options")
  local client, message, code =
    require("sbx.core.client").open({ recipe = recipe, cwd = options.cwd, options = list })
  if not client then
    if code == "EINVAL" and (message or ""):find("^unknown option") then
      problem.mistake("%s", message)
    end
    return nil, message, code
  end
  local live = M.wrap(client, function(request)
    local fd, failure, why = client:ask(words.pack(request))
    if not fd then
      return nil, failure, why
    elseif wait then
      wait(fd)
    end
    local reply
    reply, failure, why = client:answer()
    return reply and words.unpack(reply), failure, why
  end)
  live.borrowed = false
  return live
end

return M
