---`sbx serve`: live sandboxes for an editor, as lines of JSON. See docs/protocol.md.
local json = require("sbx.json")
local live = require("sbx.live")
local problem = require("sbx.problem")
local process = require("sbx.core.process")

local M = {}

local VERSION = 1
local MAX_LINE = 64 << 20

---@class sbx.Served
---@field id integer
---@field sandbox sbx.Live
---@field queue thread[] requests for its launcher, which takes one at a time
---@field awaited? integer readable when the first of those can go on

---@class sbx.ServedJob
---@field job sbx.LiveJob
---@field held table<string, string> for each stream, the start of a character that is not whole

---@class sbx.Server
---@field boxes table<integer, sbx.Served>
---@field jobs table<integer, sbx.ServedJob>
---@field count integer
---@field write fun(line: string)
local Server = {}
Server.__index = Server
M.Server = Server

---@param write fun(line: string)
---@return sbx.Server
function Server.new(write)
  return setmetatable({ boxes = {}, jobs = {}, count = 0, write = write }, Server)
end

---@param message table
function Server:send(message)
  self.write(json.encode(message) .. "\n")
end

---@generic T
---@param map table<integer, T>
---@param id any
---@param what string
---@return T
local function lookup(map, id, what)
  return map[id or 0]
    or problem.throw({ message = ("no %s has the number %s"):format(what, id), code = "ESRCH" })
end

---Each takes the server and the request's parameters, and returns the result or a failure.
---@type table<string, fun(server: sbx.Server, params: table): any, string?, string?>
local METHODS = {}

local CHOICE = { box = "number", paths = "table", force = "boolean" }
local PARAMETERS = {
  open = { recipe = "string", options = "table" },
  run = {
    box = "number",
    argv = "table",
    cwd = "string",
    env = "table",
    input = "string",
    timeout = "number or string",
    pty = "boolean or table",
  },
  input = { job = "number", data = "string", close = "boolean" },
  resize = { job = "number", rows = "number", columns = "number" },
  signal = { job = "number", signal = "number or string" },
  read = { box = "number", path = "string", limit = "number" },
  close = { box = "number" },
}

function METHODS.open(server, params)
  local served = { queue = {} }
  local sandbox = problem.check(live.open(params.recipe, params.options, function(fd)
    served.awaited = fd
    coroutine.yield()
  end))
  server.count = server.count + 1
  served.id, served.sandbox, server.boxes[server.count] = server.count, sandbox, served
  return {
    box = served.id,
    name = sandbox.name,
    cwd = sandbox.cwd,
    project = sandbox.project,
    command = sandbox.command,
  }
end

function METHODS.run(server, params)
  local sandbox, argv = lookup(server.boxes, params.box, "box").sandbox, params.argv
  params.box, params.argv = nil, nil
  local job = problem.check(sandbox:spawn(argv or sandbox.command, params))
  server.count = server.count + 1
  server.jobs[server.count] = { job = job, held = { stdout = "", stderr = "" } }
  return { job = server.count }
end

function METHODS.input(server, params)
  local job = lookup(server.jobs, params.job, "job").job
  problem.check(job:write(params.data or ""))
  return not params.close or job:write()
end

function METHODS.resize(server, params)
  return lookup(server.jobs, params.job, "job").job:resize(params.rows, params.columns)
end

function METHODS.signal(server, params)
  return lookup(server.jobs, params.job, "job").job:signal(params.signal or "TERM")
end

