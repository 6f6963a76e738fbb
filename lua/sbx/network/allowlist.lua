---Which hosts and ports a sandbox may reach. Pure: it looks nothing up.
local net = require("sbx.core.net")
local paths = require("sbx.path")
local problem = require("sbx.problem")

---Returns true to allow a name as a wildcard would, or "private" to let it lead anywhere.
---@alias sbx.HostDecider fun(host: string, port: integer): boolean|"private"|nil

---@class sbx.HostRule
---@field kind "name"|"wildcard"|"address"|"localhost"|"function"
---@field ports integer[]
---@field host? string for a wildcard, what follows the "*"
---@field decide? sbx.HostDecider

---@class sbx.Allowlist
---@field rules sbx.HostRule[]
local Allowlist = {}
Allowlist.__index = Allowlist

local WEB_PORTS = { 443, 80 }
local SCHEME_PORTS = { https = 443, wss = 443, http = 80, ws = 80, ssh = 22, git = 9418 }

---@return sbx.Allowlist
function Allowlist.new()
  return setmetatable({ rules = {} }, Allowlist)
end

---@param given any
---@return integer
function Allowlist.port(given)
  local port = math.tointeger(tonumber(tostring(given):match("^%s*(%d+)%s*$") or ""))
  if not port or port < 1 or port > 65535 then
    problem.raise("'%s' is not a port; give a number from 1 to 65535", given)
  end
  return port --[[@as integer]]
end

---A resolver takes a name that ends in a number for an address, such as 0x7f.1.
---@param name string in lower case
---@return boolean
function Allowlist.is_name(name)
  local last = #name <= 253 and ("." .. name):match("%.([^.]*)$")
  if not last or last:find("^%d+$") or last:find("^0x%x*$") then
    return false
  end
  for label in (name .. "."):gmatch("([^.]*)%.") do
    if #label > 63 or not label:find("^[a-z0-9_][a-z0-9_-]*$") then
      return false
    end
  end
  return true
end

---@param name string
---@return boolean
function Allowlist.is_localhost(name)
  return name == "localhost" or name:sub(-10) == ".localhost"
end

---@param host string
---@param port? integer
---@return sbx.HostRule
local function classify(host, port)
  local ports = port and { port } or WEB_PORTS
  if Allowlist.is_localhost(host) or host == "127.0.0.1" or host == "0.0.0.0" then
    if not port then
      problem.raise("say which port of the host, as in localhost:8080")
    end
    return { kind = "localhost", host = "localhost", ports = ports }
  elseif net.address_bytes(host) then
    return { kind = "address", host = host, ports = ports }
  elseif Allowlist.is_name(host) then
    return { kind = "name", host = host, ports = ports }
  elseif host:sub(1, 2) == "*." and Allowlist.is_name(host:sub(3)) then
    return { kind = "wildcard", host = host:sub(2), ports = ports }
  end
  local hint = host:find("[\128-\255]") and "write it in its xn-- form"
    or host:find("*", 1, true) and "a wildcard stands for whole labels, as in *.example.com"
    or host:sub(1, 1) == "." and ("for the names below it, write *%s"):format(host)
    or "give a name such as example.com, or an IPv4 address"
  return problem.raise("'%s' is not a host; %s", host, hint)
end

---@param word string a pattern, a URL, or git's user@host:path
---@return sbx.HostRule
local function parse(word)
  local scheme, rest = word:match("^(%a[%w+.-]*)://(.*)$")
  local authority, path = (rest or word):match("^([^/?#]*)(.*)$")
  local place = authority:match("^.*@(.*)$")
  local host, port = (place or authority):match("^([^:]*):?(.*)$")
  if not scheme and place and place:find(":") and (port:find("%D") or path ~= "") then
    port = "22"
  elseif host:sub(1, 1) == "[" or port:find(":", 1, true) then
    problem.raise("an IPv6 address cannot be allowed; give the host's name")
  elseif path:find("^/%d+$") and net.address_bytes(host) and not scheme then
    problem.raise("'%s' is a range; give each address by itself", word)
  end
  scheme = scheme and (scheme:find("ssh") and "ssh" or scheme:match("[^+]*$"))
  if scheme and port == "" and not SCHEME_PORTS[scheme] then
    problem.raise("say which port '%s' means, as in %s:PORT", word, host)
  end
  return classify(host:gsub("%.$", ""), port ~= "" and Allowlist.port(port) or SCHEME_PORTS[scheme])
end

---@param given string|sbx.HostDecider patterns may be separated by commas or spaces
---@param ports? integer[] those that a function is asked about
function Allowlist:add(given, ports)
  if type(given) == "function" and (ports == nil or type(ports) == "table") then
    local rule = { kind = "function", decide = given, ports = {} }
    for index, port in ipairs(ports or WEB_PORTS) do
      rule.ports[index] = Allowlist.port(port)
    end
    return table.insert(self.rules, rule)
  elseif type(given) ~= "string" or ports then
    return problem.mistake("box:allow_host takes a pattern, or a function and a list of ports")
  elseif not given:find("[^%s,]") or given:find("\0", 1, true) then
    problem.raise("name a host, as in example.com")
  end
  for word, rest in given:lower():gmatch("([^%s,]+)()") do
    -- The rest of a pasted URL must not be taken for more hosts.
    local is_cut = word:find("://[^/?#]*[/?#].") and given:find("^,%S", rest)
    if is_cut and not given:find("^,%a[%w+.-]*://", rest) then
      problem.raise("a comma follows '%s'; give only its host, or a space between hosts", word)
    end
    self.rules[#self.rules + 1] = parse(word)
  end
end

---The ports on which a name may be reached, and what it may lead to on each.
---@param name string
---@return table<integer, "public"|"any">
function Allowlist:grants(name)
  local grants = {}
  for _, rule in ipairs(Allowlist.is_name(name) and self.rules or {}) do
    for _, port in ipairs(rule.ports) do
      local verdict = rule.kind == "name" and rule.host == name and "private"
        or rule.kind == "wildcard" and name:sub(-#rule.host) == rule.host
        or rule.decide and rule.decide(name, port)
      grants[port] = verdict == "private" and "any" or grants[port] or verdict and "public" or nil
    end
  end
  return grants
end

---What is reached without a lookup, each once.
---@return { host: string, port: integer }[]
function Allowlist:fixed()
  local found, list = {}, {}
  for _, rule in ipairs(self.rules) do
    local is_fixed = rule.kind == "address" or rule.kind == "localhost"
    for _, port in ipairs(is_fixed and rule.ports or {}) do
      found[rule.host .. ":" .. port] = { host = rule.host, port = port }
    end
  end
  for index, key in ipairs(paths.sorted(found)) do
    list[index] = found[key]
  end
  return list
end

return Allowlist
