---A scratch project, in which the doctor runs this very program as a user would.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local temporary = require("sbx.temporary")
local user = require("sbx.user")

---@class sbx.Trial
---@field program string
---@field directory string
---@field project string
---@field variables table<string, string> set for the program
---@field private scratch sbx.Temporary
local Trial = {}
Trial.__index = Trial

---A host on which something hangs must still get its report.
local PATIENCE = "--timeout=30"

---@return sbx.Temporary
local function make_scratch()
  for _, parent in ipairs({ "/var/tmp", "/tmp", user.home }) do
    if fs.rights(parent) & 3 == 3 then
      return temporary.make(paths.resolve(parent), "tree")
    end
  end
  return problem.raise(
    "cannot write in /var/tmp, /tmp or %s, and so cannot try anything",
    user.home
  )
end

---@return sbx.Trial
function Trial.new()
  local program = fs.readlink("/proc/self/exe")
    or problem.throw({
      message = "cannot find its own program",
      advice = require("sbx.advice").on_start(""),
    })
  local scratch = make_scratch()
  local home = scratch.path .. "/home"
  local trial = { program = program, scratch = scratch, directory = scratch.path }
  trial.project = home .. "/project"
  -- The user's own defaults and hooks are no part of the host, and nothing is left in their store.
  trial.variables = { HOME = home, NO_COLOR = "1" }
  for _, kind in ipairs({ "CONFIG", "STATE", "DATA", "CACHE" }) do
    trial.variables["XDG_" .. kind .. "_HOME"] = home .. "/" .. kind:lower()
  end
  paths.make_private(trial.project)
  return setmetatable(trial, Trial)
end

function Trial:__close()
  self.scratch:close()
end

---@param name string
---@return string path in the project
function Trial:path(name)
  return self.project .. "/" .. name
end

---Runs the program. Its own failure is raised, with the advice that it printed.
---@param words string[]
---@param expected? integer the status that it must have; 0 by default
---@return string output
function Trial:sbx(words, expected)
  local env = {}
  for _, entry in ipairs(process.environ()) do
    local name = entry:match("^[^=]*")
    env[#env + 1] = not self.variables[name] and not name:find("^ISOLATE_") and entry or nil
  end
  for name, value in pairs(self.variables) do
    env[#env + 1] = name .. "=" .. value
  end
  local argv = table.move(words, 1, #words, 2, { self.program })
  local result = problem.check(process.run({ argv = argv, env = env, cwd = self.project }))
  if result.code ~= (expected or 0) then
    local message, advice = ("\n" .. result.stderr):match(".*\nsbx: ([^\n]*)\n(.-)\n?$")
    problem.throw({
      message = message or result.stderr:match("[^\n]+") or ("it ended with status %d"):format(
        result.code
      ),
      advice = advice ~= "" and advice or nil,
    })
  end
  return result.stdout
end

---The command that runs a function of sbx.doctor.probes. A host may have no shell, so the probe is
---this program again, given a file to load.
---@param name string
---@param argument? string
---@return string[]
function Trial:probe(name, argument)
  local file = self.directory .. "/" .. name .. ".lua"
  local call = ('require("sbx.doctor.probes").run(%q, %q)\n'):format(name, argument or "")
  problem.check(fs.write(file, call))
  return { self.program, "recipe", file }
end

---Runs a command in a sandbox.
---@param line string[] a recipe and its options
---@param command string[]
---@param expected? integer
---@return string output
function Trial:run(line, command, expected)
  local words = table.move(line, 1, #line, 1, {})
  table.move({ PATIENCE, "--" }, 1, 2, #words + 1, words)
  return self:sbx(table.move(command, 1, #command, #words + 1, words), expected)
end

return Trial
