---The command line: picks the command, and turns a failure into a message and an exit status.
local problem = require("sbx.problem")
local process = require("sbx.core.process")

-- Lua's defaults would load code from the working directory, which a sandbox can write.
package.path, package.cpath = "", ""

local RECIPE_FAILED, REFUSED, MISUSED = 125, 1, 2
local COMMANDS = {
  recipes = true,
  doctor = true,
  attach = true,
  serve = true,
  list = true,
  status = true,
  diff = true,
  apply = true,
  undo = true,
  discard = true,
}

local LINKS = { poof = "sbx.cli.poof", isolate = "sbx.cli.isolate" }

---@class sbx.Statuses
---@field failure integer
---@field misuse integer

---@param words string[]
---@param statuses sbx.Statuses set to those of the command, once that is known
---@return integer status
local function dispatch(words, statuses)
  local first = words[1]
  local link = LINKS[(words[0] or ""):match("[^/]*$")]
  if link then
    statuses.misuse = REFUSED
    return require(link).main(words, problem.check(process.cwd()))
  elseif not first then
    io.stderr:write(require("sbx.cli.help").OVERVIEW)
    return MISUSED
  elseif first == "-V" or first == "--version" then
    return require("sbx.cli.help").version()
  elseif first == "--aws-credentials" then -- the credential_process of a sandbox with that broker
    return require("sbx.brokers.aws_client").main(words[2])
  elseif first == "--launcher" then -- for a program that embeds sbx
    return require("sbx.cli.launcher").main(words[2])
  elseif first == "--complete" then -- for the shells' completion scripts
    return require("sbx.cli.complete").main(table.move(words, 2, #words, 1, {}))
  end
  local position = first == "recipe" and 2 or 1
  local name = words[position]
  if name == "-h" or name == "--help" or (first == "help" and not words[2]) then
    io.stdout:write(require("sbx.cli.help").OVERVIEW)
    return 0
  elseif first == "help" then
    return dispatch({ words[2], "--help" }, statuses)
  elseif COMMANDS[first] then
    collectgarbage("restart")
    if first == "attach" then
      statuses.failure, statuses.misuse = RECIPE_FAILED, RECIPE_FAILED
    end
    return require("sbx.cli.commands").main(words, problem.check(process.cwd()))
  end

  statuses.failure, statuses.misuse = RECIPE_FAILED, RECIPE_FAILED
  local cwd = problem.check(process.cwd())
  if not name or name:sub(1, 1) == "-" then
    problem.misuse("name a recipe first, as in: sbx exec [options] -- ls")
  end
  local recipe = require("sbx.recipe").find(name, cwd)
  if not recipe then
    statuses.misuse = position == 1 and MISUSED or RECIPE_FAILED
    local what = position == 1 and "command or recipe" or "recipe"
    return problem.misuse("no %s is named '%s'; see `sbx --help` and `sbx recipes`", what, name)
  end
  return require("sbx.cli.run").main(recipe, words, position + 1, cwd)
end

---@param words string[] the program's own name is at index 0
---@return integer status
return function(words)
  local statuses = { failure = REFUSED, misuse = MISUSED }
  local ok, result = xpcall(dispatch, problem.locate, words, statuses)
  if ok then
    return result
  end
  local failure = result --[[@as sbx.Problem]]
  require("sbx.cli.say").failure(failure.message or tostring(failure), failure.advice)
  return failure.status or failure.misuse and statuses.misuse or statuses.failure
end
