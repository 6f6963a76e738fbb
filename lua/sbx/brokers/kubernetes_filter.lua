---Which requests may go on to a cluster. Pure functions.
---
---Nothing that a client sent is passed on as it came: a request that is allowed is written anew
---from the parts that were judged, so the server cannot read it in another way.
local http = require("sbx.network.http")

local M = {}

local ABOUT_THE_SERVER =
  { version = true, healthz = true, livez = true, readyz = true, openapi = true }
local READABLE_PARTS = { status = true, scale = true, log = true }
local PART_NAMES =
  { exec = "exec", attach = "attach", portforward = "port-forward", proxy = "proxying" }
local PASSED_HEADERS = { "accept", "accept-encoding", "if-none-match", "user-agent" }

---@param path string
---@return string[]? segments nil if a server might take them to mean another path
function M.split(path)
  local segments = {}
  for encoded in path:gsub("/$", ""):gmatch("/([^/]*)") do
    local segment = http.unescape(encoded)
    if segment:find("^%.?%.?$") or segment:find("[%c/\\%%]") then
      return nil
    end
    segments[#segments + 1] = segment
  end
  return segments
end

---Reads a path as the API server does: GROUP/[watch/][namespaces/NAME/]RESOURCE[/NAME[/PART]].
---@param segments string[]
---@return string? refused
local function judge_path(segments)
  local at = segments[1] == "api" and 3 or segments[1] == "apis" and 4
  if not at then
    return not ABOUT_THE_SERVER[segments[1]] and "a path outside the API" or nil
  elseif segments[at] == "watch" then
    at = at + 1
  end
  if segments[at] == "namespaces" and segments[at + 2] and segments[at + 2] ~= "status" then
    at = at + 2
  end
  local resource, part = (segments[at] or ""):lower(), segments[at + 2]
  if resource == "secrets" then
    return "access to Secrets"
  elseif resource == "proxy" then
    return PART_NAMES.proxy
  elseif part and (not READABLE_PARTS[part] or segments[at + 3]) then
    return PART_NAMES[part] or "that subresource"
  end
  return nil
end

---@param request sbx.HttpRequest
---@param segments string[]
---@return string? refused what it is that may not be done
function M.judge(request, segments)
  local headers = request.headers
  for name in pairs(headers) do
    if name:find("^impersonate") then
      return "impersonation"
    end
  end
  local has_body = headers["transfer-encoding"] or (headers["content-length"] or "0") ~= "0"
  return judge_path(segments)
    or request.method ~= "GET" and request.method ~= "HEAD" and ("a write (%s)"):format(
      request.method
    )
    or headers.upgrade and "a change of protocol"
    or has_body and "a read with a body"
    or nil
end

---@param request sbx.HttpRequest
---@param segments string[]
---@return string
function M.rewrite(request, segments)
  local escaped = {}
  for index, segment in ipairs(segments) do
    escaped[index] = http.escape(segment)
  end
  local lines = {
    ("%s /%s%s HTTP/1.1"):format(request.method, table.concat(escaped, "/"), request.query),
    "Host: localhost",
    "Connection: close",
  }
  for _, name in ipairs(PASSED_HEADERS) do
    lines[#lines + 1] = request.headers[name] and name .. ": " .. request.headers[name]
  end
  return table.concat(lines, "\r\n") .. "\r\n\r\n"
end

return M
