---Times, sizes and counts as people write them. Each reader returns a number, or nil and a hint.
local M = {}

local SECONDS = { [""] = 1, ms = 0.001, s = 1, sec = 1, m = 60, min = 60, h = 3600, d = 86400 }
local POWERS = { [""] = 0, k = 1, m = 2, g = 3, t = 4 }

---@param value string|number
---@return number? amount, string unit in lower case
local function split(value)
  local digits, unit = tostring(value):lower():match("^%s*(%d*%.?%d*)%s*(%a*)%s*$")
  return tonumber(digits or ""), unit
end

---@param value string|number
---@return number? seconds, string? hint
function M.duration(value)
  local amount, unit = split(value)
  local seconds = amount and SECONDS[unit] and (amount + 0.0) * SECONDS[unit]
  if seconds and seconds > 0 and seconds < 1e9 then
    return seconds
  end
  return nil, "a time above 0, such as 30, 90s, 1.5m or 2h"
end

---@param value string|number
---@return integer? bytes, string? hint
function M.size(value)
  local amount, unit = split(value)
  local power = amount and POWERS[unit:match("^([kmgt])i?b?$") or unit:match("^()b?$") and ""]
  local bytes = power and amount * 1024.0 ^ power
  if bytes and bytes >= 1 << 20 and bytes < 2.0 ^ 60 then
    return math.floor(bytes)
  end
  return nil, "a size of at least 1M, such as 512M, 1g or 1.5GiB"
end

---@param value string|number
---@return integer? count, string? hint
function M.count(value)
  local amount, unit = split(value)
  local count = amount and unit == "" and math.tointeger(amount)
  if count and count >= 1 and count <= 1 << 22 then
    return count
  end
  return nil, "a whole number from 1 to 4194304"
end

---@param value string|number
---@return number? cpus, string? hint
function M.cpus(value)
  local amount, unit = split(value)
  if amount and unit == "" and amount >= 0.01 and amount <= 65536 then
    return amount
  end
  return nil, "a number of CPUs from 0.01 up, such as 2 or 0.5"
end

---@param bytes integer
---@return string
function M.format_size(bytes)
  local amount, units = bytes, { "B", "KiB", "MiB", "GiB", "TiB" }
  for index, unit in ipairs(units) do
    if amount < 1024 or index == #units then
      return (("%.1f"):format(amount):gsub("%.0$", "")) .. " " .. unit
    end
    amount = amount / 1024
  end
  return ""
end

return M
