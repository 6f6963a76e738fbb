---The HTTP proxy that the host itself must use.
local Allowlist = require("sbx.network.allowlist")
local address = require("sbx.network.address")
local http = require("sbx.network.http")
local net = require("sbx.core.net")
local problem = require("sbx.problem")

---@class sbx.Proxy
---@field host string
---@field port integer
---@field private credentials string a header with its line end, or ""
---@field private exceptions string
local Proxy = {}
Proxy.__index = Proxy

local ANSWER_SECONDS = 60

---@param getenv fun(name: string): string?
---@param name string
---@return string? value, string? spelling
local function variable(getenv, name)
  for _, spelling in ipairs({ name:lower(), name }) do
    local value = (getenv(spelling) or ""):match("^%s*(.*%S)")
    if value then
      return value, spelling
    end
  end
end

---Raises if a proxy is set that cannot be used. No message has the URL, which may hold a password.
---@param getenv fun(name: string): string?
---@return sbx.Proxy?
function Proxy.from(getenv)
  local url, name = variable(getenv, "HTTPS_PROXY")
  if not url then
    return nil
  end
  local scheme, rest = url:match("^(%a[%w+.-]*)://(.*)$")
  if scheme and scheme:lower() ~= "http" then
    problem.raise("%s names a proxy that speaks %s; sbx needs an http:// one", name, scheme)
  end
  local login, place = (rest or url):match("^(.*)@(.*)$")
  place = (place or rest or url):match("^[^/]*"):lower()
  local host, port = place:match("^%[([%x:.]+)%]:?(%d*)$")
  if not host then
    host, port = place:match("^([^:]*):?(.*)$")
  end
  port = problem.attempt(Allowlist.port, port == "" and 80 or port)
  if not (port and (Allowlist.is_name(host) or net.address_bytes(host))) then
    problem.raise("%s is not of the form http://[USER:PASSWORD@]HOST[:PORT]", name)
  end
  login = login and http.base64(http.unescape(login:find(":") and login or login .. ":"))
  return setmetatable({
    host = host,
    port = port,
    credentials = login and ("Proxy-Authorization: Basic %s\r\n"):format(login) or "",
    exceptions = (variable(getenv, "NO_PROXY") or ""):lower(),
  }, Proxy)
end

---Whether the way to a host leads through the proxy, given NO_PROXY.
---@param host string
---@param port integer
---@return boolean
function Proxy:serves(host, port)
  local bytes = net.address_bytes(host)
  for entry in (self.exceptions .. ",127.0.0.0/8"):gmatch("[^%s,]+") do
    local bare = entry:gsub(":" .. port .. "$", ""):gsub("%.$", "")
    local suffix = "." .. bare:gsub("^%*?%.", "")
    local named = not bytes and ("." .. host):sub(-#suffix) == suffix
    if entry == "*" or named or bytes and address.within(bytes, bare) then
      return false
    end
  end
  return true
end

---Asks for a tunnel on a new connection to the proxy.
---@param loop sbx.Loop
---@param socket sbx.Socket
---@param target string "host:port"
---@return string? early what the far end has said already
---@return string? err
function Proxy:tunnel(loop, socket, target)
  local deadline = net.clock() + ANSWER_SECONDS
  local request = ("CONNECT %s HTTP/1.1\r\nHost: %s\r\n"):format(target, target)
  loop:write(socket, request .. self.credentials .. "\r\n", deadline)
  local head, rest = http.read_head(loop, socket, deadline)
  if not head then
    return nil, "the proxy: " .. rest
  elseif head:find("^HTTP/1%.%d 2%d%d") then
    return rest
  end
  local hint = head:find("^HTTP/1%.%d 407") and "; put USER:PASSWORD@ in HTTPS_PROXY" or ""
  return nil, ("the proxy answered '%s'%s"):format(head:sub(1, 80):match("^[^\r\n]*"), hint)
end

return Proxy
