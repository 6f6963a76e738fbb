---A service's event loop. Each task is a coroutine, so code that waits reads as if it blocked, and
---holds up no other task. An error in a task ends the service, and so the sandbox.
local net = require("sbx.core.net")
local problem = require("sbx.problem")

---@class sbx.Loop
---@field relay sbx.Relay
---@field files integer how many descriptors the process may have
---@field notes string[] what to say at the end
---@field private noted table<string, true>
---@field private waiting table<integer, thread> by descriptor
---@field private deadlines table<thread, number>
---@field private soonest number no deadline is earlier
---@field private tasks table<thread, true>
---@field private listeners sbx.Socket[]
---@field private arriving integer connections that are accepted, but not yet joined or closed
---@field private flights table<any, thread[]>
local Loop = {}
Loop.__index = Loop

local MOST_CONNECTIONS = 4096
local MOST_NOTES = 20
local CONNECT_SECONDS = 30
local PARTING_SECONDS = 2

---Keeps a line for the end. Each is said once, and only the first few.
---@param format string
function Loop:note(format, ...)
  local line = format:format(...)
  if #self.notes < MOST_NOTES and not self.noted[line] then
    self.noted[line], self.notes[#self.notes + 1] = true, line
  end
end

---@private
---@param task thread
function Loop:resume(task, ...)
  local ok, failure = coroutine.resume(task, ...)
  if not ok then
    error(failure, 0)
  elseif coroutine.status(task) == "dead" then
    self.tasks[task] = nil
  end
end

---Starts a task, which runs at once until it waits.
---@param action function
function Loop:spawn(action, ...)
  local task = coroutine.create(action)
  self.tasks[task] = true
  self:resume(task, ...)
end

---Returns false if the deadline came first. True is only a hint: try, and be ready to wait again.
---@param fd? integer
---@param deadline? number as `net.clock` counts
---@param writing? boolean
---@return boolean
function Loop:wait(fd, deadline, writing)
  local task = coroutine.running()
  if fd then
    problem.check(self.relay:watch(fd, writing))
    self.waiting[fd] = task
  end
  self.deadlines[task], self.soonest = deadline, math.min(self.soonest, deadline or math.huge)
  local ready = coroutine.yield()
  self.deadlines[task], self.waiting[fd or -1] = nil, nil
  return ready
end

---@param seconds number
function Loop:sleep(seconds)
  self:wait(nil, net.clock() + seconds)
end

---Calls `action`, unless a task is doing so for the same key: then it waits for that one's results.
---@param key any
---@param action fun(): any, any
---@return any, any
function Loop:share(key, action)
  if self.flights[key] then
    table.insert(self.flights[key], (coroutine.running()))
    return coroutine.yield()
  end
  local followers = {}
  self.flights[key] = followers
  local result, failure = action()
  self.flights[key] = nil
  for _, task in ipairs(followers) do
    self:resume(task, result, failure)
  end
  return result, failure
end

---Repeats a call on a socket until it has an outcome.
---@private
---@param socket sbx.Socket
---@param method "read"|"write"|"connected"
---@param deadline? number
---@param bytes? string
---@return any result, string? err
function Loop:finish(socket, method, deadline, bytes)
  while not deadline or net.clock() < deadline do
    local result, message = socket[method](socket, bytes)
    if result ~= false then
      return result, message
    end
    self:wait(socket:fd(), deadline, method ~= "read")
  end
  return nil, "no answer in time"
end

---@param socket sbx.Socket
---@param deadline? number
---@return string? bytes nil at the end
---@return string? err
function Loop:read(socket, deadline)
  local bytes, message = self:finish(socket, "read", deadline)
  if bytes == "" then
    return nil, "the connection was closed"
  end
  return bytes, message
end

---Reads up to the first `mark`, which must come within `most` bytes.
---@param socket sbx.Socket
---@param mark string a Lua pattern for up to four bytes
---@param most integer
---@param deadline? number
---@return string? before, string? after_or_err
function Loop:read_until(socket, mark, most, deadline)
  local text = ""
  while #text < most do
    local bytes, message = self:read(socket, deadline)
    if not bytes then
      return nil, message
    end
    text = text .. bytes
    local first, last = text:find(mark, math.max(1, #text - #bytes - 3))
    if first then
      return text:sub(1, first - 1), text:sub(last + 1)
    end
  end
  return nil, "too much was sent"
end

---@param socket sbx.Socket
---@param bytes string
---@param deadline? number
---@return boolean? ok, string? err
function Loop:write(socket, bytes, deadline)
  while bytes ~= "" do
    local count, message = self:finish(socket, "write", deadline, bytes)
    if not count then
      return nil, message
    end
    bytes = bytes:sub(count + 1)
  end
  return true
end

---Connects to the first of the addresses that answers.
---@param addresses string[]
---@param port? integer
---@param inside? sbx.Interior
---@return sbx.Socket? socket, string? err
function Loop:connect(addresses, port, inside)
  local reason
  for index, address in ipairs(addresses) do
    -- A dead route, often IPv6's, must not use up a client's patience.
    local deadline = net.clock() + (index < #addresses and 3 or CONNECT_SECONDS)
    local socket, message = net.connect(address, port, inside)
    if socket then
      local connected
      connected, message = self:finish(socket, "connected", deadline)
      if connected then
        return socket
      end
      socket:close()
    end
    reason = reason or (message or ""):gsub("^.*: ", "")
  end
  return nil, reason
end

---@private
---@param client sbx.Socket
---@param handle fun(client: sbx.Socket)
function Loop:attend(client, handle)
  self.arriving = self.arriving + 1
  handle(client)
  client:reset()
  self.arriving = self.arriving - 1
end

---Gives each connection a task. One that `handle` neither joins nor closes is reset.
---@param listener sbx.Socket
---@param handle fun(client: sbx.Socket)
---@param most? integer how many the service may have at once
function Loop:serve(listener, handle, most)
  most = math.min(most or MOST_CONNECTIONS, self.files // 3)
  self.listeners[#self.listeners + 1] = listener
  self:spawn(function()
    while self:wait(listener:fd()) do
      local client, message = listener:accept()
      if message then
        self:note("%s", message)
        self:sleep(0.1)
      elseif client and self.relay:counts() + self.arriving < most then
        self:spawn(self.attend, self, client, handle)
      elseif client then
        self:note("refused a connection: %d were open, which is the limit", most)
        client:reset()
      end
    end
  end)
end

---@private
---@param latest number
---@return integer reported how many descriptors were
function Loop:step(latest)
  local seconds = math.min(self.soonest, latest) - net.clock()
  local ready = { self.relay:step(seconds > 3600 and -1 or math.max(0, math.ceil(seconds * 1000))) }
  for _, fd in ipairs(ready) do
    if self.waiting[fd] then
      self:resume(self.waiting[fd], true)
    end
  end
  local now, due = net.clock(), {}
  if now >= self.soonest then
    self.soonest = math.huge
    for task, deadline in pairs(self.deadlines) do
      due[#due + 1] = deadline <= now and task or nil
      self.soonest = deadline > now and math.min(self.soonest, deadline) or self.soonest
    end
    for _, task in ipairs(due) do
      self:resume(task, false)
    end
  end
  return #ready
end

---Goes on, briefly, until what the last command sent before it ended has been passed on.
function Loop:drain()
  local deadline = net.clock() + PARTING_SECONDS
  repeat
    local idle = self.arriving == 0 and select(2, self.relay:counts()) == 0
    local reported = self:step(idle and 0 or deadline)
  until idle and reported == 0 or net.clock() >= deadline
end

---Runs tasks until `is_over`.
---@param is_over fun(): boolean
function Loop:run(is_over)
  while not is_over() do
    self:step(math.huge)
  end
end

---Ends every task, with what it holds.
function Loop:close()
  for task in pairs(self.tasks) do
    coroutine.close(task)
  end
  for _, listener in ipairs(self.listeners) do
    listener:shutdown("read") -- the launcher has a copy, which would keep the port taken
  end
  self.relay:close()
end
Loop.__close = Loop.close

---@return sbx.Loop
function Loop.new()
  local loop = { files = net.claim_process(), relay = problem.check(net.relay()) }
  loop.notes, loop.noted, loop.waiting, loop.deadlines, loop.tasks = {}, {}, {}, {}, {}
  loop.listeners, loop.flights, loop.soonest, loop.arriving = {}, {}, math.huge, 0
  return setmetatable(loop, Loop)
end

---Runs tasks until the sandbox has ended.
---@param sandbox sbx.Sandbox
---@param leash integer
function Loop:run_beside(sandbox, leash)
  local ended = false
  self:spawn(function()
    ended = self:wait(leash)
  end)
  self:run(function()
    return ended
  end)
  sandbox:abandon() -- if sbx was killed, our copy of its handle is keeping the commands alive
end

return Loop
