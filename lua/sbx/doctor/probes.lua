---What the doctor does inside a sandbox. Each probe returns "ok", or what went wrong.
local fs = require("sbx.core.fs")
local process = require("sbx.core.process")

local M = {}

---@param done any
---@param message? string
---@param code? string|integer
---@return string
local function outcome(done, message, code)
  return done and "ok" or type(code) == "string" and code or message or "it failed"
end

---@type table<string, fun(argument: string): string>
local PROBES = {}

function PROBES.start()
  return "ok"
end

function PROBES.write(path)
  return outcome(fs.write(path, "written inside\n"))
end

function PROBES.read(path)
  return outcome(fs.read(path))
end

function PROBES.rename(path)
  return outcome(os.rename(path, path .. ".new"))
end

function PROBES.connect(address)
  local host, port = address:match("^([%d.]+):(%d+)$")
  local socket <close>, message, code =
    require("sbx.core.net").connect(host or address, port and math.tointeger(port))
  return outcome(socket, message, code)
end

function PROBES.fill(bytes)
  return outcome(("x"):rep(math.tointeger(bytes) --[[@as integer]]))
end

function PROBES.fork(program)
  return outcome(process.run({ argv = { program, "--version" } }))
end

---Returns the share of one CPU that it got.
function PROBES.spin(seconds)
  local began, used = process.now(), os.clock()
  repeat
  until os.clock() - used >= tonumber(seconds)
  return tostring(tonumber(seconds) * 1e9 / (process.now() - began))
end

---Prints the probe's answer, and exits.
---@param name string
---@param argument string
function M.run(name, argument)
  io.stdout:write(PROBES[name](argument))
  os.exit(0)
end

return M
