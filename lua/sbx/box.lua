---What a recipe's `configure` is given: the description of a sandbox, before anything is made.
---Paths may be relative to the working directory or start with "~". Of two calls about one path
---the later wins.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local user = require("sbx.user")

---@class sbx.Limits: sbx.CgroupLimits
---@field timeout? number seconds

---@class sbx.Box
---@field cwd string
---@field home string
---@field rules table<string, sbx.Rule>
---@field namespaces table<string, true>
---@field limits sbx.Limits
---@field variables table<string, string|boolean> true passes the host's value; false unsets
---@field sockets string[]
---@field layer sbx.Layer where `overlay` puts changes
---@field on_disk string|false the directory in which a throwaway layer goes
---@field command string[]
---@field keeping sbx.Keeping|false
---@field public protected string[] paths whose changes are never applied
---@field announcements (string|fun(): string?)[]
---@field recipe string its name or file
---@field validations fun()[] run when the description is complete
---@field preparations fun()[]
---@field endings (fun(): string?)[] each may give a line to say when the sandbox has ended
---@field held sbx.Handle[] locks that last as long as its processes
---@field confined boolean
---@field nesting boolean
---@field as_root boolean
---@field live boolean its changes may be applied while it runs
---@field secrets_hidden boolean
---@field own_directory string|false a directory on the host that only this sandbox uses
---@field refused table<string, fun(stat: sbx.Stat): boolean> paths to move aside if they appear
---@field checks fun(said: string[])[] what the guard does at the end
---@field hook_paths string[]
---@field cache_layer sbx.Layer|false
---@field found_project sbx.Project|false
---@field services sbx.ServiceStart[]
---@field places string[] where the command is likely to write
---@field own_hosts string[] patterns that are added to any allow-list
---@field offline boolean --no-network was given, which overrides an allow-list
local Box = {}

---@param key string
function Box.__index(_, key)
  return Box[key] or require("sbx.confine")[key] or problem.mistake("a box has no method '%s'", key)
end

local LISTS = [[rules namespaces limits sockets services layer protected announcements validations
  preparations endings held own_hosts refused checks hook_paths]]
local UNSET = [[cache_layer offline on_disk keeping confined nesting secrets_hidden own_directory
  found_project as_root live]]

---@param cwd string
---@param command string[]
---@param recipe string
---@return sbx.Box
function Box.new(cwd, command, recipe)
  ---@type table<string, any>
  local box = { cwd = cwd, home = paths.resolve(user.home), command = command, recipe = recipe }
  box.variables, box.places = { IS_SANDBOX = "1" }, { cwd, box.home }
  for name in LISTS:gmatch("%S+") do
    box[name] = {}
  end
  for name in UNSET:gmatch("%S+") do
    box[name] = false
  end
  return setmetatable(box, Box)
end

---The real path behind one as a person writes it.
---@param path string
---@return string real, table<string, string> links
function Box:resolve(path)
  if type(path) ~= "string" or path == "" or path:find("\0", 1, true) then
    problem.mistake("a path must be a string, neither empty nor with a NUL")
  end
  return paths.resolve(paths.expand(path, self.cwd, self.home), self.home)
end

---The rule that makes the mount in which `path` lies.
---@param path string
---@return sbx.Rule?
function Box:rule_above(path)
  local rule, at = paths.nearest(self.rules, paths.parent(path))
  local passive = rule
    and (
      rule.kind == "show"
      or rule.kind == "symlink"
      or rule.kind == "directory"
      or rule.kind == "pin" and not rule.read_only
    )
  return not passive and rule or at and self:rule_above(at) or nil
end

