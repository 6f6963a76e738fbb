---Splits a recipe's command line into sbx's options and the command.
---This runs at every start, where loading argparse would cost as much as six overlays.
local options = require("sbx.options")
local problem = require("sbx.problem")

local M = {}

---@param word string
---@param known sbx.Option[]
---@param recipe sbx.Recipe
---@return sbx.Option never
local function refuse(word, known, recipe)
  local guess = require("sbx.cli.help").nearest_option(word, known)
  local hint = guess and ("did you mean --%s?"):format(guess)
    or ("see `sbx recipe %s --help`"):format(recipe.file or recipe.name)
  return problem.misuse("unknown option '%s'; %s", word, hint)
end

---Whether the word after an option whose value may be left out is no command.
---@param option sbx.Option
---@param word string?
---@return boolean
local function is_value_of(option, word)
  for _, choice in ipairs(option.choices or {}) do
    if choice == word then
      return true
    end
  end
  local stat = word and word:find("/") and require("sbx.core.fs").stat(word, true)
  return stat and stat.type == "directory" or false
end

---@param recipe sbx.Recipe
---@param words string[]
---@param index integer of the first word after the recipe's name
---@param strict? boolean even an agent takes only sbx's options
---@return sbx.Args
function M.parse(recipe, words, index, strict)
  local known, spelled, args = recipe:all_options(), {}, {}
  for _, option in ipairs(known) do
    spelled["--" .. option.name] = option
    if option.short then
      spelled["-" .. option.short] = option
    end
  end
  local lenient = false
  for _, ancestor in ipairs(recipe:lineage()) do
    lenient = lenient or ancestor.takes_arguments == true and not strict
  end
  while words[index] and words[index]:find("^%-.") and words[index] ~= "--" do
    local name, text = words[index]:match("^(%-%-[^=]*)=(.*)$") ---@type string, string|false|nil
    name = name or words[index]
    if lenient and not spelled[name] then
      break
    end
    if strict and name == "--without" then -- how sbx.settings says false
      name, text = "--" .. tostring(text), false
    end
    local option = spelled[name] or refuse(name, known, recipe)
    local is_switch = option.bare or not option.value
    if text == "false" and is_switch then
      text = false
    elseif text and not option.value then
      problem.misuse("%s takes no value", name)
    elseif text == nil and option.bare and is_value_of(option, words[index + 1]) then
      problem.misuse("%s takes its value after '=': %s=%s", name, name, words[index + 1])
    elseif text == nil and not is_switch then
      index = index + 1
      text = not (words[index] or "--"):find(strict and "^%-%-" or "^%-%-$") and words[index]
        or problem.misuse("%s needs a value: %s %s", name, name, option.value)
    end
    local key = options.key(option)
    local value = text and options.read(option, text) or text == nil and (option.bare or true)
    if option.many and value then
      args[key] = args[key] or {}
      table.insert(args[key], value)
    else
      args[key] = value
    end
    index = index + 1
  end
  args.command = table.move(words, words[index] == "--" and index + 1 or index, #words, 1, {})
  return args
end

---Like `parse`, where no command may follow.
---@param recipe sbx.Recipe
---@param words string[]
---@param index integer
---@return sbx.Args
function M.parse_options(recipe, words, index)
  local args = M.parse(recipe, words, index, true)
  if args.command[1] then
    problem.misuse("unknown option '%s'; an option starts with --", args.command[1])
  end
  return args
end

return M
