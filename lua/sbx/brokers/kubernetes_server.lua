---The Kubernetes broker at work: it judges each request, and hands those that pass to the context's
---`kubectl proxy`, which holds the credentials.
local Tool = require("sbx.network.tool")
local filter = require("sbx.brokers.kubernetes_filter")
local http = require("sbx.network.http")
local json = require("sbx.json")
local net = require("sbx.core.net")
local process = require("sbx.core.process")

---@class sbx.KubeContext
---@field name string
---@field namespace? string
---@field has_path boolean its server's URL has one
---@field key string only the sandbox knows it; any local user could reach the port
---@field proxy? sbx.Worker

---@class sbx.KubeServer
---@field loop sbx.Loop
---@field kubectl sbx.Tool
---@field contexts table<string, sbx.KubeContext> by key
---@field directory string for the proxies' sockets; no sandbox and no other user can see it
local Server = {}
Server.__index = Server

local REQUEST_SECONDS, PARTING_SECONDS, START_SECONDS = 10, 2, 30
local REASONS = { [400] = "BadRequest", [403] = "Forbidden", [503] = "ServiceUnavailable" }

---Answers with a Status, whose message kubectl shows.
---@param client sbx.Socket
---@param code integer
---@param message string
function Server:refuse(client, code, message)
  local body = json.encode({
    apiVersion = "v1",
    kind = "Status",
    status = "Failure",
    code = code,
    reason = REASONS[code],
    message = "sbx: " .. message,
  })
  local head = "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n"
    .. "Connection: close\r\n\r\n"
  local deadline = net.clock() + PARTING_SECONDS
  self.loop:write(client, head:format(code, REASONS[code], #body) .. body, deadline)
  -- To close with a body unread would reset the connection, and lose the answer.
  client:shutdown("write")
  while self.loop:read(client, deadline) do
    self.loop:wait(client:fd(), deadline)
  end
  client:close()
end

---Starts the context's proxy, unless it is running, and waits until it listens.
---@param context sbx.KubeContext
---@return string? path of its socket
---@return string? err
function Server:start_proxy(context)
  local name = context.key:sub(1, 8) -- any user can read a command line
  if context.proxy and not process.wait(0, context.proxy:fd()) then
    return self.directory .. "/" .. name
  elseif context.proxy then
    context.proxy:close()
  end
  local command = self.kubectl:command({
    "proxy",
    "--context=" .. context.name,
    "--unix-socket=" .. name, -- the whole path may be too long for a socket
    "--reject-methods=^[^GH]",
    context.has_path and "--append-server-path" or nil,
  })
  command.cwd, context.proxy = self.directory, nil
  local proxy, message = net.worker(command)
  local deadline = net.clock() + START_SECONDS
  while proxy do
    local ended = process.wait(0, proxy:fd())
    local stdout, stderr = proxy:output()
    if stdout:find("Starting to serve", 1, true) then
      context.proxy = proxy
      return self.directory .. "/" .. name
    elseif ended or net.clock() > deadline then
      proxy:close()
      return nil, ended and Tool.last_words(stderr) or "it did not start in time"
    end
    self.loop:wait(proxy:fd(), net.clock() + 0.01)
  end
  return nil, message
end

---Finds the key in a request, and takes it out. `kubectl get --raw` drops the server's path, so the
---kubeconfig also gives it as a user to impersonate: the one such field that is sent without TLS.
---@param request sbx.HttpRequest
---@param segments string[]
---@return sbx.KubeContext?
function Server:identify(request, segments)
  local by_path, by_header =
    self.contexts[segments[1]], self.contexts[request.headers["impersonate-user"]]
  if by_path then
    table.remove(segments, 1)
  end
  if by_header then
    request.headers["impersonate-user"] = nil
  end
  return by_path or by_header
end

---@param client sbx.Socket
function Server:handle(client)
  local loop = self.loop
  local head = http.read_head(loop, client, net.clock() + REQUEST_SECONDS)
  local request = head and http.parse_request(head)
  local segments = request and filter.split(request.path)
  if not (request and segments) then
    return self:refuse(client, 400, "cannot read this request")
  end
  local context = self:identify(request, segments)
  if not context then
    return self:refuse(
      client,
      403,
      "this port serves one sandbox; there, use $KUBECONFIG, without --as"
    )
  end
  local refused = filter.judge(request, segments)
  if refused then
    return self:refuse(
      client,
      403,
      refused .. " is forbidden: this sandbox may only read from the cluster"
    )
  end
  local path, message = loop:share(context, function()
    return self:start_proxy(context)
  end)
  local proxy
  if path then
    proxy, message = loop:connect({ path })
  end
  if not proxy then
    loop:note("kubectl proxy failed for the context %s: %s", context.name, message)
    return self:refuse(client, 503, "kubectl proxy failed outside; sbx will say why when it ends")
  end
  loop:write(proxy, filter.rewrite(request, segments))
  loop.relay:join(client, proxy, true) -- muted, so that no second request can follow unjudged
end

---Ends the proxies. What one last complained of is how an expired login shows.
function Server:close()
  for _, context in pairs(self.contexts) do
    if context.proxy then
      local _, stderr = context.proxy:output()
      local complaint = stderr:match(".*(getting credentials[^\n]*)")
      if complaint then
        self.loop:note(
          "the context %s needs a new login, outside the sandbox: %s",
          context.name,
          complaint
        )
      end
      context.proxy:close()
    end
  end
end
Server.__close = Server.close

return Server
