---Lists of strings as a client and its launcher send them. See engine/client/words.h.
local M = {}

---@param list (string|integer)[]
---@return string
function M.pack(list)
  local parts = {}
  for index, word in ipairs(list) do
    parts[index] = string.pack("s4x", word)
  end
  return table.concat(parts)
end

---@param bytes string
---@return string[]
function M.unpack(bytes)
  local list, position = {}, 1
  while position <= #bytes do
    list[#list + 1], position = string.unpack("s4x", bytes, position)
  end
  return list
end

return M
