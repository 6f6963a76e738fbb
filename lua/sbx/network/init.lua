---A box's allow-list and published ports, and the one service that carries both.
local Allowlist = require("sbx.network.allowlist")
local Gateway = require("sbx.network.gateway")
local Loop = require("sbx.network.loop")
local fs = require("sbx.core.fs")
local net = require("sbx.core.net")
local problem = require("sbx.problem")

local M = {}

---@class sbx.Network
---@field list? sbx.Allowlist nil if none is in force
---@field published table<integer, integer> the sandbox's port, by the host's

local READABLE = 420 -- 0644
local PROXY_VARIABLES = { "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "FTP_PROXY" }

---@param box sbx.Box
---@param network sbx.Network
---@return sbx.Allowlist?
local function list_in_force(box, network)
  local list = network.list and Allowlist.new()
  if list and not box.offline then
    table.move(network.list.rules, 1, #network.list.rules, 1, list.rules)
    for _, pattern in ipairs(box.own_hosts) do
      list:add(pattern)
    end
    for _, place in ipairs(list:fixed()) do
      if place.host == "localhost" and network.published[place.port] then
        problem.raise("port %d cannot be both published and allowed on localhost", place.port)
      end
    end
  end
  return list
end

---@param network sbx.Network
---@param shared boolean whether the sandbox has the host's loopback
---@return table<sbx.Socket, integer> ports the sandbox's, by listener
local function open_published(network, shared)
  local ports = {}
  for outer, inner in pairs(network.published) do
    if not shared or inner ~= outer then
      local listener, message = net.listen(Gateway.LOOPBACK[1], outer)
      local advice = "%s; choose another with --publish HOST_PORT:%d"
      ports[listener or problem.raise(advice, message, inner)] = inner
    end
  end
  return ports
end

---@param box sbx.Box
---@param network sbx.Network
---@param sandbox sbx.Sandbox
---@return fun(leash: integer): string[]
local function start(box, network, sandbox)
  local list = list_in_force(box, network)
  local inside = (list or box.namespaces.network) and problem.check(net.interior(sandbox)) or nil
  local published = open_published(network, not inside)
  local gateway = list and inside and Gateway.open(box, list, inside)
  return function(leash)
    local loop <close> = Loop.new()
    for listener, port in pairs(published) do
      loop:serve(listener, function(client)
        local server = loop:connect(Gateway.LOOPBACK, port, inside)
        if server then
          loop.relay:join(server, client)
        end
      end)
    end
    if gateway then
      gateway:serve(loop)
    end
    loop:run_beside(sandbox, leash)
    loop:drain()
    if gateway then
      gateway:report(loop.notes)
    end
    return loop.notes
  end
end

---@param box sbx.Box
---@return sbx.Network
local function network_of(box)
  local network = rawget(box, "network")
  if not network then
    network = { published = {} }
    rawset(box, "network", network)
    box:service(function(sandbox)
      return start(box, network, sandbox)
    end)
  end
  return network
end

---Every lookup must come to the stub, even of a name that the host has in its own files.
---@param box sbx.Box
local function direct_lookups(box)
  local own_name = (fs.read("/proc/sys/kernel/hostname") or ""):match("^[%w_.-]*")
  local files = {
    ["/etc/resolv.conf"] = ("nameserver %s\nsearch .\n"):format(Gateway.STUB),
    ["/etc/hosts"] = ("127.0.0.1 localhost %s\n::1 localhost ip6-localhost\n"):format(own_name),
  }
  local switch = fs.read("/etc/nsswitch.conf")
  files["/etc/nsswitch.conf"] = switch
    and "hosts: files dns" .. ("\n" .. switch):gsub("\n[ \t]*hosts[ \t]*:[^\n]*", "")
  for path, text in pairs(files) do
    box:add_rule(path, { kind = "file", text = text, mode = READABLE, read_only = true })
  end
end

---A line for each thing that is allowed or published.
---@param box sbx.Box
---@return string[]
function M.describe(box)
  local network, lines = network_of(box), {}
  local list = list_in_force(box, network)
  for index, rule in ipairs(list and list.rules or {}) do
    local host = rule.kind == "wildcard" and "*" .. rule.host
      or rule.host
      or "what a function decides"
    lines[index] = ("allow %s ports=%s"):format(host, table.concat(rule.ports, ","))
  end
  lines[1] = lines[1] or list and "allow nothing"
  for _, outer in ipairs(require("sbx.path").sorted(network.published)) do
    lines[#lines + 1] = ("publish %d:%d"):format(outer, network.published[outer])
  end
  return lines
end

---Puts the allow-list in force, and returns it.
---@param box sbx.Box
---@return sbx.Allowlist
function M.restrict(box)
  local network = network_of(box)
  if not network.list then
    network.list = Allowlist.new()
    box:unshare("network")
    direct_lookups(box)
    -- A client that obeyed these would ask for the host's proxy, and be refused.
    for _, name in ipairs(PROXY_VARIABLES) do
      for _, spelling in ipairs({ name, name:lower() }) do
        box.variables[spelling] = box.variables[spelling] or os.getenv(spelling) and false
      end
    end
  end
  return network.list
end

---@param box sbx.Box
---@param given integer|string
function M.publish(box, given)
  local first, second = tostring(given):match("^([^:]*):([^:]*)$")
  local outer, inner = Allowlist.port(first or given), Allowlist.port(second or given)
  local published = network_of(box).published
  if (published[outer] or inner) ~= inner then
    problem.raise("port %d of the host already leads to port %d", outer, published[outer])
  end
  published[outer] = inner
end

return M
