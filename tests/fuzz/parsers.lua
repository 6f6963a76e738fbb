-- Usage: parsers.lua SECONDS SEED
-- Mutates good input for the Lua that reads a sandbox's or a user's text.
require("sbx")
local Allowlist = require("sbx.network.allowlist")
local Proxy = require("sbx.network.proxy")
local filter = require("sbx.brokers.kubernetes_filter")
local http = require("sbx.network.http")
local problem = require("sbx.problem")

local SEEDS = {
  "GET /api/v1/namespaces/a/pods/b/log?follow=true HTTP/1.1\r\nHost: a\r\nAccept: */*",
  "GET /api/v1/watch/namespaces/a/secrets HTTP/1.1\r\nUser-Agent: a",
  "GET /api/v1/namespaces/a/pods/b/exec HTTP/1.1\r\nAccept: a",
  "https://me:pw@*.example.com:443/a, 192.0.2.1 git@example.org:a",
  "http://me:p%40@[::1]:3128/",
}
local PIECES =
  { "/", "..", "%2f", "%", "%73", "\r", "\n", "\0", " ", ":", "?", "#", "*", "watch/", "secrets" }

local function mutate(text)
  for _ = 1, math.random(4) do
    local at = math.random(0, #text)
    local choices = { PIECES[math.random(#PIECES)], string.char(math.random(0, 255)), "" }
    local piece = choices[math.random(#choices)]
    text = text:sub(1, at) .. piece .. text:sub(at + math.random(3))
  end
  return text
end

local function allowed(head)
  local request = http.parse_request(head)
  local segments = request and filter.split(request.path)
  return segments and not filter.judge(request, segments) and filter.rewrite(request, segments)
end

local function check(text)
  local sent = allowed(text)
  if sent then
    local head, rest = sent:match("^(.-)\r\n\r\n(.*)$")
    assert(rest == "" and not head:gsub("\r\n", ""):find("[\0\r\n]"), "more than one request")
    assert(allowed(head) == sent, "what is sent reads differently")
    local path = http.unescape(head:match("^%u+ ([^? ]*)"))
    assert(not path:gsub("/namespaces/[^/]+/", "/"):find("^/api/v1/secrets%f[/\0]"), "a Secret")
    assert(not path:find("^/api/v1/namespaces/[^/]+/pods/[^/]+/exec"), "an exec")
  end
  -- These may refuse with a problem, which `attempt` catches, but must not fail in any other way.
  local list = Allowlist.new()
  problem.attempt(list.add, list, text)
  for _, rule in ipairs(list.rules) do
    assert(rule.host:find("^[a-z0-9_.-]+$"), "a host that is not plain text")
  end
  local proxy = problem.attempt(Proxy.from, function()
    return (text:gsub("\0", "")) -- no variable can hold one
  end)
  if proxy then
    proxy:serves("192.0.2.1", 80)
  end
end

math.randomseed(tonumber(arg[2]))
local runs = 0
while os.clock() < tonumber(arg[1]) do
  local text = mutate(SEEDS[math.random(#SEEDS)])
  local ok, failure = pcall(check, text)
  if not ok then
    error(("%s, on %q"):format(failure, text))
  end
  runs = runs + 1
end
print(("Done %d runs"):format(runs))
