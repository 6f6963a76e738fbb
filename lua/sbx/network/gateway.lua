---The only way out of a sandbox with an allow-list. A lookup of an allowed name is answered with a
---stand-in address, on which we listen inside. Each connection there is made again outside.
local Allowlist = require("sbx.network.allowlist")
local Resolver = require("sbx.network.resolver")
local Tool = require("sbx.network.tool")
local address = require("sbx.network.address")
local net = require("sbx.core.net")
local problem = require("sbx.problem")
local text = require("sbx.text")

---@class sbx.Gateway
---@field private list sbx.Allowlist
---@field private inside sbx.Interior
---@field private offline boolean
---@field private proxy? sbx.Proxy
---@field private getent sbx.Tool
---@field private stub sbx.Socket
---@field private refusals sbx.Socket
---@field private doors { listener: sbx.Socket, host: string, port: integer }[]
---@field private stand_ins table<string, string> by name
---@field private names table<string, string> by stand-in, or by itself for an allowed address
---@field private last integer the last stand-in given out
---@field private listening integer
---@field private refused string[]
---@field private seen table<string, true>
---@field private loop sbx.Loop
---@field private resolver sbx.Resolver
local Gateway = {}
Gateway.__index = Gateway

---In a range that is set aside for benchmarks, so that no real host has it or those that follow.
Gateway.STUB = "198.18.0.1"
Gateway.LOOPBACK = { "127.0.0.1", "::1" }

local MOST_REFUSED = 20
local PACKETS_IN_A_TURN = 64

---@param bytes string
---@return string
local function dotted(bytes)
  return table.concat({ bytes:byte(1, 4) }, ".")
end

---Makes what must exist before the first command, and raises if it cannot.
---@param box sbx.Box
---@param list sbx.Allowlist
---@param inside sbx.Interior
---@return sbx.Gateway
function Gateway.open(box, list, inside)
  local self = setmetatable({ list = list, inside = inside, offline = box.offline }, Gateway)
  self.doors, self.stand_ins, self.names, self.refused, self.seen = {}, {}, {}, {}, {}
  self.last, self.listening = (">I4"):unpack(net.address_bytes(Gateway.STUB) or ""), 0
  self.getent = Tool.find(box, "getent", "an allow-list")
  self.proxy = not box.offline and require("sbx.network.proxy").from(os.getenv) or nil
  self.refusals = problem.check(inside:capture(Gateway.STUB))
  self.stub = problem.check(net.listen_udp(Gateway.STUB, 53, inside))
  for _, place in ipairs(list:fixed()) do
    local host, port = place.host, place.port
    self.names[host] = host
    for index, own in ipairs(host == "localhost" and Gateway.LOOPBACK or { host }) do
      local listener, message, code = net.listen(own, port, inside)
      if listener or index == 1 then -- the kernel may have no IPv6
        listener = problem.check(listener, message, code)
        table.insert(self.doors, { listener = listener, host = host, port = port })
      end
    end
  end
  return self
end