function METHODS.read(server, params)
  local limit = params.limit and math.tointeger(params.limit)
  if params.limit and not (limit and limit >= 0) then
    problem.mistake("limit must be a number of bytes")
  end
  local data = problem.check(lookup(server.boxes, params.box, "box").sandbox:read(params.path))
  return { data = data:sub(1, limit), size = #data }
end

function METHODS.close(server, params)
  local ending, message, code = lookup(server.boxes, params.box, "box").sandbox:close()
  server.boxes[params.box] = nil
  return ending, message, code
end

for verb, key in pairs({
  changes = "changes",
  diff = "patch",
  apply = "count",
  undo = "count",
  discard = "count",
}) do
  PARAMETERS[verb] = CHOICE
  METHODS[verb] = function(server, params)
    local sandbox = lookup(server.boxes, params.box, "box").sandbox
    return {
      [key] = problem.check(sandbox[verb](sandbox, { paths = params.paths, force = params.force })),
    }
  end
end

---@param request table
function Server:perform(request)
  local ok, result = pcall(function()
    problem.check_keys(
      "a request",
      request,
      { id = "number or string", method = "string", params = "table" }
    )
    local method = METHODS[request.method]
      or problem.mistake("there is no method '%s'", request.method)
    problem.check_keys(
      "the params of " .. request.method,
      request.params or {},
      PARAMETERS[request.method]
    )
    return problem.check(method(self, request.params or {}))
  end)
  local failure = not ok
    and (problem.is_problem(result) and result or { message = tostring(result), code = "EINVAL" })
  local id = (type(request.id) == "string" or math.type(request.id)) and request.id or nil
  if failure then
    self:send({ id = id, error = { message = failure.message, code = failure.code or "EIO" } })
  elseif id then
    self:send({ id = id, result = result })
  end
end

---Goes on with a box's requests until one has to wait.
---@param served sbx.Served
local function proceed(served)
  served.awaited = nil
  while served.queue[1] and not served.awaited do
    assert(coroutine.resume(served.queue[1]))
    if not served.awaited then
      table.remove(served.queue, 1)
    end
  end
end

---@param line string
function Server:take(line)
  local request, why = json.decode(line)
  if type(request) ~= "table" then
    local message = "a line must be one JSON object" .. (why and ": " .. why or "")
    return line:find("%S") and self:send({ error = { message = message, code = "EBADMSG" } })
  end
  local served = type(request.params) == "table" and self.boxes[request.params.box or 0]
  if not served or request.method == "run" and not served.awaited then
    return self:perform(request)
  end
  served.queue[#served.queue + 1] = coroutine.create(function()
    self:perform(request)
  end)
  if not served.awaited then
    proceed(served)
  end
end

---Cuts off a UTF-8 character whose last bytes are still to come.
---@param data string
---@return string whole, string rest
local function split_whole(data)
  local start, tail = data:match("()([\194-\244][\128-\191]?[\128-\191]?)$", -3)
  local lead = tail and tail:byte()
  if lead and #tail < (lead >= 240 and 4 or lead >= 224 and 3 or 2) then
    return data:sub(1, start - 1), tail
  end
  return data, ""
end

---@param id integer
function Server:report(id)
  local served = self.jobs[id]
  local event, message, code = served.job:next(0)
  local function output(stream, data)
    if data ~= "" then
      self:send({ event = "output", job = id, stream = stream, data = data })
    end
  end
  if event and event.kind ~= "exit" then
    local whole
    whole, served.held[event.kind] = split_whole(served.held[event.kind] .. event.data)
    output(event.kind, whole)
  elseif event ~= false then
    output("stdout", served.held.stdout)
    output("stderr", served.held.stderr)
    ---@type table
    local ending = event or { code = 125, error = { message = message, code = code } }
    ending.kind, ending.event, ending.job, self.jobs[id] = nil, "exit", id, nil
    served.job:close()
    self:send(ending)
  end
end

---Waits for work, and does all but reading `input`.
---@param input integer
---@return boolean readable
function Server:turn(input)
  local fds, actions = { input }, {}
  for id, served in pairs(self.jobs) do
    fds[#fds + 1] = served.job:fd()
    actions[#fds] = { self.report, self, id }
  end
  for _, served in pairs(self.boxes) do
    if served.awaited then
      fds[#fds + 1] = served.awaited
      actions[#fds] = { proceed, served }
    end
  end
  local ready = { process.wait(-1, table.unpack(fds)) }
  for index = 2, #fds do
    if ready[index] then
      actions[index][1](table.unpack(actions[index], 2))
    end
  end
  return ready[1]
end

---@return boolean
function Server:is_busy()
  for _, served in pairs(self.boxes) do
    if served.awaited then
      return true
    end
  end
  return false
end

---@return integer status
function M.main()
  local server = Server.new(function(line)
    io.stdout:write(line)
    io.stdout:flush()
  end)
  server:send({ event = "ready", protocol = VERSION, version = require("sbx").version })
  local parts, size, chunk = {}, 0, "" ---@type string[], integer, string?
  while chunk do
    chunk = not server:turn(0) and "" or process.read(0)
    for part, ending in (chunk or "\n"):gmatch("([^\n]*)(\n?)") do
      size = size + #part
      parts[#parts + 1] = size <= MAX_LINE and part ~= "" and part or nil
      if ending ~= "" and size > MAX_LINE then
        server:send({ error = { message = "a line may have at most 64 MiB", code = "EMSGSIZE" } })
      elseif ending ~= "" then
        server:take(table.concat(parts))
      end
      if ending ~= "" then
        parts, size = {}, 0
      end
    end
  end
  while server:is_busy() do
    server:turn(-1)
  end
  server.boxes, server.jobs = {}, {}
  collectgarbage() -- which ends each sandbox, and waits for that
  return 0
end

return M
