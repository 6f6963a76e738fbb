---A client of `sbx serve` for LuaJIT, in Neovim or with luv and dkjson. See docs/protocol.md.
---Nothing here waits. No callback is called before the function that took it has returned.
local M = {}

M.program = "sbx"

local PROTOCOL, MAX_LINE, MAX_COMPLAINT, INPUT_PIECE = 1, 64 * 2 ^ 20, 4096, 2 ^ 16

local uv = vim and vim.uv or require("luv")
local json = vim and vim.json or require("dkjson")

---Calls `action` from the main loop, where all of Neovim's API may be used.
---@type fun(action: function)
local later = vim and vim.schedule
  or function(action)
    local idle = uv.new_idle()
    idle:start(function()
      idle:close()
      action()
    end)
  end

-- Strings

local CHARACTERS = {
  "^[\194-\223][\128-\191]",
  "^\224[\160-\191][\128-\191]",
  "^[\225-\236\238\239][\128-\191][\128-\191]",
  "^\237[\128-\159][\128-\191]",
  "^\240[\144-\191][\128-\191][\128-\191]",
  "^[\241-\243][\128-\191][\128-\191][\128-\191]",
  "^\244[\128-\143][\128-\191][\128-\191]",
}

---Replaces each byte that is not part of valid UTF-8 by `format` of its value.
---@param text string
---@param format string
---@return string
function M.replace_invalid(text, format)
  return (
    text:gsub("[\128-\255][\128-\191]*", function(run)
      local valid
      for index = 1, #run > 1 and #CHARACTERS or 0 do
        valid = valid or run:match(CHARACTERS[index])
      end
      return valid ~= run
        and (valid or "")
          .. run:sub(valid and #valid + 1 or 1):gsub(".", function(byte)
            return format:format(byte:byte())
          end)
    end)
  )
end

local BYTES = {}
for byte = 128, 255 do
  BYTES[("udc%02x"):format(byte)] = string.char(byte)
end

---Both parsers pass raw bytes through, so the surrogates go first. The pattern takes every escape,
---so that the second half of `\\` never starts one. The server writes no surrogate pairs.
---@param line string
---@return table?
function M.decode(line)
  if line:find("\\udc", 1, true) then
    line = line:gsub("\\(.%x?%x?%x?%x?)", BYTES)
  end
  local ok, message = pcall(json.decode, line)
  return ok and type(message) == "table" and message or nil
end

-- The client

---@class sbx_client.Error
---@field message string
---@field code string an errno's name; EPIPE if the server has ended

---@alias sbx_client.Callback fun(err: sbx_client.Error?, result: any)

---@class sbx_client.Ending
---@field code integer 125 if there is an error
---@field signal? integer
---@field timed_out? boolean
---@field error? sbx_client.Error

---@class sbx_client.Handlers
---@field on_output? fun(data: string, stream: "stdout"|"stderr")
---@field on_exit? fun(ending: sbx_client.Ending) always called, once and last

---@class sbx_client.Options
---@field program? string
---@field cwd? string
---@field on_close? fun(err: sbx_client.Error?) the server has ended; no error after `close`

---@class sbx_client.Client
---@field package options sbx_client.Options
---@field package pipes table<"input"|"output"|"errors", any>
---@field package waiting table<integer, sbx_client.Callback>
---@field package jobs table<integer, sbx_client.Handlers>
---@field package count integer
---@field package parts string[] of a line that is not whole yet
---@field package complaint string the end of the server's standard error
---@field package closing? boolean
---@field package ended? sbx_client.Error
local Client = {}
Client.__index = Client

---One callback's error must not keep the others from being called, so it is raised by itself.
---@param callback? function
local function call(callback, ...)
  if callback then
    local ok, failure = xpcall(callback, debug.traceback, ...)
    if not ok then
      later(function()
        error(failure, 0)
      end)
    end
  end
end