---Adds work to do on the host just before the sandbox is built. `--debug` leaves it out.
---@param action fun()
function Box:prepare(action)
  self.preparations[#self.preparations + 1] = action
end

---Sets the rule for an existing path, and keeps the links that lead to it.
---@param path string
---@param rule sbx.Rule
---@param types? string what it must be, such as "file or directory"
---@return string real
function Box:add_rule(path, rule, types)
  local real, links = self:resolve(path)
  if types then
    local stat = problem.check(fs.stat(real), real .. " does not exist")
    if not types:find(stat.type, 1, true) then
      problem.raise("%s is a %s, not a %s", real, stat.type, types)
    end
  end
  for link, text in pairs(links) do
    self.rules[link] = self.rules[link] or { kind = "symlink", text = text }
  end
  self.rules[real] = rule
  return real
end

local NAMESPACES = { mount = false, pid = false, uts = true, ipc = true, network = true }

---Gives the sandbox namespaces of its own. It always has "mount" and "pid", and a user namespace
---unless root starts it.
---@param ... "mount"|"pid"|"uts"|"ipc"|"network"
function Box:unshare(...)
  for _, name in ipairs({ ... }) do
    if NAMESPACES[name] == nil then
      problem.mistake("unknown namespace '%s'; there are mount, pid, uts, ipc and network", name)
    end
    self.namespaces[name] = NAMESPACES[name] or nil
  end
end

---Shows the host's directory, and every mount in it, with changes going to the sandbox's layer.
---@param path string
function Box:overlay(path)
  self:add_rule(path, { kind = "overlay", layer = self.layer }, "directory")
end

---Makes the sandbox's layer a changeset, for review when the command ends.
---@param keeping? { name?: string, directory?: string, apply?: "project"|"all" }
function Box:changeset(keeping)
  keeping = keeping or {}
  problem.check_keys(
    "a changeset",
    keeping,
    { name = "string", directory = "string", apply = "string" }
  )
  local directory = keeping.directory and self:resolve(keeping.directory)
  if directory and keeping.name then
    problem.misuse("give either --name or --upper, not both")
  elseif directory and paths.within(self.cwd, directory) then
    problem.misuse("the changes cannot be kept in %s, where the command runs", directory)
  elseif keeping.apply and keeping.apply ~= "project" and keeping.apply ~= "all" then
    problem.mistake('apply must be "project" or "all"')
  end
  self.keeping = { name = keeping.name, directory = directory, apply = keeping.apply }
end

---Has sbx say one line before the command starts.
---@param line string|fun(): string?
function Box:announce(line)
  self.announcements[#self.announcements + 1] = line
end

---Keeps the throwaway layer in `directory` on the host, instead of in memory.
---@param directory string
function Box:layer_on_disk(directory)
  self.on_disk = self:resolve(directory)
end

---Shows the host's own path, read-only.
---@param path string
function Box:read_only(path)
  self:add_rule(path, { kind = "bind", read_only = true }, "file or directory")
end

---Shows the host's own path. Writes there are real.
---@param path string
function Box:writable(path)
  self:add_rule(path, { kind = "bind" }, "file or directory")
end

---Puts an empty directory in memory at `path`.
---@param path string
---@param mode? integer
function Box:tmpfs(path, mode)
  self:add_rule(path, { kind = "tmpfs", mode = mode })
end

---Hides what `path` leads to, by whatever path it is reached. It need not exist.
---@param path string
function Box:hide(path)
  local real = self:resolve(path)
  if real == "/" then
    problem.raise("cannot hide /: no program would be left to run")
  elseif path:find("[*$]") and not fs.stat(real) then
    problem.raise("%s does not exist, and sbx expands no patterns or variables in a path", path)
  end
  self.rules[real] = { kind = "hide" }
end

---Undoes the hiding of `path`, or shows it inside a directory that is hidden or fresh.
---@param path string
function Box:show(path)
  local rule = self.rules[self:resolve(path)]
  if not rule then
    self:add_rule(path, { kind = "show" }, "file or directory")
  elseif rule.kind == "hide" then
    local real = self:add_rule(path, { kind = "show" })
    for other, linked in pairs(self.rules) do
      self.rules[other] = linked.via ~= real and linked or nil
    end
  end
end

---Lets commands connect to a socket of the host.
---@param path string
function Box:socket(path)
  local real = self:add_rule(path, { kind = "bind", read_only = true }, "socket")
  self.sockets[#self.sockets + 1] = real
end

---Gives commands a device, or a directory of them. Its owner and mode cannot be changed.
---@param path string
function Box:device(path)
  self:add_rule(path, { kind = "bind", read_only = true, devices = true }, "device or directory")
end

---Lets an ordinary user appear as root, and write to the system's directories in the overlay.
function Box:root()
  if not user.privileged then
    require("sbx.root").add(self)
  end
end

---Sets a variable. `true` passes the host's value even if it would be withheld; `false` unsets it.
---@param name string
---@param value string|number|boolean
function Box:env(name, value)
  if type(name) ~= "string" or value == nil or type(value) == "table" then
    problem.mistake("box:env takes a name, and a string, true or false")
  elseif not name:find("^[^=%z]+$") then
    problem.raise("'%s' is not the name of a variable", name)
  end
  self.variables[name] = type(value) ~= "boolean" and tostring(value) or value == true
end

---Runs before the first command, and returns the function that serves. That one runs outside, in a
---process of its own, until `leash` is readable. What it returns is said when the sandbox ends.
---A second result is a handle that only the service keeps.
---@alias sbx.ServiceStart fun(sandbox: sbx.Sandbox): sbx.Serve, sbx.Watch?
---@alias sbx.Serve fun(leash: integer): string[]?

---Adds work that goes on beside the sandbox, and ends with it even if sbx is killed.
---@param start sbx.ServiceStart
function Box:service(start)
  self.services[#self.services + 1] = start
end

---Lets commands reach these hosts, and none that is not allowed.
---@param hosts string|sbx.HostDecider a pattern as for --allow-host, or a function that decides
---@param ports? integer[] those that a function is asked about; 443 and 80 by default
function Box:allow_host(hosts, ports)
  require("sbx.network").restrict(self):add(hosts, ports)
end

---Puts the allow-list in force, though it may hold no more than `own_hosts`.
function Box:allow_own_hosts()
  require("sbx.network").restrict(self)
end

---Makes a port of the sandbox's loopback reachable on the host's.
---@param port integer|string or "HOST_PORT:PORT"
function Box:publish(port)
  require("sbx.network").publish(self, port)
end

---Lets commands read from Kubernetes clusters, with no credentials inside.
---@param contexts? string|string[] the current one by default
function Box:kubernetes(contexts)
  require("sbx.brokers.kubernetes").add(self, contexts)
end

---Gives commands read-only AWS credentials, made outside from the user's own.
---@param settings sbx.AwsSettings
function Box:aws(settings)
  require("sbx.brokers.aws").add(self, settings)
end

local LIMIT_READERS = { timeout = "duration", memory = "size", pids = "count", cpus = "cpus" }

---Sets limits, as numbers or as on the command line. Of two values the tighter holds.
---@param limits table<"timeout"|"memory"|"pids"|"cpus", string|number>
function Box:limit(limits)
  for key, given in pairs(limits) do
    local reader = LIMIT_READERS[key]
      or problem.mistake("unknown limit '%s'; there are timeout, memory, pids and cpus", key)
    local value, hint = require("sbx.quantity")[reader](given)
    if not value then
      problem.mistake("%s needs %s, not '%s'", key, hint, given)
    end
    self.limits[key] = math.min(value, self.limits[key] or value)
  end
end

for name, method in pairs(require("sbx.system")) do
  Box[name] = method
end

return Box
