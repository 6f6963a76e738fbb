---`sbx --complete WORD...`: what the last word could become, for the scripts in packaging/.
---The first line tells the shell what to do: "words", "files", "directories", or "command N" if a
---command line of its own starts at word N. After "words" come candidates, each with a tab and its
---description.
local interface = require("sbx.cli.interface")
local recipes = require("sbx.recipe")
local text = require("sbx.text")

local M = {}

---@alias sbx.Candidates table<string, string> descriptions, by word

---@param with_commands boolean
---@return sbx.Candidates
local function names(with_commands)
  local found = { recipe = with_commands and "Run a command under any recipe" or nil }
  for _, name in ipairs(interface.names()) do
    local command = interface.describe(name)
    found[name] = command and (with_commands or command.recipe) and command.summary or nil
  end
  return found
end

---@return sbx.Candidates
local function changesets()
  local found = {}
  for _, listed in ipairs(require("sbx.changeset.store").list()) do
    found[listed.name] = listed.record and not listed.record.cache and listed.record.cwd or nil
  end
  return found
end

---@return sbx.Candidates
local function running()
  local found = {}
  for _, sandbox in ipairs(require("sbx.live.running").list()) do
    found[sandbox.name] = sandbox.project
  end
  return found
end

---@param options sbx.Option[]
---@return sbx.Candidates
local function spellings(options)
  local found = {}
  for _, option in ipairs(options) do
    found["--" .. option.name] = option.help
  end
  return found
end

---@param option sbx.Option?
---@param prefix string what the word has before the value
---@return string|sbx.Candidates
local function values(option, prefix)
  local place = option and ({ PATH = "files", FILE = "files", DIR = "directories" })[option.value]
  if not option or place then
    return place or {}
  end
  local found = {}
  for name, about in pairs(option.name == "name" and changesets() or {}) do
    found[prefix .. name] = about
  end
  for _, choice in ipairs(option.choices or {}) do
    found[prefix .. choice] = ""
  end
  return found
end

---@param command sbx.Interface
---@param words string[]
---@param first integer
---@return string|sbx.Candidates
local function complete_recipe(command, words, first)
  local spelled = {}
  for _, option in ipairs(command.options) do
    spelled["--" .. option.name], spelled["-" .. (option.short or "")] = option, option
  end
  local index = first
  while index < #words and words[index]:find("^%-.") and words[index] ~= "--" do
    local option = spelled[words[index]]
    index = index + 1
    if option and option.value and not option.bare then
      if index == #words then
        return values(option, "")
      end
      index = index + 1
    end
  end
  local word = words[index]
  if index == #words and word:find("^%-") then
    local name = word:match("^(%-%-[^=]*)=")
    return name and values(spelled[name], name .. "=") or spellings(command.options)
  end
  return command.takes_arguments and "files" or "command " .. (word == "--" and index + 1 or index)
end

---@param command sbx.Interface
---@param words string[]
---@return string|sbx.Candidates
local function complete_command(command, words)
  local position, dashes = 1, nil
  for index = 2, #words - 1 do
    dashes = dashes or words[index] == "--" and index
    position = position + (words[index]:find("^%-") and 0 or 1)
  end
  if not dashes and words[#words]:find("^%-") then
    return spellings(command.options)
  end
  local argument = command.arguments[dashes and 2 or math.min(position, 2)]
  local wanted = argument and argument.name
  if wanted == "changeset" then
    return words[#words]:find("^[./~]") and "directories" or changesets()
  elseif wanted == "name" then
    return running()
  elseif wanted == "command" then
    return dashes and "command " .. dashes + 1 or { ["--"] = "A command follows" }
  end
  return wanted == "path" and "files" or {}
end

---@param words string[]
---@return string|sbx.Candidates
local function complete(words)
  local position = words[1] == "recipe" and #words > 1 and 2 or 1
  local name = words[position]
  if position == #words or words[1] == "help" and #words == 2 then
    if name:find("^%-") then
      return { ["--help"] = "Show the commands", ["--version"] = "Show the version" }
    end
    return name:find("^[./~]") and "files" or names(position == 1)
  end
  local command = interface.describe(name)
    or recipes.is_file(name) and { options = require("sbx.options").common }
  if not command then
    return {}
  elseif command.arguments and not command.recipe then
    return complete_command(command, words)
  end
  return complete_recipe(command, words, position + 1)
end

---@param words string[] those after the program's name, up to the one that is being typed
---@return integer status
function M.main(words)
  words[1] = words[1] or ""
  local result, typed = complete(words), words[#words]
  if type(result) == "string" then
    io.stdout:write(result, "\n")
    return 0
  end
  io.stdout:write("words\n")
  for _, word in ipairs(require("sbx.path").sorted(result)) do
    if word:sub(1, #typed) == typed and text.printable(word) == word then
      io.stdout:write(word, "\t", text.printable(result[word]), "\n")
    end
  end
  return 0
end

return M
