---A command in a live sandbox that its caller does not wait for.
local problem = require("sbx.problem")

local M = {}

---@class sbx.JobEvent
---@field kind "stdout"|"stderr"|"exit"
---@field data? string
---@field code? integer
---@field signal? integer
---@field timed_out? boolean

---Keep it for as long as the command is to run: collecting it ends the command.
---@class sbx.LiveJob
---@field package handle sbx.ClientJob
local Job = {}

---@param key string
function Job.__index(_, key)
  return Job[key] or problem.mistake("a job has no method '%s'", key)
end

---@param rows any
---@param columns any
---@return integer rows, integer columns
function M.check_size(rows, columns)
  for _, size in pairs({ rows or 0, columns or 0 }) do
    if not (math.type(size) and math.tointeger(size) and size >= 1 and size <= 0xffff) then
      problem.mistake("rows and columns must be whole numbers from 1 to 65535")
    end
  end
  return rows, columns
end

---Readable when `next` has work to do.
---@return integer
function Job:fd()
  return self.handle:fd()
end

---The next output, or the end. With `seconds` it gives false if there is none by then.
---@param seconds? number
---@return sbx.JobEvent|false|nil event, string? err, string? code
function Job:next(seconds)
  if seconds and not math.type(seconds) then
    problem.mistake("next takes a number of seconds")
  end
  return self.handle:next(seconds and math.ceil(math.min(math.max(seconds, 0), 2e6) * 1000) or -1)
end

---Waits for the end, and gives the output that `next` has not.
---@return sbx.Result? result, string? err, string? code
function Job:wait()
  local parts = { stdout = {}, stderr = {} }
  while true do
    local event, message, code = self:next()
    if not event then
      return nil, message, code
    elseif event.kind == "exit" then
      local result = { code = event.code, signal = event.signal, timed_out = event.timed_out }
      result.stdout, result.stderr = table.concat(parts.stdout), table.concat(parts.stderr)
      return result
    end
    table.insert(parts[event.kind], event.data)
  end
end

---Never waits: `next` sends what does not fit yet. Without `data` it ends the input.
---@param data? string
---@return boolean? ok, string? err, string? code
function Job:write(data)
  return self.handle:write(data)
end

---Signals the command's process group.
---@param signal string|integer such as "TERM" or 15
---@return boolean? ok, string? err, string? code
function Job:signal(signal)
  local number = math.type(signal) and math.tointeger(signal)
    or require("sbx.core.console").signals[tostring(signal):upper():gsub("^SIG", "")]
    or problem.mistake("there is no signal '%s'", signal)
  return self.handle:signal(number)
end

---@param rows integer
---@param columns integer
---@return boolean? ok, string? err, string? code
function Job:resize(rows, columns)
  return self.handle:resize(M.check_size(rows, columns))
end

---Kills the command if it still runs, or hangs it up if it has a terminal.
function Job:close()
  self.handle:close()
end
Job.__close = Job.close

---@param method function
---@return function method with a caller's mistake placed in the caller's file
local function located(method)
  return require("sbx.core.anchor")(function(...)
    local outcome = table.pack(pcall(method, ...))
    if not outcome[1] then
      local message = tostring(outcome[2]):gsub("^%?:[^ ]* ", "")
      error((message:find("^[^:]*%.lua:%d+:") and "" or problem.culprit()) .. message, 0)
    end
    return table.unpack(outcome, 2, outcome.n)
  end)
end

for _, name in ipairs({ "fd", "next", "wait", "write", "signal", "resize" }) do
  Job[name] = located(Job[name])
end

---@param handle sbx.ClientJob
---@return sbx.LiveJob
function M.wrap(handle)
  return setmetatable({ handle = handle }, Job)
end

return M