---Tells all who wait that no answer will come.
---@package
---@param failure sbx_client.Error
---@param expected? boolean
function Client:finish(failure, expected)
  if self.ended then
    return
  end
  self.ended = failure
  for _, pipe in pairs(self.pipes) do
    pipe:close()
  end
  local waiting, jobs, ids = self.waiting, self.jobs, {}
  self.waiting, self.jobs = {}, {}
  for id in pairs(waiting) do
    ids[#ids + 1] = id
  end
  table.sort(ids)
  for _, id in ipairs(ids) do
    call(waiting[id], failure)
  end
  for _, handlers in pairs(jobs) do
    call(handlers.on_exit, { code = 125, error = failure })
  end
  call(self.options.on_close, not expected and failure or nil)
end

---@package
---@param line string
function Client:dispatch(line)
  local message, program = M.decode(line), self.options.program or M.program
  if not message or message.event == "ready" and message.protocol ~= PROTOCOL then
    local format = "`%s serve` does not speak protocol %d; use the client that came with it"
    return self:finish({ message = format:format(program, PROTOCOL), code = "EPROTO" })
  end
  local callback, handlers = self.waiting[message.id], self.jobs[message.job]
  if callback then
    self.waiting[message.id] = nil
    call(callback, message.error, message.result)
  elseif handlers and message.event == "output" then
    call(handlers.on_output, message.data, message.stream)
  elseif handlers and message.event == "exit" then
    self.jobs[message.job] = nil
    message.event, message.job = nil, nil
    call(handlers.on_exit, message)
  end
end

---@package
---@param chunk string
function Client:take(chunk)
  local start = 1
  while not self.ended do
    local stop = chunk:find("\n", start, true)
    self.parts[#self.parts + 1] = chunk:sub(start, stop)
    if not stop then
      return
    end
    local line = table.concat(self.parts)
    self.parts, start = {}, stop + 1
    self:dispatch(line)
  end
end

---Reads no more until a chunk has been handled, so a flood slows its command and fills no memory.
---@package
---@param on_end function
function Client:listen(on_end)
  self.pipes.output:read_start(function(_, chunk)
    self.pipes.output:read_stop()
    later(function()
      if not chunk then
        return on_end()
      end
      self:take(chunk)
      if not self.ended then
        self:listen(on_end)
      end
    end)
  end)
end

---Calls a method of the protocol. Without a callback its failure is dropped.
---@param method string
---@param params? table
---@param callback? sbx_client.Callback
function Client:request(method, params, callback)
  self.count = self.count + 1
  local request = { id = self.count, method = method, params = params }
  local line = M.replace_invalid(json.encode(request), "\\udc%02x")
  local failure = self.ended
    or self.closing and { message = "the connection to sbx was closed", code = "EPIPE" }
    or #line > MAX_LINE and { message = "a request may have at most 64 MiB", code = "EMSGSIZE" }
  if failure then
    return later(function()
      call(callback, failure)
    end)
  end
  self.waiting[self.count] = callback
  self.pipes.input:write({ line, "\n" }) -- if this fails, the server's end tells the callback
end

---Ends the server and its sandboxes, once it has answered. Pending changes are kept.
function Client:close()
  if not (self.closing or self.ended) then
    self.closing = true
    self.pipes.input:shutdown()
  end
end

---A command. Its methods may be used at once, and do nothing after its end.
---@class sbx_client.Job
---@field package client sbx_client.Client
---@field package id? integer
---@field package early? { [1]: string, [2]: table }[] requests made before it had an id
local Job = {}
Job.__index = Job

---@package
---@param method string
---@param params table
function Job:send(method, params)
  if self.id then
    params.job = self.id
    self.client:request(method, params)
  elseif self.early then
    table.insert(self.early, { method, params })
  end
end

---@param data? string without it, the input ends
function Job:write(data)
  if not data then
    return self:send("input", { close = true })
  end
  for start = 1, #data, INPUT_PIECE do
    self:send("input", { data = data:sub(start, start + INPUT_PIECE - 1) })
  end
end

---@param rows integer
---@param columns integer
function Job:resize(rows, columns)
  self:send("resize", { rows = rows, columns = columns })
end

---@param signal string|integer
function Job:signal(signal)
  self:send("signal", { signal = signal })
end

---@param params table those of the protocol's `run`
---@param handlers sbx_client.Handlers
---@return sbx_client.Job
function Client:run(params, handlers)
  local job = setmetatable({ client = self, early = {} }, Job)
  self:request("run", params, function(failure, result)
    local early = job.early or {}
    job.early = nil
    if failure then
      return call(handlers.on_exit, { code = 125, error = failure })
    end
    job.id, self.jobs[result.job] = result.job, handlers
    for _, request in ipairs(early) do
      job:send(request[1], request[2])
    end
  end)
  return job
end

-- A write to a server that has just died must not end us. Neovim sees to that itself.
local broken_pipe
local function survive_broken_pipes()
  if not (vim or broken_pipe) then
    broken_pipe = uv.new_signal()
    broken_pipe:start("sigpipe", function() end)
    broken_pipe:unref()
  end
end

---Starts a server. If that fails, every callback is told why.
---@param options? sbx_client.Options
---@return sbx_client.Client
function M.start(options)
  options = options or {}
  local pipes = { input = uv.new_pipe(), output = uv.new_pipe(), errors = uv.new_pipe() }
  local client = setmetatable(
    { options = options, pipes = pipes, waiting = {}, jobs = {}, parts = {}, count = 0 },
    Client
  )
  local program, status = options.program or M.program, nil
  client.complaint = ""

  local open = 2 -- the process and its output
  local function on_end()
    open = open - 1
    if open == 0 then
      local complaint = client.complaint:match("^.*%S")
      local message = ("`%s serve` ended with %s"):format(program, status)
        .. (complaint and ": " .. complaint or "")
      client:finish({ message = message, code = "EPIPE" }, client.closing and status == "status 0")
    end
  end

  survive_broken_pipes()
  local process, why, code ---@type any, string?, string?
  process, why, code = uv.spawn(program, {
    args = { "serve" },
    cwd = options.cwd,
    stdio = { pipes.input, pipes.output, pipes.errors },
    detached = true, -- a Ctrl-C on our terminal is not for it
  }, function(exit_code, signal)
    status = signal ~= 0 and "signal " .. signal or "status " .. exit_code
    process:close()
    later(on_end)
  end)
  if not process then
    local place = options.cwd and " in " .. options.cwd or ""
    local message = ("cannot start %s%s (%s); install it, or set `program`"):format(
      program,
      place,
      why
    )
    later(function()
      client:finish({ message = message, code = code or "ENOENT" })
    end)
    return client
  end
  pipes.errors:read_start(function(_, chunk)
    client.complaint = (client.complaint .. (chunk or "")):sub(-MAX_COMPLAINT)
  end)
  client:listen(on_end)
  return client
end

return M
