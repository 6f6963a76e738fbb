---The command line of poof, for a link of that name: other words for the same recipes.
local arguments = require("sbx.cli.arguments")
local help = require("sbx.cli.help")
local problem = require("sbx.problem")

local M = {}

local USAGE = [[
poof (provided by sbx): run a command, and keep its writes from your system

USAGE
  poof <command> [options] [--] <program> [args...]

COMMANDS
  exec <program>     Run it, then drop its changes
  run <program>      Run it, then review and apply its changes
  enter              The same with your $SHELL

OPTIONS
  --upper=<dir>      Keep the changes in this directory, with no prompt (run)
  --timeout=<secs>   End it after this long, with status 124
  --memory=<size>    Limit its memory, as in 100M or 1G
  --pids=<max>       Limit its processes
  -v, --verbose      Say what is set up
  -h, --help         Show this help
  -V, --version      Show the version
]]

local COMMANDS = { exec = true, run = true, enter = true }

---@param format string
local function misuse(format, ...)
  problem.throw({ message = format:format(...), advice = USAGE, misuse = true })
end

---@param words string[]
---@param cwd string
---@return integer status
function M.main(words, cwd)
  local position = 1
  while words[position] == "-v" or words[position] == "--verbose" do
    position = position + 1
  end
  local name = words[position]
  local recipe = problem.check(require("sbx.recipe").find(COMMANDS[name] and name or "exec", cwd))
  local args, complaint =
    problem.attempt(arguments.parse, recipe, words, position + (COMMANDS[name] and 1 or 0))
  if not args then
    misuse("%s", complaint)
  elseif args.help then
    io.stderr:write(USAGE)
    return 0
  elseif args.version then
    return help.version("poof")
  elseif not COMMANDS[name] then
    misuse(name and "unknown command '%s'" or "no command was given", name)
  elseif name ~= "enter" and #args.command == 0 then
    misuse("poof %s needs a program to run", name)
  end
  args.verbose = args.verbose or position > 1
  args.private_tmp = cwd ~= "/tmp"
  args.root = args.root or not require("sbx.overlay").fuse_obstacle()
  return require("sbx.cli.run").with_args(recipe, args, cwd, function(box)
    if box.keeping then
      local attended = name == "enter" or require("sbx.cli.dialogue").open()
      box.keeping.unasked, box.keeping.parent = args.upper ~= nil, not attended and cwd or nil
    end
  end)
end

return M