---@private
---@param pattern string what would allow it
function Gateway:refuse(pattern)
  if not self.seen[pattern] and #self.refused <= MOST_REFUSED then
    self.seen[pattern], self.refused[#self.refused + 1] = true, pattern
  end
end

---The addresses that a host may be reached at. These very ones are dialled, so a name cannot change
---its answer between the check and the connection.
---@private
---@param host string
---@param port integer
---@param reach "public"|"any"
---@return string[]? addresses, string? reason, boolean? forbidden
function Gateway:locate(host, port, reach)
  local found, reason = self.resolver:lookup(host)
  if not found or reach == "any" then
    return found, reason
  end
  local public = {}
  for _, candidate in ipairs(found) do
    public[#public + 1] = address.is_public(candidate) and candidate or nil
  end
  if public[1] then
    return public
  end
  local format = "it leads to %s, which is not public; to allow that, add --allow-host %s:%d"
  return nil, format:format(found[1], host, port), true
end

---@private
---@param proxy sbx.Proxy
---@param host string
---@param port integer
---@return sbx.Socket? socket, string? early_or_err
function Gateway:dial_through(proxy, host, port)
  local addresses, reason = self.resolver:lookup(proxy.host)
  local socket
  if addresses then
    socket, reason = self.loop:connect(addresses, proxy.port)
  end
  if not socket then
    return nil, ("the proxy %s:%d: %s"):format(proxy.host, proxy.port, reason)
  end
  local early, message = proxy:tunnel(self.loop, socket, host .. ":" .. port)
  if not early then
    socket:close()
    return nil, message
  end
  return socket, early
end

---@private
---@param host string
---@param port integer
---@param reach "public"|"any"
---@return sbx.Socket? socket, string? early_or_err
function Gateway:dial(host, port, reach)
  if host == "localhost" then
    return self.loop:connect(Gateway.LOOPBACK, port)
  end
  local proxy = self.proxy and self.proxy:serves(host, port) and self.proxy
  if proxy and reach == "any" then
    return self:dial_through(proxy, host, port)
  end
  local addresses, reason, forbidden = self:locate(host, port, reach)
  if proxy and not forbidden then -- behind a proxy, the host often cannot look up outside names
    return self:dial_through(proxy, host, port)
  elseif not addresses then
    return nil, reason
  end
  return self.loop:connect(addresses, port)
end

---@private
---@param listener sbx.Socket
---@param host string
---@param port integer
---@param reach "public"|"any"
function Gateway:forward(listener, host, port, reach)
  local loop = self.loop
  self.listening = self.listening + 1
  loop:serve(listener, function(client)
    local server <close>, detail = self:dial(host, port, reach)
    if not server then
      loop:note("could not reach %s:%d: %s", host, port, detail)
    elseif loop:write(client, detail or "") then
      loop.relay:join(client, server)
    end
  end)
end

---Gives an allowed name its stand-in. The listeners are made only now, since each keeps a server
---in the sandbox from taking the same port on all addresses.
---@private
---@param name string
---@param grants table<integer, "public"|"any">
---@return string|false stand_in
function Gateway:admit(name, grants)
  if self.listening >= self.loop.files // 4 then
    self.loop:note(
      "failed lookups: %d pairs of name and port are in use, the limit",
      self.listening
    )
    return false
  end
  local stand_in
  repeat
    self.last = self.last + 1
    stand_in = dotted((">I4"):pack(self.last))
  until not self.names[stand_in]
  local before = self.listening
  for port, reach in pairs(grants) do
    local listener, message, code = net.listen(stand_in, port, self.inside)
    if listener then
      self:forward(listener, name, port, reach)
    else
      local clash = "a server in the sandbox has that port on all addresses; bind it to 127.0.0.1"
      self.loop:note(
        "cannot relay %s:%d: %s",
        name,
        port,
        code == "EADDRINUSE" and clash or message
      )
    end
  end
  if self.listening == before then
    self.last = self.last - 1
    return false
  end
  self.stand_ins[name], self.names[stand_in] = stand_in, name
  return stand_in
end

---@private
---@param name string
---@param wants_address boolean
---@return string|false|nil
function Gateway:answer(name, wants_address)
  local known = self.stand_ins[name] or Allowlist.is_localhost(name) and Gateway.LOOPBACK[1]
  if known then
    return known
  end
  local decided, grants = pcall(self.list.grants, self.list, name)
  if not decided then
    self.loop:note("refused %s, since the policy failed: %s", name, grants)
  elseif next(grants) then
    return self:admit(name, grants)
  elseif wants_address and Allowlist.is_name(name) then
    self:refuse(name)
  end
  return nil
end

---@private
---@return boolean found
function Gateway:read_refusal()
  local packet = self.refusals:read()
  local header = packet and #packet >= 20 and (packet:byte(1) & 15) * 4
  if packet and header and #packet >= header + 2 then
    local source = dotted(packet:sub(13, 16))
    self:refuse(("%s:%d"):format(self.names[source] or source, (">I2"):unpack(packet, header + 1)))
  end
  return packet and true or false
end

---@param loop sbx.Loop
function Gateway:serve(loop)
  self.loop, self.resolver = loop, Resolver.new(loop, self.getent)
  for _, door in ipairs(self.doors) do
    self:forward(door.listener, door.host, door.port, "any")
  end
  local function answer(name, wants_address)
    return self:answer(name, wants_address)
  end
  local function take_packets(socket, take)
    while loop:wait(socket:fd()) do
      for _ = 1, PACKETS_IN_A_TURN do
        if not take() then
          break
        end
      end
    end
  end
  loop:spawn(take_packets, self.stub, function()
    return net.answer_lookup(self.stub, answer)
  end)
  loop:spawn(take_packets, self.refusals, function()
    return self:read_refusal()
  end)
end

---Adds what was refused to the lines that are said at the end.
---@param lines string[]
function Gateway:report(lines)
  local shown = { table.unpack(self.refused, 1, math.min(#self.refused, MOST_REFUSED)) }
  if not shown[1] then
    return
  end
  local more = #self.refused > MOST_REFUSED and ", and more" or ""
  lines[#lines + 1] = "refused " .. table.concat(shown, ", ") .. more
  for index, pattern in ipairs(shown) do
    shown[index] = "--allow-host " .. text.shell_word(pattern)
  end
  lines[#lines + 1] = self.offline and "--no-network overrides the allow-list"
    or ("to allow %s, add %s"):format(#shown == 1 and "it" or "them", table.concat(shown, " "))
end

return Gateway
