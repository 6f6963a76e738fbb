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

return M
