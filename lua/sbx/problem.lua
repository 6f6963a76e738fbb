---Failure inside sbx. A problem is raised as a table, and unwinds to the command line or to a
---public function, which returns it as `nil, message, code`. A caller's mistake raises a string.
local M = {}

---@class sbx.Problem
---@field message string
---@field code? string an errno's name
---@field advice? string what to do, on lines of its own
---@field misuse? boolean the words on the command line were at fault

local Problem = {}

---@param problem sbx.Problem
function Problem.__tostring(problem)
  return problem.message
end

---@param problem sbx.Problem
function M.throw(problem)
  error(setmetatable(problem, Problem), 0)
end

---@param format string
---@return any never
function M.raise(format, ...)
  M.throw({ message = format:format(...) })
end

---@param format string
function M.misuse(format, ...)
  M.throw({ message = format:format(...), misuse = true })
end

---Like `assert`, for a function that returns `nil, message, code`.
---@generic T
---@param value T?
---@param message? string
---@param code? string
---@return T
function M.check(value, message, code)
  if not value then
    M.throw({ message = message or "unknown failure", code = code })
  end
  return value
end

---@param value any
---@return boolean
function M.is_problem(value)
  return getmetatable(value) == Problem
end

---Calls `action`, and returns a problem that it raises as `nil, message, code`.
---@param action function
---@return any result, string? message, string? code
function M.attempt(action, ...)
  local ok, result = pcall(action, ...)
  if ok then
    return result
  elseif not M.is_problem(result) then
    error(result, 0)
  end
  return nil, result.message, result.code
end

---"file:line: " of the innermost code that is not sbx's own, or "".
---@return string
function M.culprit()
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      break
    elseif frame.source:sub(1, 1) == "@" then
      return ("%s:%d: "):format(frame.source:sub(2), frame.currentline)
    end
  end
  return ""
end

---Raises an error that names the caller's file and line.
---@param format string
function M.mistake(format, ...)
  error(M.culprit() .. format:format(...), 0)
end

---Raises unless each key of `given` is in `types`, with a value of a type named there.
---@param what string
---@param given any
---@param types table<string, string> such as "string|table"
function M.check_keys(what, given, types)
  if type(given) ~= "table" then
    M.mistake("%s must be a table, not a %s", what, type(given))
  end
  for key, value in pairs(given) do
    if not types[key] then
      M.mistake("unknown key '%s' in %s", key, what)
    elseif not types[key]:find(type(value), 1, true) then
      M.mistake("'%s' in %s must be a %s, not a %s", key, what, types[key], type(value))
    end
  end
end

return M
