---Text that is safe to show, whoever wrote it.
local M = {}

local NAMED = { ["\n"] = "\\n", ["\t"] = "\\t", ["\r"] = "\\r", ["\27"] = "\\e" }

---@param bytes string
---@return string
local function escape_bytes(bytes)
  return (
    bytes:gsub(".", function(byte)
      return NAMED[byte] or ("\\x%02x"):format(byte:byte())
    end)
  )
end

---Controls, and the characters that reorder text or have no width.
---@param point integer
---@return boolean
local function is_deceptive(point)
  return point <= 0x9f
    or point == 0x61c
    or (point >= 0x200b and point <= 0x200f)
    or (point >= 0x2028 and point <= 0x202e)
    or (point >= 0x2060 and point <= 0x2069)
end

---Replaces each byte that is not part of valid UTF-8, and each character that `is_bad` picks.
---@param text string
---@param replace fun(bytes: string): string
---@param is_bad? fun(point: integer): boolean
---@return string
function M.replace_non_ascii(text, replace, is_bad)
  return (
    text:gsub("[\128-\255][\128-\191]*", function(run)
      if not utf8.len(run, 1, 1) then
        return replace(run)
      end
      local point = utf8.codepoint(run)
      local character = utf8.char(point)
      local rest = replace(run:sub(#character + 1))
      return (is_bad and is_bad(point) and replace(character) or character) .. rest
    end)
  )
end

---Escapes what a terminal would act on.
---@param text string
---@param controls? string a pattern for the ASCII controls to escape; by default all
---@return string
function M.printable(text, controls)
  if not text:find("[^ -~]") then
    return text
  end
  return M.replace_non_ascii(text:gsub(controls or "%c", escape_bytes), escape_bytes, is_deceptive)
end

---Like `printable`, but tabs and line ends stay.
---@param text string
---@return string
function M.printable_lines(text)
  return M.printable(text, "[%z\1-\8\11-\31\127]")
end

---A word as a shell reads it back.
---@param word string
---@return string
function M.shell_word(word)
  if word:find("^[%w_./:=@%%+,-]+$") then
    return word
  elseif M.printable(word) == word then
    return "'" .. word:gsub("'", "'\\''") .. "'"
  end
  return "$'" .. M.printable((word:gsub("[\\']", "\\%0"))) .. "'"
end

---@param words string[]
---@return string
function M.shell_line(words)
  local quoted = {}
  for index, word in ipairs(words) do
    quoted[index] = M.shell_word(word)
  end
  return table.concat(quoted, " ")
end

---"1 file", "2,000 files".
---@param count integer
---@param noun string
---@return string
function M.count(count, noun)
  local digits = tostring(count):reverse():gsub("%d%d%d", "%0,")
  return ("%s %s%s"):format(digits:reverse():gsub("^,", ""), noun, count == 1 and "" or "s")
end

return M
