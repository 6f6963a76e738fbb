---Options as a table, as `sbx.open` and config.lua take them.
local paths = require("sbx.path")
local problem = require("sbx.problem")

local M = {}

---@param value any
---@param key string
---@return string
local function spell(value, key)
  if type(value) ~= "string" and type(value) ~= "number" then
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
  local name = key:gsub("^%-+", ""):gsub("_", "-")
  if type(given) == "boolean" then
    return { (given and "--" or "--without=") .. name }
  end
  local listed, named, words = {}, {}, {}
  for index, value in pairs(type(given) == "table" and given or { given }) do
    if type(index) == "number" then
      listed[index] = value and ("--%s=%s"):format(name, spell(value, key)) or nil
    elseif value == false then
      named[tostring(index)] = name == "env" and "--unset=" .. index or nil
    else
      local text = value == true and "" or "=" .. spell(value, key)
      named[tostring(index)] = ("--%s=%s%s"):format(name, index, text)
    end
  end
  for _, map in ipairs({ listed, named }) do
    for _, index in ipairs(paths.sorted(map)) do
      words[#words + 1] = map[index]
    end
  end
  return words
end

return M
