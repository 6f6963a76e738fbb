---Defining recipes, and finding them by name or file.
local fs = require("sbx.core.fs")
local options = require("sbx.options")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local user = require("sbx.user")

local M = {}

---The values of the options, with "_" for "-" in their names, and the command's words.
---@class sbx.Args
---@field command string[]
---@field [string] any

---@class sbx.RecipeDefinition
---@field summary? string one line for `sbx recipes`
---@field extends? string a recipe's name, or a file relative to this one
---@field options? sbx.Option[] more options
---@field configure? fun(box: sbx.Box, args: sbx.Args) runs after that of the recipe it extends
---@field command? fun(args: sbx.Args): string[] what to run, if not just the words given
---@field takes_arguments? boolean a word that is no option of sbx's starts the command
---@field review? fun(change: sbx.Change, result: { code: integer }): "apply"|"discard"|nil

---@class sbx.Recipe: sbx.RecipeDefinition
---@field name string
---@field file? string nil if it is built in
---@field parent? sbx.Recipe
local Recipe = {}
Recipe.__index = Recipe

local BUILT_IN = "sbx.recipes."
local KEYS = {
  summary = "string",
  extends = "string",
  options = "table",
  configure = "function",
  command = "function",
  review = "function",
  takes_arguments = "boolean",
}
local OPTION_KEYS = {
  name = "string",
  help = "string",
  value = "string",
  read = "string",
  choices = "table",
  bare = "string",
  many = "boolean",
  short = "string",
  effect = "function",
}

---@param definition sbx.RecipeDefinition
---@return sbx.Recipe
function M.define(definition)
  problem.check_keys("a recipe", definition, KEYS)
  for _, option in ipairs(definition.options or {}) do
    problem.check_keys("an option", option, OPTION_KEYS)
    if not (option.name and option.help) then
      problem.mistake("an option needs a name and help")
    end
  end
  return setmetatable(definition, Recipe) --[[@as sbx.Recipe]]
end

---The recipe and those that it extends, the most basic first.
---@return sbx.Recipe[]
function Recipe:lineage()
  local list = self.parent and self.parent:lineage() or {}
  list[#list + 1] = self
  return list
end

---@return sbx.Option[]
function Recipe:all_options()
  local list = {}
  for _, ancestor in ipairs(self:lineage()) do
    local own = ancestor.options or {}
    table.move(own, 1, #own, #list + 1, list)
  end
  return table.move(options.common, 1, #options.common, #list + 1, list)
end

---@param name string
---@return boolean
function M.is_file(name)
  return name:lower():find("%.lua$") ~= nil
end

---@param file string
---@return sbx.Recipe
local function load_file(file)
  local text = problem.check(fs.read(file)):gsub("^\239\187\191", ""):gsub("^#[^\n]*", "")
  local chunk = problem.check(load(text, "@" .. file, "t"))
  local recipe = chunk()
  if getmetatable(recipe) ~= Recipe then
    problem.raise("%s must end with: return sbx.recipe({ ... })", file)
  end
  recipe.file = file
  return recipe
end

---@param name string
---@param passed table<string, true> files of the recipes that extend this one
---@return sbx.Recipe?
local function load_named(name, passed)
  if not name:find("^%w[%w_/-]*$") then
    return nil
  end
  for _, candidate in ipairs({ name, "agents/" .. name }) do
    local file = ("%s/recipes/%s.lua"):format(user.config, candidate)
    local module = BUILT_IN .. candidate:gsub("/", ".")
    -- A user's exec.lua can extend the built-in one that it replaces.
    local recipe = not passed[file] and fs.stat(file) and load_file(file)
      or package.preload[module] and require(module)
    if recipe then
      recipe.name = candidate
      return recipe
    end
  end
end

---Loads a recipe and those that it extends.
---@param name string a name, or the path of a .lua file
---@param directory string what a path is relative to
---@param passed? table<string, true>
---@return sbx.Recipe? recipe nil if no recipe has that name
function M.find(name, directory, passed)
  passed = passed or {}
  local recipe
  if M.is_file(name) then
    local file = paths.expand(name, directory, user.home):gsub("/%./", "/")
    if passed[paths.resolve(file)] then
      problem.raise("%s extends itself", file)
    end
    recipe = load_file(file)
    recipe.name = paths.name(file):sub(1, -5)
  else
    recipe = load_named(name, passed) or load_named(name:lower(), passed)
  end
  if recipe and recipe.extends then
    local file = recipe.file
    if file then
      passed[file], passed[paths.resolve(file)] = true, true
    end
    recipe.parent = M.find(recipe.extends, file and paths.parent(file) or "/", passed)
      or problem.raise(
        "%s extends '%s', which is no recipe; see `sbx recipes`",
        file,
        recipe.extends
      )
  end
  return recipe
end

---The names of the built-in recipes and the user's.
---@return string[]
function M.names()
  local names = {}
  for module in pairs(package.preload) do
    if module:sub(1, #BUILT_IN) == BUILT_IN then
      names[module:sub(#BUILT_IN + 1):gsub("%.", "/")] = true
    end
  end
  for _, group in ipairs({ "", "agents/" }) do
    for file in pairs(fs.list(user.config .. "/recipes/" .. group) or {}) do
      local name = file:match("^(%w[%w_-]*)%.lua$")
      if name then
        names[group .. name] = true
      end
    end
  end
  return paths.sorted(names)
end

return M
