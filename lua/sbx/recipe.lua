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
---@field before? fun(sandbox: sbx.Live, args: sbx.Args) runs in front of the first command
---@field after? fun(sandbox: sbx.Live, result: sbx.Outcome) runs after the last, before the review
---@field review? fun(change: sbx.Change, result: sbx.Outcome): "apply"|"discard"|nil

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
  before = "function",
  after = "function",
  review = "function",
  takes_arguments = "boolean",
}
local READERS = { duration = true, size = true, count = true, cpus = true }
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
    elseif not option.name:find("^%l[%l%d-]*$") then
      problem.mistake("write the option '%s' in lower case, with no dashes in front", option.name)
    elseif option.read and not READERS[option.read] then
      problem.mistake("read must be duration, size, count or cpus, not '%s'", option.read)
    elseif not option.value and (option.read or option.choices or option.bare or option.many) then
      problem.mistake("the option '%s' needs a word for its value: value = \"WORD\"", option.name)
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

---Whether it, or a recipe that it extends, has this hook.
---@param key "before"|"after"|"review"|"command"
---@return boolean
function Recipe:has(key)
  return self[key] ~= nil or self.parent ~= nil and self.parent:has(key)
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

---Runs a file that a person wrote.
---@param file string
---@return any result, string text
function M.run_file(file)
  local text = problem.check(fs.read(file)):gsub("^\239\187\191", ""):gsub("^#[^\n]*", "")
  if text:find("^\255\254") or text:find("^\254\255") or text:find("^[^%z]?%z") then
    problem.raise("%s is in UTF-16 or UTF-32; save it as UTF-8", file)
  end
  local chunk, message = load(text, "@" .. file, "t")
  -- Lua shortens a long name.
  return problem.check(chunk, message and file .. message:gsub("^.-(:%d+:)", "%1", 1))(), text
end

---@param file string
---@return sbx.Recipe
local function load_file(file)
  local recipe = M.run_file(file)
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

---Adds what the user's config.lua says to a recipe and to its arguments.
---@param recipe sbx.Recipe
---@param args sbx.Args
---@param cwd string
---@return sbx.Recipe
function M.configured(recipe, args, cwd)
  local file = user.config .. "/config.lua"
  recipe = fs.stat(file) and require("sbx.config").apply(file, recipe, args, cwd) or recipe
  for key, value in pairs(args) do
    args[key] = value or nil -- false has only served to take a default away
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
