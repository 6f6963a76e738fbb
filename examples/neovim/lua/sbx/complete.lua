---Completion for :Sbx.
local config = require("sbx.config")
local sandboxes = require("sbx.sandbox")
local text = require("sbx.text")

local M = {}

local PATIENCE = 500

---@param ... string the words of a command line of sbx's own, up to the one to complete
---@return string[]
local function ask(...)
  local found = {}
  for word in config.call_and_wait({ "--complete", ... }, PATIENCE):gmatch("\n([^\t\n]+)\t") do
    found[#found + 1] = word
  end
  return found
end

---@return string[]
local function agents()
  local found, listing = {}, config.call_and_wait({ "recipes", "--json" }, PATIENCE)
  for _, recipe in ipairs((require("sbx_client").decode(listing) or {}).recipes or {}) do
    found[#found + 1] = recipe.name:match("^agents/(.*)")
  end
  return found
end

---@return string[]
local function resumable()
  local kept = sandboxes.kept_in((config.call_and_wait({ "list", "--json" }, PATIENCE)))
  return vim.tbl_map(function(it)
    return it.name
  end, vim.list_extend(kept, sandboxes.all))
end

---A name that cannot be typed is left to the list.
---@return string[]
local function changed_paths()
  local found, sandbox, cwd = {}, sandboxes.current(), vim.fn.getcwd() .. "/"
  for _, row in ipairs(sandbox and require("sbx.list").rows(sandbox) or {}) do
    local word = vim.startswith(row.path, cwd) and row.path:sub(#cwd + 1) or row.path
    word = word:gsub("^[~%%]", "./%0"):gsub("[\\ ]", "\\%0")
    found[#found + 1] = text.printable(word) == word and word or nil
  end
  return found
end

---@param words string[] those after :Sbx that are whole
---@param lead string
---@return string[]
local function offer(words, lead)
  local verb, count = words[1], #words
  if not verb then
    return vim.fn.sort(vim.tbl_keys(require("sbx.commands").COMMANDS))
  elseif verb == "run" then
    return vim.fn.getcompletion(lead, count == 1 and "shellcmd" or "file")
  elseif verb == "agent" and count == 1 then
    return agents()
  elseif verb == "open" and (count > 1 or lead:find("^%-")) then
    return ask("recipe", (words[2] or "-"):match("^[^-].*") or config.read().recipe, "--")
  elseif verb == "open" or verb == "resume" and count == 2 then
    return ask("recipe", "")
  elseif verb == "resume" and count == 1 then
    return resumable()
  end
  return (verb == "apply" or verb == "discard" or verb == "diff") and changed_paths() or {}
end

---@param lead string the word that is being typed
---@param line string up to the cursor
---@return string[]
function M.candidates(lead, line)
  local typed = line:sub(1, #line - #lead):match("Sbx?!?%s(.*)") or ""
  return vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, offer(vim.split(typed, "%s+", { trimempty = true }), lead))
end

return M
