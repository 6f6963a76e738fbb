---The command line of isolate, for a link of that name: other words for the agent recipes.
local problem = require("sbx.problem")
local recipes = require("sbx.recipe")

local M = {}

local FLAGS = {
  ["--allow-docker"] = true,
  ["--allow-podman"] = true,
  ["--no-network"] = true,
  ["--debug"] = true,
}

---@return string
local function usage()
  local agents = {}
  for _, name in ipairs(recipes.names()) do
    agents[#agents + 1] = name:match("^agents/(.*)")
  end
  return ([[
Usage: isolate [flags] AGENT [its arguments...]

Agents: %s

Flags:
  --allow-docker   Let it reach Docker's socket
  --allow-podman   Let it reach Podman's socket
  --no-network     Give it only a loopback of its own
  --debug          Print the plan, and run nothing

This is sbx; `sbx AGENT --help` has more options.
]]):format(table.concat(agents, " "))
end

---@param words string[]
---@param cwd string
---@return integer status
function M.main(words, cwd)
  local own, name, index = {}, nil, 1
  while FLAGS[words[index]] or words[index] and not name do
    own[#own + 1], name =
      FLAGS[words[index]] and words[index] or nil,
      name or not FLAGS[words[index]] and words[index] or nil
    index = index + 1
  end
  if not name or name == "-h" or name == "--help" then
    io.stdout:write(usage())
    return name and 0 or 1
  end
  local recipe = not recipes.is_file(name) and recipes.find("agents/" .. name, cwd)
    or problem.throw({
      message = ("no agent or flag is named '%s'"):format(name),
      advice = usage(),
      misuse = true,
    })
  local debug = os.getenv("ISOLATE_DEBUG") or ""
  own[#own + 1] = debug ~= "" and debug ~= "0" and "--debug" or nil
  for path in (os.getenv("ISOLATE_WRITABLE") or ""):gmatch("%S+") do
    own[#own + 1] = "--writable=" .. path
  end
  local args = require("sbx.cli.arguments").parse(recipe, own, 1)
  args.command = table.move(words, words[index] == "--" and index + 1 or index, #words, 1, {})
  for path in (os.getenv("ISOLATE_MASK_ALLOW") or ""):gmatch("%S+") do
    args.show = args.show or {}
    table.insert(args.show, path:find("^[~/]") and path or "~/" .. path)
  end
  return require("sbx.cli.run").with_args(recipe, args, cwd)
end

return M
