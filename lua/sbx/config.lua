---The user's config.lua: defaults for all projects, for each by its path, and for each recipe.
local options = require("sbx.options")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local recipes = require("sbx.recipe")
local user = require("sbx.user")

local M = {}

---@class sbx.Config
---@field options? table<string, any> as for `sbx.open`
---@field recipes? table<string, sbx.Config> for a recipe, and those that extend it
---@field projects? table<string, sbx.Config> for a directory, and those below it
---@field configure? fun(box: sbx.Box, args: sbx.Args)
---@field before? fun(sandbox: sbx.Live, args: sbx.Args)
---@field after? fun(sandbox: sbx.Live, result: sbx.Outcome)
---@field review? fun(change: sbx.Change, result: sbx.Outcome): "apply"|"discard"|nil

local HOOKS = { "configure", "before", "after", "review" }
local KEYS = { options = "table", recipes = "table", projects = "table" }
for _, hook in ipairs(HOOKS) do
  KEYS[hook] = "function"
end

---@class sbx.ConfigReader
---@field file string
---@field text string
---@field cwd string
---@field names table<string, true> of the recipe and its ancestors
---@field found { section: sbx.Config, base?: string }[] those in force, the most general first
local Reader = {}
Reader.__index = Reader

---A table does not know its line, so a mistake is placed where its key is written.
---@param key any
---@param action fun()
function Reader:at(key, action)
  local ok, failure = pcall(action)
  if not ok then
    local message = tostring(failure)
    local word =
      tostring(message:match("^unknown key '(.-)'") or message:match("^'(.-)' in") or key)
    local code = self.text:gsub("%-%-[^\n]*", "")
    local position = code:find("%f[%w_~/]" .. word:gsub("%p", "%%%0") .. "[\"'%]%s]*=") or 1
    local _, lines = code:sub(1, position):gsub("\n", "")
    problem.raise("%s:%d: %s", self.file, lines + 1, message)
  end
end

---Checks a section with all that is in it, and notes it if it is in force.
---@param section sbx.Config
---@param key string
---@param in_force boolean
---@param base? string the project that it is for
function Reader:read(section, key, in_force, base)
  self:at(key, function()
    problem.check_keys("the configuration", section, KEYS)
  end)
  self.found[#self.found + 1] = in_force and { section = section, base = base } or nil
  local by_recipe, by_path = {}, {}
  for name, inner in pairs(section.recipes or {}) do
    self:at(name, function()
      local recipe = type(name) == "string" and recipes.find(name, user.config)
        or problem.raise("no recipe is named '%s'; see `sbx recipes`", name)
      local order = ("%04d %s"):format(#recipe:lineage(), name)
      by_recipe[order] = { name, inner, self.names[recipe.file or recipe.name] }
    end)
  end
  for _, order in ipairs(paths.sorted(by_recipe)) do
    local name, inner, matches = table.unpack(by_recipe[order])
    self:read(inner, name, in_force and matches == true, base)
  end
  for path, inner in pairs(section.projects or {}) do
    self:at(path, function()
      if type(path) ~= "string" or not (path:find("^/") or path == "~" or path:find("^~/")) then
        problem.raise('name a project by its path, as in ["~/work/app"] = { ... }')
      end
    end)
    local real = paths.resolve(paths.expand(path, "/", user.home))
    by_path[real .. "\0" .. path] = { path, inner, real }
  end
  for _, order in ipairs(paths.sorted(by_path)) do
    local path, inner, real = table.unpack(by_path[order])
    self:read(inner, path, in_force and paths.within(self.cwd, real), real)
  end
end

---Puts one option of a section in `defaults`. A relative path is in the project.
---@param recipe sbx.Recipe
---@param defaults table<string, any>
---@param name string
---@param given any
---@param project fun(): string
local function set_default(recipe, defaults, name, given, project)
  local arguments = require("sbx.cli.arguments")
  local words = require("sbx.settings").words(name, given)
  local option = arguments.named(recipe, name)
  local key = options.key(option)
  local value = arguments.parse_options(recipe, words, 1)[key]
  local values = option.many and value or { value }
  for index, path in ipairs((option.value == "PATH" or option.value == "DIR") and values or {}) do
    values[index] = path:find("^[~/]") and path or paths.join(project(), path)
  end
  local earlier = option.many and value and defaults[key] or {}
  defaults[key] = option.many and value and table.move(values, 1, #values, #earlier + 1, earlier)
    or values[1]
end

---@param file string
---@param recipe sbx.Recipe
---@param args sbx.Args gets the defaults that it does not override
---@param cwd string
---@return sbx.Recipe
function M.apply(file, recipe, args, cwd)
  local config, text = recipes.run_file(file)
  if type(config) ~= "table" and text:gsub("%-%-[^\n]*", ""):find("%S") then
    problem.raise("%s must end with: return { ... }", file)
  end
  local reader =
    setmetatable({ file = file, text = text, cwd = cwd, names = {}, found = {} }, Reader)
  for _, ancestor in ipairs(recipe:lineage()) do
    reader.names[ancestor.file or ancestor.name] = true
  end
  reader:read(config or {}, "return", true)

  local defaults, extended = {}, recipe
  for _, found in ipairs(reader.found) do
    for name, given in pairs(found.section.options or {}) do
      reader:at(name, function()
        set_default(recipe, defaults, name, given, function()
          return found.base or require("sbx.project").find(cwd).root
        end)
      end)
    end
    local definition = {}
    for _, hook in ipairs(HOOKS) do
      definition[hook] = found.section[hook]
    end
    local parent = extended
    extended = recipes.define(definition)
    extended.parent, extended.name, extended.file = parent, recipe.name, file
  end
  for key, value in pairs(defaults) do
    if type(value) == "table" and args[key] then
      args[key] = table.move(args[key], 1, #args[key], #value + 1, value)
    elseif args[key] == nil then
      args[key] = value
    end
  end
  local top = recipes.define({})
  top.parent, top.name, top.file = extended, recipe.name, recipe.file
  return top
end

return M
