---The commands that do not run a recipe, and their command lines.
local argparse = require("argparse")
local problem = require("sbx.problem")
local text = require("sbx.text")

local M = {}

---@param args table
---@return integer status
local function list_recipes(args)
  local recipes, rows = require("sbx.recipe"), {}
  for _, name in ipairs(recipes.names()) do
    local ok, recipe = pcall(recipes.find, name, "/")
    rows[#rows + 1] = {
      name = name,
      summary = ok and recipe and recipe.summary or nil,
      file = ok and recipe and recipe.file or nil,
      error = not ok and tostring(recipe) or nil,
    }
  end
  if args.json then
    io.stdout:write(require("sbx.json").encode({ recipes = rows }), "\n")
    return 0
  end
  for _, row in ipairs(rows) do
    local words = row.error and "broken: " .. row.error or row.summary or ""
    io.stdout:write(
      ("%-17s %s%s\n"):format(row.name, text.printable(words), row.file and " (yours)" or "")
    )
  end
  return 0
end

---@type table<string, fun(parser: table): fun(args: table, cwd: string): integer>
local COMMANDS = {
  recipes = function(parser)
    parser:description("List the recipes that are built in, and your own.")
    parser:flag("--json", "Print JSON")
    return list_recipes
  end,
}

---@param words string[] starting with the command's name
---@param cwd string
---@return integer status
function M.main(words, cwd)
  local parser = argparse("sbx " .. words[1]):help_max_width(100)
  local command = COMMANDS[words[1]](parser)
  local ok, args = parser:pparse(table.move(words, 2, #words, 1, {}))
  if not ok then
    problem.misuse("%s; see `sbx %s --help`", args:gsub("\n", "; "), words[1])
  end
  return command(args, cwd)
end

return M
