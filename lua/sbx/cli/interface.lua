---Every command and its options in one shape, for the man pages and for completion.
local commands = require("sbx.cli.commands")
local paths = require("sbx.path")
local recipes = require("sbx.recipe")

local M = {}

---@class sbx.Interface
---@field name string
---@field summary string
---@field synopsis string what follows the name
---@field options sbx.Option[]
---@field arguments { name: string, help: string }[]
---@field recipe? sbx.Recipe
---@field takes_arguments? boolean its words go to a program of its own choice

---The commands, and the recipes by their short names.
---@return string[]
function M.names()
  local names = {}
  for name in pairs(commands.DESCRIPTIONS) do
    names[name] = true
  end
  for _, name in ipairs(recipes.names()) do
    names[name:match("[^/]*$")] = true
  end
  return paths.sorted(names)
end

---argparse has no accessors, so this reads its fields.
---@param name string
---@return sbx.Interface
local function describe_command(name)
  local parser = commands.parser_for(name)
  local options, arguments, synopsis = {}, {}, "[options]"
  for index, option in ipairs(parser._options) do
    local spellings = " " .. table.concat(option._aliases, " ")
    options[index] = {
      name = spellings:match(" %-%-(%S+)"),
      short = spellings:match(" %-(%a)"),
      value = option._maxargs > 0 and "VALUE" or nil,
      help = option._description,
    }
  end
  for index, argument in ipairs(parser._arguments) do
    arguments[index] = { name = argument._name, help = argument._description }
    synopsis = ("%s [%s%s]"):format(
      synopsis,
      argument._name:upper(),
      argument._maxargs > 1 and "..." or ""
    )
  end
  local summary = commands.DESCRIPTIONS[name]:match("^[^.]*")
  return {
    name = name,
    summary = summary,
    synopsis = synopsis,
    options = options,
    arguments = arguments,
  }
end

---Never loads a recipe by its path: a file that is only being named must not run.
---@param name string
---@return sbx.Interface? interface nil if nothing has that name, or the user's recipe is broken
function M.describe(name)
  if commands.DESCRIPTIONS[name] then
    return describe_command(name)
  elseif recipes.is_file(name) then
    return nil
  end
  local ok, recipe = pcall(recipes.find, name, "/")
  if not ok or not recipe then
    return nil
  end
  local rest = "COMMAND"
  for _, ancestor in ipairs(recipe:lineage()) do
    rest = ancestor.takes_arguments and "ARGUMENT" or rest
  end
  return {
    name = name,
    summary = recipe.summary or "",
    synopsis = ("[options] [--] [%s...]"):format(rest),
    options = recipe:all_options(),
    arguments = {},
    recipe = recipe,
    takes_arguments = rest == "ARGUMENT",
  }
end

return M
