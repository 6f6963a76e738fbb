---Read-only Kubernetes: a made-up kubeconfig inside, which leads to the broker on a loopback port.
local Loop = require("sbx.network.loop")
local Server = require("sbx.brokers.kubernetes_server")
local Tool = require("sbx.network.tool")
local dkjson = require("dkjson")
local fs = require("sbx.core.fs")
local net = require("sbx.core.net")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local setup = require("sbx.brokers.setup")
local temporary = require("sbx.temporary")
local user = require("sbx.user")

local M = {}

local INSIDE = "/run/sbx/kube"
local LOOPBACK = "127.0.0.1"
local MOST_CONNECTIONS = 512

---@class sbx.KubeBroker
---@field files string[] the user's kubeconfigs
---@field known table<string, { namespace?: string, cluster?: string, user?: string }>
---@field plugins table<string, string[]> by user, the program that logs in, if a path names it
---@field servers table<string, string> by cluster
---@field current? string
---@field chosen sbx.KubeContext[]
---@field listener sbx.Socket

---@param box sbx.Box
---@param files string[]
---@return sbx.Tool
local function find_kubectl(box, files)
  local kubectl = Tool.find(box, "kubectl", "the Kubernetes broker")
  kubectl.variables.KUBECONFIG = table.concat(files, ":")
  return kubectl
end

---The files that a path in a kubeconfig may mean. kubectl does not say which kubeconfig had it.
---@param broker sbx.KubeBroker
---@param path? string
---@return string[]
local function meanings(broker, path)
  local found = {}
  for _, file in ipairs(path and broker.files or {}) do
    local candidate = paths.expand(path or "", paths.parent(file) or "/", user.home)
    found[#found + 1] = fs.stat(candidate) and candidate or nil
  end
  return found
end

---@param box sbx.Box
---@param broker sbx.KubeBroker
---@param entry { name: string, user: table }
local function read_user(box, broker, entry)
  for _, field in ipairs({ "client-key", "tokenFile" }) do
    for _, file in ipairs(meanings(broker, entry.user[field])) do
      box:hide(file)
    end
  end
  local command = entry.user.exec and entry.user.exec.command or ""
  broker.plugins[entry.name] = meanings(broker, command:match(".*/.*"))
  for _, word in ipairs(entry.user.exec and entry.user.exec.args or {}) do
    setup.add_named_files(broker.plugins[entry.name], word)
  end
end

---@param box sbx.Box
---@param broker sbx.KubeBroker
local function read_kubeconfig(box, broker)
  local command = find_kubectl(box, broker.files):command({ "config", "view", "--output=json" })
  local result = problem.check(process.run(command --[[@as sbx.Helper]]))
  local config = result.code == 0 and dkjson.decode(result.stdout)
  if type(config) ~= "table" then
    return problem.raise(
      "kubectl cannot read its configuration: %s",
      Tool.last_words(result.stderr)
    )
  end
  broker.current = config["current-context"] ~= "" and config["current-context"] or nil
  for _, entry in ipairs(config.contexts or {}) do
    broker.known[entry.name] = entry.context
  end
  for _, entry in ipairs(config.clusters or {}) do
    broker.servers[entry.name] = entry.cluster.server
  end
  for _, entry in ipairs(config.users or {}) do
    read_user(box, broker, entry)
  end
end

---@param box sbx.Box
---@param broker sbx.KubeBroker
---@param sandbox sbx.Sandbox
---@return fun(leash: integer): string[]
local function start(box, broker, sandbox)
  setup.check_out_of_reach(box, broker.files)
  local server = { kubectl = find_kubectl(box, broker.files), contexts = {} }
  for _, context in ipairs(broker.chosen) do
    setup.check_out_of_reach(box, broker.plugins[broker.known[context.name].user] or {})
    server.contexts[context.key] = context
  end
  local listener = broker.listener
  if box.namespaces.network then
    local inside <close> = problem.check(net.interior(sandbox))
    listener = problem.check(net.listen(LOOPBACK, broker.listener:port(), inside))
    broker.listener:close()
  end
  return function(leash)
    local directory <close> = temporary.make(user.store .. "/.brokers", "tree")
    local loop <close> = Loop.new()
    server.loop, server.directory = loop, directory.path
    local running <close> = setmetatable(server, Server)
    loop:serve(listener, function(client)
      running:handle(client)
    end, MOST_CONNECTIONS)
    loop:run_beside(sandbox, leash)
    return loop.notes
  end
end

---@param box sbx.Box
---@return sbx.KubeBroker
local function prepare(box)
  local broker = { files = {}, known = {}, servers = {}, plugins = {}, chosen = {} }
  local given = os.getenv("KUBECONFIG") or ""
  for file in given:gmatch("[^:]+") do
    broker.files[#broker.files + 1] = setup.conceal(box, file)
  end
  broker.files[1] = broker.files[1] or setup.conceal(box, "~/.kube/config")
  setup.conceal(box, "~/.kube")
  read_kubeconfig(box, broker)
  -- The kubeconfig must name the port before the sandbox's network exists.
  broker.listener = problem.check(net.listen(LOOPBACK, 0))
  paths.make_private(user.store .. "/.brokers") -- the store must exist to be hidden
  box:service(function(sandbox)
    return start(box, broker, sandbox)
  end)
  return broker
end

---@param broker sbx.KubeBroker
---@param name string
local function choose(broker, name)
  name = setup.choose(name, broker.known, "Kubernetes context")
  for _, context in ipairs(broker.chosen) do
    if context.name == name then
      return
    end
  end
  local real = broker.known[name]
  local server = broker.servers[real.cluster]
    or problem.raise("the Kubernetes context '%s' has no cluster; see `kubectl config view`", name)
  broker.chosen[#broker.chosen + 1] = {
    name = name,
    namespace = real.namespace,
    has_path = server:find("//[^/]+/.") ~= nil,
    key = ("%016x%016x"):format((">i8i8"):unpack(problem.check(net.random_bytes()))),
  }
end

---@param broker sbx.KubeBroker
---@return string
local function made_up_config(broker)
  local config = { apiVersion = "v1", kind = "Config", clusters = {}, users = {}, contexts = {} }
  for index, context in ipairs(broker.chosen) do
    local name = context.name
    local url = ("http://%s:%d/%s"):format(LOOPBACK, broker.listener:port(), context.key)
    config.clusters[index] = { name = name, cluster = { server = url } }
    config.users[index] = { name = name, user = { as = context.key } }
    config.contexts[index] =
      { name = name, context = { cluster = name, user = name, namespace = context.namespace } }
    if index == 1 or name == broker.current then
      config["current-context"] = name
    end
  end
  return require("sbx.json").encode(config) .. "\n"
end

---@param box sbx.Box
---@param contexts? string|string[]
function M.add(box, contexts)
  local names = setup.names(contexts, "the contexts")
  local broker = rawget(box, "kube_broker") or prepare(box)
  rawset(box, "kube_broker", broker)
  names[1] = names[1]
    or broker.current
    or problem.raise("kubectl has no current context; name one with --kube-context")
  for _, name in ipairs(names) do
    choose(broker, name)
  end
  box:env("KUBECONFIG", setup.place_config(box, INSIDE, made_up_config(broker)))
  box:env("KUBECACHEDIR", INSIDE .. "/cache")
end

return M
