---What the doctor does inside a sandbox. Each probe returns "ok", or what went wrong.
local fs = require("sbx.core.fs")
local process = require("sbx.core.process")

local M = {}

---@param done any
---@param message? string
---@return string
local function outcome(done, message)
  return done and "ok" or message or "it failed"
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

function PROBES.open(path)
  return outcome(io.open(path, "r+"))
end

function PROBES.own_proc()
  local is_own = fs.readlink("/proc/self") == tostring((select(3, process.ids())))
  return outcome(is_own, "it has the container's numbers, which misleads ps and pkill")
end

function PROBES.rename(path)
  return outcome(os.rename(path, path .. ".new"))
end

function PROBES.connect(address)
  local host, port = address:match("^([%d.]+):(%d+)$")
  local socket <close>, message =
    require("sbx.core.net").connect(host or address, port and math.tointeger(port))
  return outcome(socket, message)
end

function PROBES.fill(bytes)
  return outcome(("x"):rep(math.tointeger(bytes) --[[@as integer]]))
end

function PROBES.fork(program)
  local result, _, code = process.run({ argv = { program, "--version" } })
  return outcome(result, code)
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
