---What comes from a sandbox is shown only through these, so that it stays text.
local client = require("sbx_client")

local M = {}

---Besides ASCII's controls: C1, and what is invisible or reorders a line.
local UNSEEN = {
  "[%z\1-\31\127]",
  "\194[\128-\159\173]",
  "\216\156",
  "\226\128[\139-\143\168-\174]",
  "\226\129[\160-\175]",
  "\239\187\191",
}

---@param bytes string
---@return string
local function escape(bytes)
  return (bytes:gsub(".", function(byte)
    return ("\\x%02x"):format(byte:byte())
  end))
end

---One line, with no control characters.
---@param text string
---@return string
function M.printable(text)
  if not text:find("[^ -~]") then
    return text
  end
  text = client.replace_invalid(text, "\\x%02x")
  for _, pattern in ipairs(UNSEEN) do
    text = text:gsub(pattern, escape)
  end
  return text
end

---Like `printable`, and no two names look alike.
---@param name string
---@return string
function M.name(name)
  return M.printable((name:gsub("\\", "\\\\")))
end

---@param text string
---@return string[]
function M.lines(text)
  return vim.tbl_map(M.printable, vim.split(text, "\n", { plain = true, trimempty = true }))
end

---@param count integer
---@param noun string
---@return string
function M.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param path string
---@param top string
---@return boolean
function M.within(path, top)
  return path == top or top == "/" or vim.startswith(path, top .. "/")
end

---A path as a person would type it from the project.
---@param path string
---@param project? string
---@return string
function M.short(path, project)
  local home = vim.uv.os_homedir() or "/"
  if project and project ~= "/" and M.within(path, project) then
    return path == project and "." or M.name((path:sub(#project + 2):gsub("^~", "./~")))
  end
  return M.name(home ~= "/" and M.within(path, home) and "~" .. path:sub(#home + 1) or path)
end

---@param message string
---@param level? "WARN"|"ERROR"
function M.say(message, level)
  message = "sbx: " .. table.concat(M.lines(message), "\n")
  vim.cmd.redraw() -- or one message after another asks for Enter
  vim.notify(message, vim.log.levels[level or "INFO"])
end

---@param lines string[] printable
---@param yes string with "&" before its key
---@return boolean
function M.confirm(lines, yes)
  vim.cmd("echo '' | redraw")
  return vim.fn.confirm(table.concat(lines, "\n"), yes .. "\n&Cancel", 2, "Warning") == 1
end

---A buffer that is no file, and whose text sets no option.
---@param name string
---@param listed? boolean
---@return integer buffer
function M.buffer(name, listed)
  local buffer, number = vim.api.nvim_create_buf(listed == true, true), 1
  vim.bo[buffer].modeline, vim.bo[buffer].undolevels = false, -1
  name = "sbx://" .. M.printable(name)
  while vim.fn.bufexists(name .. (number > 1 and " " .. number or "")) == 1 do
    number = number + 1
  end
  vim.api.nvim_buf_set_name(buffer, name .. (number > 1 and " " .. number or ""))
  return buffer
end

---@param buffer integer
---@param lines string[]
function M.fill(buffer, lines)
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, lines)
  vim.bo[buffer].modifiable = false
end

---Each key has its description, its action, and its modes if not just Normal.
---@param buffer integer
---@param keys table<string, { [1]: string, [2]: function|string, [3]: string[]? }>
function M.map(buffer, keys)
  for key, entry in pairs(keys) do
    local options = { buffer = buffer, nowait = true, desc = "sbx: " .. entry[1] }
    vim.keymap.set(entry[3] or "n", key, entry[2], options)
  end
end

return M
