---Which addresses belong to the public internet. Pure functions.
local net = require("sbx.core.net")

local M = {}

---@param ... string as "10.0.0.0/8"
---@return fun(bytes: string): boolean
local function ranges(...)
  local list = { ... }
  return function(bytes)
    for _, range in ipairs(list) do
      if M.within(bytes, range) then
        return true
      end
    end
    return false
  end
end

local is_local_ipv4 = ranges(
  "0.0.0.0/8", -- reaches this host
  "10.0.0.0/8",
  "100.64.0.0/10", -- carriers, VPNs and one cloud's metadata
  "127.0.0.0/8",
  "168.63.129.16/32", -- Azure's host agent
  "169.254.0.0/16",
  "172.16.0.0/12",
  "192.0.0.0/24",
  "192.168.0.0/16",
  "198.18.0.0/15",
  "224.0.0.0/3"
)
local ends_in_ipv4 = ranges("::ffff:0:0/96", "64:ff9b::/96")

---@param bytes string an address, from `net.address_bytes`
---@param range string an address, with or without "/BITS"; anything else holds nothing
---@return boolean
function M.within(bytes, range)
  local first, digits = range:match("^([%x.:]+)/?(%d?%d?%d?)$")
  local start = first and net.address_bytes(first)
  local bits = tonumber(digits or "") or #bytes * 8
  if not start or #start ~= #bytes or bits > #bytes * 8 then
    return false
  end
  local whole, rest = bits // 8, bits % 8
  return bytes:sub(1, whole) == start:sub(1, whole)
    and (rest == 0 or (bytes:byte(whole + 1) ~ start:byte(whole + 1)) >> (8 - rest) == 0)
end

---False for loopback, link-local, private and multicast addresses, however they are wrapped, and
---for text that is no address.
---@param text string
---@return boolean
function M.is_public(text)
  local bytes = net.address_bytes(text)
  if not bytes then
    return false
  elseif ends_in_ipv4(bytes) then
    bytes = bytes:sub(13)
  elseif M.within(bytes, "2002::/16") then
    bytes = bytes:sub(3, 6)
  elseif #bytes == 16 then
    return M.within(bytes, "2000::/3") and not M.within(bytes, "2001::/32") -- Teredo
  end
  return not is_local_ipv4(bytes)
end

return M
