---JSON for programs to read.
local dkjson = require("dkjson")
local text = require("sbx.text")

local M = {}

---@param bytes string
---@return string
local function surrogates(bytes)
  return (bytes:gsub(".", function(byte)
    return ("\\udc%02x"):format(byte:byte())
  end))
end

---A byte that is not part of valid UTF-8 becomes the lone surrogate U+DC00 plus its value, which is
---how Python's os.fsencode takes it back.
---@param encoded string
---@return string
local function valid(encoded)
  return utf8.len(encoded) and encoded or text.replace_non_ascii(encoded, surrogates)
end

---@param value any
---@return string
function M.encode(value)
  return valid(dkjson.encode(value) --[[@as string]])
end

---@param value any
---@return any
local function restore_bytes(value)
  if type(value) == "string" then
    return (
      value:gsub("\237[\178\179][\128-\191]", function(surrogate)
        return string.char(utf8.codepoint(surrogate, 1, 1, true) - 0xdc00)
      end)
    )
  end
  for key, inner in pairs(type(value) == "table" and value or {}) do
    value[key] = restore_bytes(inner)
  end
  return value
end

---The reverse of `encode`.
---@param encoded string
---@return any value, string? why not
function M.decode(encoded)
  local ok, value, rest, why = pcall(dkjson.decode, encoded)
  if not ok or why or encoded:find("%S", rest) then
    return nil, not ok and "it is nested too deep" or why or "more follows it"
  end
  return encoded:find("\\u[Dd][Cc]") and restore_bytes(value) or value
end

return M
