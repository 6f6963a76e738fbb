---The little of HTTP/1.1 that the proxy client and the Kubernetes broker need.
local M = {}

local MOST_HEAD = 32 * 1024

---Reads up to the empty line.
---@param loop sbx.Loop
---@param socket sbx.Socket
---@param deadline number
---@return string? head, string? rest_or_err
function M.read_head(loop, socket, deadline)
  return loop:read_until(socket, "\r?\n\r?\n", MOST_HEAD, deadline)
end

---@class sbx.HttpRequest
---@field method string
---@field path string still encoded
---@field query string with its "?", or ""
---@field headers table<string, string> by name in lower case

---Strict, since the caller acts on it: anything doubtful gives nil.
---@param head string
---@return sbx.HttpRequest?
function M.parse_request(head)
  local lines = (head .. "\n"):gmatch("([^\n]*)\n")
  local method, target = lines():match("^(%u+) (/[!-~]*) HTTP/1%.[01]\r?$")
  if not method then
    return nil
  end
  local request = { method = method, headers = {} }
  request.path, request.query = target:match("^([^?]*)(.*)$")
  for line in lines do
    local name, value = line:match("^([%w_-]+):([\t -~\128-\255]*)\r?$")
    if not name then
      return nil
    end
    name, value = name:lower(), value:match("[^ \t].*") or ""
    request.headers[name] = request.headers[name] and request.headers[name] .. ", " .. value
      or value
  end
  return request
end

---@param text string
---@return string
function M.unescape(text)
  return (
    text:gsub("%%(%x%x)", function(digits)
      return string.char(tonumber(digits, 16))
    end)
  )
end

---@param segment string one part of a path
---@return string
function M.escape(segment)
  return (
    segment:gsub("[^%w._~:@-]", function(byte)
      return ("%%%02X"):format(byte:byte())
    end)
  )
end

local BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

---@param bytes string
---@return string
function M.base64(bytes)
  return (
    bytes:gsub("..?.?", function(group)
      local value, digits = (">I3"):unpack(group .. "\0\0"), ""
      for place = 0, #group do
        local index = (value >> (18 - 6 * place) & 63) + 1
        digits = digits .. BASE64:sub(index, index)
      end
      return digits .. ("="):rep(3 - #group)
    end)
  )
end

return M
