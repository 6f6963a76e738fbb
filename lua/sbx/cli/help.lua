---Help and version texts.
local M = {}

M.OVERVIEW = [[
sbx runs a command in a sandbox that sees your system, and keeps its writes from it.

Usage:
  sbx exec [options] [--] COMMAND...   run it, then drop its changes
  sbx run [options] [--] COMMAND...    run it, then review and apply its changes
  sbx enter [options]                  the same with your shell
  sbx isolate [options] [--] COMMAND...
                                       let it change only the project, with secrets hidden
  sbx claude|codex|... [options] [ARGUMENT...]
                                       start a coding agent that way
  sbx recipe NAME|FILE.lua [options] [--] [COMMAND...]
                                       run it under any recipe; `sbx NAME` is short for this
  sbx recipes                          list the recipes
  sbx attach [NAME] [-- COMMAND...]    open a shell, or run a command, in a running sandbox
  sbx doctor                           check what this host supports
  sbx serve                            speak JSON lines, for an editor

  sbx list                             list the changesets, and what is running
  sbx status  [CHANGESET] [PATH...]    show what one changes
  sbx diff    [CHANGESET] [PATH...]    show it as a patch
  sbx apply   [CHANGESET] [PATH...]    put it on the host
  sbx undo    [CHANGESET] [PATH...]    take the last apply back
  sbx discard [CHANGESET] [PATH...]    drop it

Each takes --help.
]]

---@param link? string the name that sbx was called by
---@return integer status
function M.version(link)
  io.stdout:write(link and link .. " (sbx) " or "sbx ", require("sbx").version, "\n")
  return 0
end

---@param recipe sbx.Recipe
---@return table parser
local function parser_of(recipe)
  local name = recipe.file and "recipe " .. recipe.file or recipe.name:gsub("^agents/", "")
  local rest = recipe:has("command") and "ARGUMENT" or "COMMAND"
  local parser = require("argparse")("sbx " .. name, recipe.summary)
    :add_help(false)
    :help_max_width(100)
    :help_description_margin(26)
    :usage(("Usage: sbx %s [options] [--] [%s...]"):format(name, rest))
  for _, option in ipairs(recipe:all_options()) do
    local spelling = (option.short and "-" .. option.short .. " " or "") .. "--" .. option.name
    if option.bare then
      parser:flag(("%s[=%s]"):format(spelling, option.value), option.help)
    elseif option.value then
      parser:option(spelling, option.help):argname(option.value)
    else
      parser:flag(spelling, option.help)
    end
  end
  return parser
end

---@param recipe sbx.Recipe
---@return string
function M.recipe_text(recipe)
  return require("sbx.text").printable(parser_of(recipe):get_help(), "[%z\1-\9\11-\31\127]") .. "\n"
end

---@param recipe sbx.Recipe
---@return integer status
function M.recipe(recipe)
  io.stdout:write(M.recipe_text(recipe))
  return 0
end

---The option that `word` is a slip for, if there is one.
---@param word string
---@param known sbx.Option[]
---@return string?
function M.nearest_option(word, known)
  local parser = require("argparse")():add_help(false)
  local typed = "--" .. word:lower():gsub("^%-+", ""):gsub("_", "-")
  for _, option in ipairs(known) do
    if "--" .. option.name == typed then
      return option.name
    end
    parser:flag("--" .. option.name)
  end
  local _, complaint = parser:pparse({ typed })
  return type(complaint) == "string" and complaint:match("Did you mean[^']*'%-%-([^']*)'") or nil
end

return M
