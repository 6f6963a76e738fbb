---`sbx.agent`: turns a few facts about a coding agent into a recipe that extends `isolate`.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")

local M = {}

---Paths start with "~". One that ends in "/" is a directory.
---@class sbx.AgentDefinition
---@field summary? string
---@field program string
---@field arguments? string[] that it always gets, before the user's
---@field install? string how to get it
---@field state? string[] directories that it writes, and that last
---@field layered? string[] directories whose changes last only for this project's sandboxes
---@field public protected? string[] what it would run later outside
---@field fresh? string[] directories that start empty, such as those of its daemon's sockets
---@field show? string[] files of its own that are hidden from other agents
---@field moved_by? table<string, string> a variable, and the directory that it stands in for
---@field variables? string[] secrets that it gets
---@field env? table<string, string> variables to set
---@field hosts? string[]
---@field nesting? boolean it runs a sandbox of its own
---@field configure? fun(box: sbx.Box, args: sbx.Args)

local KEYS = {
  summary = "string",
  program = "string",
  install = "string",
  nesting = "boolean",
  configure = "function",
}
local LISTS = "arguments state layered protected fresh show moved_by variables env hosts"
for key in LISTS:gmatch("%S+") do
  KEYS[key] = "table"
end

---For agents that work with any model: add "providers" to `variables` or `hosts`.
local PROVIDERS = {
  ANTHROPIC_API_KEY = "api.anthropic.com",
  OPENAI_API_KEY = "api.openai.com",
  GEMINI_API_KEY = "generativelanguage.googleapis.com",
  OPENROUTER_API_KEY = "openrouter.ai",
  GROQ_API_KEY = "api.groq.com",
  DEEPSEEK_API_KEY = "api.deepseek.com",
  MISTRAL_API_KEY = "api.mistral.ai",
  XAI_API_KEY = "api.x.ai",
}

---@param list string[]?
---@param hosts boolean
---@return string[]
local function with_providers(list, hosts)
  local all = {}
  for _, word in ipairs(list or {}) do
    for variable, host in pairs(word == "providers" and PROVIDERS or { [word] = word }) do
      all[hosts and host or variable] = true
    end
  end
  return paths.sorted(all)
end

---@param agent sbx.AgentDefinition
---@param box sbx.Box
local function require_program(agent, box)
  for directory in (agent.program:find("/") and "." or os.getenv("PATH") or ""):gmatch("[^:]+") do
    local place = paths.expand(directory, box.cwd, box.home)
    if fs.rights(paths.expand(agent.program, place, box.home)) & 1 == 1 then
      return
    end
  end
  local advice = agent.install and "Install it, outside the sandbox: " .. agent.install
  local message = agent.program .. " is not on your PATH"
  problem.throw({ message = message, advice = advice, status = 127 })
end

---@param agent sbx.AgentDefinition
---@param path string
---@return string
local function moved(agent, path)
  for variable, usual in pairs(agent.moved_by or {}) do
    local place = require("sbx.user").path_variable(variable)
    if place and paths.within(path, usual) then
      return place .. path:sub(#usual + 1)
    end
  end
  return path
end

---@param agent sbx.AgentDefinition
---@param box sbx.Box
---@param args sbx.Args
local function configure(agent, box, args)
  if not args.debug then
    require_program(agent, box)
  end
  box:state("~/.mcp-auth")
  for _, path in ipairs(agent.state or {}) do
    box:state(moved(agent, path))
  end
  for _, path in ipairs(agent.layered or {}) do
    box:layered(path)
  end
  for _, path in ipairs(agent.show or {}) do
    box.rules[box:resolve(path)] = nil
  end
  for _, path in ipairs(agent.protected or {}) do
    box:protect(moved(agent, path))
  end
  for _, path in ipairs(agent.fresh or {}) do
    box:protect(moved(agent, path), "fresh")
  end
  for _, name in ipairs(with_providers(agent.variables, false)) do
    box:env(name, true)
  end
  for name, value in pairs(agent.env or {}) do
    box:env(name, value)
  end
  box.own_hosts = with_providers(agent.hosts, true)
  if agent.nesting then
    box:allow_nesting()
  end
  if agent.configure then
    agent.configure(box, args)
  end
end

---@param agent sbx.AgentDefinition
---@return sbx.Recipe
function M.define(agent)
  problem.check_keys("an agent", agent, KEYS)
  if not agent.program then
    problem.mistake("an agent needs a program")
  end
  return require("sbx.recipe").define({
    extends = "isolate",
    summary = agent.summary,
    options = require("sbx.network.options").agent,
    takes_arguments = true,
    command = function(args)
      local words = { agent.program, table.unpack(agent.arguments or {}) }
      return table.move(args.command, 1, #args.command, #words + 1, words)
    end,
    configure = function(box, args)
      configure(agent, box, args)
    end,
  })
end

return M
