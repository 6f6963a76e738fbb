---A program of the host's that a service runs, with all of the user's rights. So nothing that the
---sandbox can write may decide what is run.
local fs = require("sbx.core.fs")
local net = require("sbx.core.net")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local safeguards = require("sbx.safeguards")

---@class sbx.Tool
---@field path string
---@field variables table<string, string|false> where its environment differs from ours
local Tool = {}
Tool.__index = Tool

---Whether the sandbox could change what `path` leads to on the host.
---@param box sbx.Box
---@param path string
---@return boolean
function Tool.is_exposed(box, path)
  local real, links = paths.resolve(path)
  for link in pairs(links) do
    if safeguards.writes_through(box, link) then
      return true
    end
  end
  return safeguards.writes_through(box, real)
end

---@param box sbx.Box
---@param name string
---@param purpose string what needs it
---@return sbx.Tool
function Tool.find(box, name, purpose)
  local trusted, found, passed = {}, nil, nil
  for directory in ((os.getenv("PATH") or "") .. ":/usr/bin:/bin"):gmatch("[^:]+") do
    local path = directory .. "/" .. name
    local stat = fs.stat(path, true)
    local present = stat and stat.type == "file" and fs.rights(path) & 1 == 1
    if directory:sub(1, 1) ~= "/" or Tool.is_exposed(box, present and path or directory) then
      passed = passed or present and path
    else
      trusted[#trusted + 1], found = directory, found or present and path
    end
  end
  if not found and passed then
    problem.raise(
      "%s needs %s, and the sandbox could change %s; install it elsewhere",
      purpose,
      name,
      passed
    )
  elseif not found then
    problem.raise("%s needs %s; install it, or add its directory to PATH", purpose, name)
  end
  return setmetatable({ path = found, variables = { PATH = table.concat(trusted, ":") } }, Tool)
end

---@param arguments string[]
---@param variables? table<string, string|false> false unsets
---@return sbx.WorkerCommand
function Tool:command(arguments, variables)
  local merged, env = {}, {}
  for _, entry in ipairs(process.environ()) do
    merged[entry:match("^[^=]*")] = entry:match("=(.*)$")
  end
  for _, changes in ipairs({ self.variables, variables }) do
    for name, value in pairs(changes) do
      merged[name] = value or nil
    end
  end
  for name, value in pairs(merged) do
    env[#env + 1] = name .. "=" .. value
  end
  return { argv = { self.path, table.unpack(arguments) }, env = env, cwd = "/" }
end

---The last line with words in it, which is where most programs put their reason.
---@param text string
---@return string
function Tool.last_words(text)
  local last = ""
  for line in text:sub(-2000):gmatch("%S[^\r\n]*") do
    last = line
  end
  return last
end

---Runs it to the end, as part of a task.
---@param loop sbx.Loop
---@param seconds number
---@param arguments string[]
---@param variables? table<string, string|false>
---@return string? stdout nil if it failed
---@return string? stderr
function Tool:run(loop, seconds, arguments, variables)
  local worker <close>, message = net.worker(self:command(arguments, variables))
  if not worker then
    return nil, message
  end
  local deadline = net.clock() + seconds
  while not process.wait(0, worker:fd()) do
    if not loop:wait(worker:fd(), deadline) then
      return nil, ("%s gave no answer in %d s"):format(paths.name(self.path), seconds)
    end
  end
  local stdout, stderr = worker:output()
  return worker:close() and stdout or nil, stderr
end

return Tool
