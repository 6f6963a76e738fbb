---sbx's own words. They go to standard error, and whatever is put into them is escaped.
local console = require("sbx.core.console")
local text = require("sbx.text")

local M = {}

---If this is a list, the words go there instead.
---@type string[]?
M.kept = nil

---@param words string
local function write(words)
  if M.kept then
    M.kept[#M.kept + 1] = words
  else
    io.stderr:write(words)
  end
end

local COLOURS = { red = 31, green = 32, yellow = 33, cyan = 36, bold = 1, dim = 2 }

---@param fd integer
---@return boolean
function M.uses_colour(fd)
  return not M.kept
    and (os.getenv("NO_COLOR") or "") == ""
    and os.getenv("TERM") ~= "dumb"
    and console.is_terminal(fd)
end

---@param fd integer
---@return fun(colour: string, words: string): string
function M.painter(fd)
  local coloured = M.uses_colour(fd)
  return function(colour, words)
    return coloured and ("\27[%dm%s\27[0m"):format(COLOURS[colour], words) or words
  end
end

local has_transient = false

---Shows a line that the next output replaces.
---@param words string
function M.transient(words)
  has_transient = true
  io.stderr:write("\r\27[Ksbx: " .. words)
end

function M.clear()
  io.stderr:write(has_transient and "\r\27[K" or "")
  has_transient = false
end

---@param format string
function M.note(format, ...)
  M.clear()
  write("sbx: " .. text.printable(format:format(...)) .. "\n")
end

---@param message string
---@param advice? string
function M.failure(message, advice)
  M.clear()
  local lines = { M.painter(2)("red", "sbx: ") .. text.printable(message) }
  for line in (advice and advice:gsub("\n?$", "\n", 1) or ""):gmatch("([^\n]*)\n") do
    lines[#lines + 1] = text.printable(line)
  end
  write(table.concat(lines, "\n") .. "\n")
end

return M
