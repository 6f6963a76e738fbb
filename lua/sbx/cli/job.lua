---Runs one command so that signals, stops and the terminal work as if sbx were not in between.
---
---The command normally stays in our process group. But that group has no number inside the PID
---namespace, so a shell there could not hand the terminal back to it. When we are a whole job, or
---the command is an interactive shell, it gets a group of its own and we act as its shell would.
local console = require("sbx.core.console")
local problem = require("sbx.problem")
local process = require("sbx.core.process")

local SIG = console.signals
local RELAYED = {}
for name in ("HUP INT QUIT TERM USR1 USR2 ALRM WINCH TSTP TTIN TTOU CONT"):gmatch("%S+") do
  RELAYED[#RELAYED + 1] = SIG[name]
end

---@param argv string[]
---@return boolean
local function is_interactive_shell(argv)
  for index = 2, #argv do
    if not argv[index]:find("^%-") then
      return false
    end
  end
  return argv[1]:find("sh$") ~= nil
end

---@class sbx.Job
---@field sandbox sbx.Sandbox
---@field id integer
---@field terminal? sbx.Terminal
---@field own_group boolean
---@field signals? sbx.Signals
local Job = {}
Job.__index = Job

---@return boolean
function Job:in_foreground()
  return self.terminal ~= nil and self.terminal:in_foreground()
end

---@param signal integer
function Job:relay(signal)
  local takes_terminal = signal == SIG.CONT and self.own_group and self:in_foreground()
  self.sandbox:signal(self.id, signal, takes_terminal and "foreground" or "relay")
end

---Stops with the command, so that our caller sees it.
---@param signal integer
function Job:stop(signal)
  local wants_terminal = signal == SIG.TTIN or signal == SIG.TTOU
  if wants_terminal and self.own_group and self:in_foreground() then
    return self:relay(SIG.CONT) -- `fg` on a running job tells it nothing
  end
  local whole_group = signal == SIG.TSTP and self:in_foreground()
  if not console.stop(signal, self.sandbox:fd(), whole_group) then
    -- No shell could continue us, so the kernel ignored the stop, as it would the command's.
    if wants_terminal then
      self.sandbox:signal(self.id, SIG.HUP)
    end
    self.sandbox:signal(self.id, SIG.CONT, self.own_group and "foreground" or "command")
  end
end

---Waits for the command's end.
---@return sbx.Event
function Job:wait()
  local signals <close> = self.signals --[[@as sbx.Signals]]
  while true do
    local _, reported = process.wait(-1, signals:fd(), self.sandbox:fd())
    for signal in signals.next, signals do
      self:relay(signal)
    end
    local event = reported and problem.check(self.sandbox:event())
    if event and event.kind == "stopped" then
      self:stop(event.signal)
    elseif event and event.kind ~= "continued" then
      if self.terminal then
        self.terminal:reclaim()
      end
      return event
    end
  end
end

---@param sandbox sbx.Sandbox
---@param command sbx.Command
---@return sbx.Job
function Job.start(sandbox, command)
  local job = setmetatable({ sandbox = sandbox, terminal = console.terminal() }, Job)
  job.own_group = job.terminal ~= nil
    and console.is_controlling(0)
    and (is_interactive_shell(command.argv) or console.is_controlling(1) and console.leads_group())
  command.group = not job.own_group and "shared"
    or job:in_foreground() and "foreground"
    or "background"
  job.signals = problem.check(console.watch(table.unpack(RELAYED)))
  job.id = problem.check(sandbox:spawn(command))
  return job
end

return Job
