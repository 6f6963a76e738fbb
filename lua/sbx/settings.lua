---Options as a table, as `sbx.open` and config.lua take them.
local paths = require("sbx.path")
local problem = require("sbx.problem")

local M = {}

---@param value any
---@param key string
---@return string
local function spell(value, key)
  if type(value) ~= "string" and type(value) ~= "number" and type(value) ~= "boolean" then
    problem.mistake("the option '%s' cannot be a %s", key, type(value))
  end
  return tostring(math.type(value) and math.tointeger(value) or value)
end

---The words of one option. A list repeats it, and a map gives NAME=VALUE.
---@param key string
---@param given any
---@return string[]
function M.words(key, given)
  if type(key) ~= "string" then
    problem.mistake('options need names, as in { timeout = "30s" }')
  end
  local prefix, words, named = "--" .. key:gsub("^%-+", ""):gsub("_", "-") .. "=", {}, {}
  for name, value in pairs(type(given) == "table" and given or { given }) do
    if type(name) == "string" then
      named[name] = value and (value == true and name or name .. "=" .. spell(value, key)) or nil
    end
  end
  for _, value in ipairs(type(given) == "table" and given or { given }) do
    words[#words + 1] = value and prefix .. spell(value, key) or nil
  end
  for _, name in ipairs(paths.sorted(named)) do
    words[#words + 1] = prefix .. named[name]
  end
  return words
end

return M
