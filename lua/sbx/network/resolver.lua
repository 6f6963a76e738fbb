---Looks names up as any program on the host would. A static program cannot use the name service
---itself, and a process for each lookup means that a slow one holds up no other.
local Tool = require("sbx.network.tool")
local net = require("sbx.core.net")

---@class sbx.Resolver
---@field private loop sbx.Loop
---@field private getent sbx.Tool
---@field private known table<string, { addresses?: string[], reason?: string, expires: number }>
---@field private running integer
local Resolver = {}
Resolver.__index = Resolver

local MOST_LOOKUPS, MOST_ADDRESSES = 64, 8
local LOOKUP_SECONDS, KEEP_SECONDS, KEEP_FAILURE_SECONDS = 30, 30, 2

---@param loop sbx.Loop
---@param getent sbx.Tool
---@return sbx.Resolver
function Resolver.new(loop, getent)
  return setmetatable({ loop = loop, getent = getent, known = {}, running = 0 }, Resolver)
end

---Takes the two families in turn, so that one without a route delays the other only once.
---@param output string
---@return string[]?
local function read_addresses(output)
  local preferred, others, seen, list = {}, {}, {}, {}
  for address in ("\n" .. output):gmatch("\n([%x.:]+)%s") do
    local bytes = not seen[address] and net.address_bytes(address)
    if bytes then
      seen[address] = #bytes
      table.insert(#bytes == seen[preferred[1] or address] and preferred or others, address)
    end
  end
  for index = 1, MOST_ADDRESSES // 2 do
    list[#list + 1] = preferred[index]
    list[#list + 1] = others[index]
  end
  return list[1] and list
end

---@private
---@param name string
---@return string[]? addresses, string? reason
function Resolver:ask(name)
  while self.running >= MOST_LOOKUPS do
    self.loop:sleep(0.05)
  end
  self.running = self.running + 1
  local output, complaint = self.getent:run(self.loop, LOOKUP_SECONDS, { "ahosts", name })
  self.running = self.running - 1
  local addresses, reason = read_addresses(output or ""), Tool.last_words(complaint or "")
  self.known[name] = {
    addresses = addresses,
    reason = reason ~= "" and reason or "the host finds no address for it",
    expires = net.clock() + (addresses and KEEP_SECONDS or KEEP_FAILURE_SECONDS),
  }
  return addresses, self.known[name].reason
end

---@param name string an allowed name, or an address
---@return string[]? addresses, string? reason
function Resolver:lookup(name)
  local entry = self.known[name]
  if entry and net.clock() < entry.expires then
    return entry.addresses, entry.reason
  elseif net.address_bytes(name) then
    return { name }
  end
  return self.loop:share(name, function()
    return self:ask(name)
  end)
end

return Resolver
