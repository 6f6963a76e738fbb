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
---@field found { section: sbx.Config, base?: string, start: integer }[] in force, in order
local Reader = {}
Reader.__index = Reader

---A table does not know its line, so a key is placed where it is first written from `start` on.
---@param key any
---@param start integer
---@return integer position
function Reader:find(key, start)
  local pattern = "%f[%w_~/]" .. tostring(key):gsub("%p", "%%%0") .. "[\"'%]%s]*="
  return self.text:find(pattern, start) or start
end

---Gives a mistake in `action` the line of `key`.
---@param key any
---@param start integer
---@param action fun()
function Reader:at(key, start, action)
  local ok, failure = pcall(action)
  if not ok then
    local message = tostring(failure)
    key = message:match("^unknown key '(.-)'") or message:match("^'(.-)' in") or key
    local _, lines = self.text:sub(1, self:find(key, start)):gsub("\n", "")
    problem.raise("%s:%d: %s", self.file, lines + 1, message)
  end
end

---Checks a section with all that is in it, and notes it if it is in force.
---@param section sbx.Config
---@param start integer where it is written
---@param in_force boolean
---@param base? string the project that it is for
function Reader:read(section, start, in_force, base)
  self:at(nil, start, function()
    problem.check_keys("the configuration", section, KEYS)
  end)
  self.found[#self.found + 1] = in_force and { section = section, base = base, start = start }
    or nil
  local by_recipe, by_path = {}, {}
  for name, inner in pairs(section.recipes or {}) do
    self:at(name, start, function()
      local recipe = type(name) == "string" and recipes.find(name, user.config)
        or problem.raise("no recipe is named '%s'; see `sbx recipes`", name)
      local order = ("%04d %s"):format(#recipe:lineage(), name)
      by_recipe[order] = { name, inner, self.names[recipe.file or recipe.name] }
    end)
  end
  for _, order in ipairs(paths.sorted(by_recipe)) do
    local name, inner, matches = table.unpack(by_recipe[order])
    self:read(inner, self:find(name, start), in_force and matches == true, base)
  end
  for path, inner in pairs(section.projects or {}) do
    self:at(path, start, function()
      if type(path) ~= "string" or not (path:find("^/") or path == "~" or path:find("^~/")) then
        problem.raise('name a project by its path, as in ["~/work/app"] = { ... }')
      elseif path:find("*", 1, true) then
        problem.raise("'%s' is a pattern; a directory's path already covers all below it", path)
      end
    end)
    local real = paths.resolve(paths.expand(path, "/", user.home))
    by_path[real .. "\0" .. path] = { path, inner, real }
  end
  for _, order in ipairs(paths.sorted(by_path)) do
    local path, inner, real = table.unpack(by_path[order])
    self:read(inner, self:find(path, start), in_force and paths.within(self.cwd, real), real)
  end
end

---Of two of these about one thing, the later must win, whatever their own order is.
local RIVALS = { { "writable", "hide", "show" }, { "env", "unset" } }

---@param settings table<string, any>
---@param given table<string, any> its lists are added to those in `settings`
local function add(settings, given)
  for key, value in pairs(given) do
    local earlier = type(value) == "table" and settings[key]
    settings[key] = earlier and table.move(value, 1, #value, #earlier + 1, earlier) or value
  end
end

---Puts `given` over `settings`.
---@param settings table<string, any>
---@param given table<string, any>
---@param cwd string
local function override(settings, given, cwd)
  for group, keys in ipairs(RIVALS) do
    local function subject(value)
      return group == 1 and paths.resolve(paths.expand(value, cwd, user.home))
        or value:match("^[^=]*")
    end
    local named = {}
    for _, key in ipairs(keys) do
      for _, value in ipairs(given[key] or {}) do
        named[subject(value)] = key
      end
    end
    for _, key in ipairs(keys) do
      local list = settings[key] or {}
      for index = #list, 1, -1 do
        if (named[subject(list[index])] or key) ~= key then
          table.remove(list, index)
        end
      end
    end
  end
  if given.name or given.upper then
    settings.name, settings.upper = nil, nil
  end
  add(settings, given)
end

---One option of a section, as on a command line. A relative path is in the project.
---@param recipe sbx.Recipe
---@param name string
---@param value any
---@param project fun(): string
---@return table<string, any>
local function read_option(recipe, name, value, project)
  local words = require("sbx.settings").words(name, value)
  local given = require("sbx.cli.arguments").parse_options(recipe, words, 1)
  for _, option in ipairs(recipe:all_options()) do
    local key, is_path = options.key(option), option.value == "PATH" or option.value == "DIR"
    local values = is_path and given[key] and (option.many and given[key] or { given[key] }) or {}
    for index, path in ipairs(values) do
      values[index] = path:find("^[~/]") and path or paths.join(project(), path)
      given[key] = option.many and values or values[1]
    end
  end
  return given
end

---@param file string
---@param recipe sbx.Recipe
---@param args sbx.Args gets the defaults that it does not override
---@param cwd string
---@return sbx.Recipe
function M.apply(file, recipe, args, cwd)
  local config, text = recipes.run_file(file)
  text = text:gsub("%-%-[^\n]*", "")
  if type(config) ~= "table" and text:find("%S") then
    problem.raise("%s must end with: return { ... }", file)
  end
  local reader =
    setmetatable({ file = file, text = text, cwd = cwd, names = {}, found = {} }, Reader)
  for _, ancestor in ipairs(recipe:lineage()) do
    reader.names[ancestor.file or ancestor.name] = true
  end
  reader:read(config or {}, 1, true)

  local defaults, extended = {}, recipe
  for _, found in ipairs(reader.found) do
    local function project()
      return found.base or require("sbx.project").find(cwd).root
    end
    local own = {}
    for name, value in pairs(found.section.options or {}) do
      reader:at(name, found.start, function()
        add(own, read_option(recipe, name, value, project))
      end)
    end
    override(defaults, own, cwd)
    local definition = {}
    for _, hook in ipairs(HOOKS) do
      definition[hook] = found.section[hook]
    end
    local parent = extended
    extended = recipes.define(definition)
    extended.parent, extended.name, extended.file = parent, recipe.name, file
  end
  override(defaults, args, cwd)
  for key, value in pairs(defaults) do
    args[key] = value
  end
  local top = recipes.define({})
  top.parent, top.name, top.file = extended, recipe.name, recipe.file
  return top
end

return M
