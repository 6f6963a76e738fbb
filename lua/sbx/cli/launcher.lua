---`sbx --launcher`: runs a recipe for a program that embeds sbx. See engine/client/launcher.h.
local Session = require("sbx.live.session")
local core = require("sbx.core.launcher")
local design = require("sbx.design")
local launcher = require("sbx.launch")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local say = require("sbx.cli.say")
local words = require("sbx.live.words")

local M = {}

---@param socket integer
---@param client integer
---@return string[]? request nil when the client has gone
local function receive(socket, client)
  local _, died = process.wait(-1, socket, client)
  local bytes = not died and core.receive(socket)
  return bytes and words.unpack(bytes) or nil
end

---@param socket integer
---@param action fun(): string, integer?
---@return boolean succeeded
local function respond(socket, action)
  local ok, result, fd = xpcall(action, problem.locate)
  if ok then
    core.reply(socket, words.pack({ "" }) .. result, fd)
  else
    local failure = result --[[@as sbx.Problem]]
    local message = failure.message .. (failure.advice and "\n" .. failure.advice or "")
    core.reply(
      socket,
      words.pack({ failure.code or failure.misuse and "EINVAL" or "EIO", message })
    )
  end
  return ok
end

---@param request string[] after the verb come the recipe, the directory and the options
---@return sbx.Recipe, sbx.Args, string
local function choose(request)
  local here, home = process.cwd() or "/", require("sbx.user").home
  local cwd = paths.resolve(paths.expand(request[4], here, home))
  local stat = require("sbx.core.fs").stat(cwd)
  if not stat or stat.type ~= "directory" then
    problem.throw({ message = cwd .. " is not a directory", code = stat and "ENOTDIR" or "ENOENT" })
  end
  local recipe = require("sbx.recipe").find(request[3], here)
    or problem.throw({
      message = ("no recipe is named '%s'; see `sbx recipes`"):format(request[3]),
      code = "ENOENT",
    })
  local args = require("sbx.cli.arguments").parse_options(recipe, request, 5)
  if args.debug or args.help or args.version then
    problem.misuse("--debug, --help and --version are for the command line alone")
  end
  return require("sbx.recipe").configured(recipe, args, cwd), args, cwd
end

---@param session sbx.Session
---@param code integer of the last command, or -1
---@return integer pending
local function close(session, code)
  session.result.code = code >= 0 and code or nil
  local status = require("sbx.cli.ending").conclude(session, { unasked = true })
  local changeset = session.launch.changeset
  session.launch:close()
  problem.check(status, table.concat(say.kept or {}))
  return changeset and changeset.record.count or 0
end

---@param dialect? string the client's
---@return integer status
function M.main(dialect)
  local socket, client = core.adopt()
  local request = receive(problem.check(socket, client), client)
  ---@cast socket integer
  local session, entry
  say.kept = {}
  local open = request
    and respond(socket, function()
      problem.check(
        dialect == core.dialect,
        "SBX_PROGRAM and the library are of different versions"
      )
      local recipe, args, cwd = choose(request --[[@as string[] ]])
      local box = design.describe(recipe, args, cwd)
      box.variables.PWD = box.variables.PWD or cwd
      box.live = true
      local launch = launcher.start(box)
      local description
      description, entry = require("sbx.live.running").publish(box, launch, design.environment(box))
      session = Session.new(recipe, box, launch, description)
      require("sbx.cli.run").report_view(box, launch, args.verbose)
      session:call_hooks("before", args)
      return description, core.door(launch.sandbox)
    end)
  collectgarbage("restart")
  local _ <close> = session and session.launch
  local _ <close> = entry
  while open do
    request = receive(socket, client)
    open = request and request[2] ~= "close"
    if request then
      respond(socket, function()
        return words.pack(open and session:answer(request) or {
          close(session, math.tointeger(request[1]) or -1),
          table.concat(say.kept),
        })
      end)
    end
  end
  return 0
end

return M
