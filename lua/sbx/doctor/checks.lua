---The doctor's checks. Each uses a feature, and raises a problem if it does not do its job.
local advice = require("sbx.advice")
local fs = require("sbx.core.fs")
local namespace = require("sbx.namespace")
local net = require("sbx.core.net")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local user = require("sbx.user")

---@class sbx.Check
---@field name string
---@field feature string
---@field essential? boolean without it, sbx cannot do its main job
---@field standalone? boolean it needs no sandbox
---@field try fun(trial: sbx.Trial): string?, "absent"? a remark; whether there is nothing to try

---@param holds any
---@param message string
---@param fix? string
local function expect(holds, message, fix)
  if not holds then
    problem.throw({ message = message, advice = fix })
  end
end

---Runs a probe that must succeed.
---@param trial sbx.Trial
---@param line string[]
---@param name string
---@param argument? string
---@param fix? string
local function expect_probe(trial, line, name, argument, fix)
  local answer = trial:run(line, trial:probe(name, argument))
  expect(answer == "ok", "inside: " .. answer, fix)
end

---@param trial sbx.Trial
local function try_exec(trial)
  trial.variables.HOME = user.home -- its mounts are the likeliest to be unusual
  expect_probe(trial, { "exec" }, "write", "new")
  expect(not fs.stat(trial:path("new")), "a write reached the host")
  return require("sbx.overlay").fits() and "the layer is in memory"
    or "the layer is on disk, since this kernel's tmpfs cannot hold one"
end

---Much depends on the filesystem that the store is on, so this uses a store beside the real one.
---@param trial sbx.Trial
local function try_run(trial)
  local name, file, parent = "doctor", trial:path("new"), paths.parent(user.store) or "/"
  while not fs.stat(parent) do
    parent = paths.parent(parent) or "/"
  end
  expect(
    fs.rights(parent) & 3 == 3,
    "cannot keep changesets in " .. user.store,
    "Set XDG_STATE_HOME to a directory that you can write."
  )
  local state <close> = require("sbx.temporary").make(paths.resolve(parent), "tree")
  trial.variables.XDG_STATE_HOME = state.path
  local _ <close> = setmetatable({}, {
    __close = function()
      problem.attempt(trial.sbx, trial, { "discard", name })
    end,
  })
  expect_probe(trial, { "run", "--name", name }, "write", "new")
  expect(not fs.stat(file), "a write reached the host before it was applied")
  trial:sbx({ "apply", name })
  expect(fs.read(file), "apply did not make the file")
  trial:sbx({ "undo", name })
  expect(not fs.stat(file), "undo did not remove the file")
  return "changesets go in " .. user.store
end

---@param trial sbx.Trial
local function try_isolate(trial)
  local home = trial.variables.HOME
  paths.make_private(home .. "/.ssh")
  problem.check(fs.write(home .. "/.ssh/id_ed25519", "not a key"))
  expect_probe(trial, { "isolate" }, "write", "new")
  expect(fs.stat(trial:path("new")), "a write in the project did not reach the host")
  trial:run({ "isolate" }, trial:probe("write", home .. "/.profile"))
  expect(not fs.stat(home .. "/.profile"), "a write in the home reached the host")
  local answer = trial:run({ "isolate" }, trial:probe("read", home .. "/.ssh/id_ed25519"))
  expect(answer ~= "ok", "a secret could be read")
end

---@param trial sbx.Trial
local function try_rename(trial)
  paths.make_private(trial:path("old"))
  problem.check(fs.write(trial:path("old/file"), ""))
  expect_probe(trial, { "exec" }, "rename", "old", advice.on_rename())
end

---@param trial sbx.Trial
local function try_proc(trial)
  expect_probe(trial, { "exec" }, "own_proc", nil, advice.MASKED_PROC)
end

local function expect_fuse()
  local obstacle = require("sbx.overlay").fuse_obstacle()
  expect(not obstacle, (obstacle or ""):match("[^;]*"), obstacle and advice.on_fuse(obstacle))
end

---@param trial sbx.Trial
local function try_fuse(trial)
  expect_fuse()
  problem.check(fs.write(trial:path("old"), "the host's"))
  trial.variables.SBX_FUSE = "lower"
  expect_probe(trial, { "exec" }, "write", "old")
  expect(fs.read(trial:path("old")) == "the host's", "a write reached the host")
end

---@param trial sbx.Trial
local function try_root(trial)
  if user.privileged then
    return "you are root already", "absent"
  end
  expect_fuse()
  expect_probe(trial, { "exec", "--root" }, "write", "/etc/" .. paths.name(trial.directory))
end

---The nodes that --gpu would pass, but for those of displays: to open one is to take it.
---@return string[]
local function gpu_nodes()
  local box, nodes = require("sbx.box").new("/", {}, "doctor"), {}
  box:gpu()
  for _, path in ipairs(paths.sorted(box.rules)) do
    for _, node in ipairs(fs.list(path) and fs.glob(path .. "/*") or { path }) do
      local stat = not node:find("/card%d+$") and fs.stat(node)
      nodes[#nodes + 1] = stat and stat.type == "device" and node or nil
    end
  end
  return nodes
end

---@param trial sbx.Trial
local function try_gpu(trial)
  local nodes, opened = gpu_nodes(), {}
  if not nodes[1] then
    return "this host has none", "absent"
  end
  for _, node in ipairs(nodes) do
    local answer = trial:run({ "exec", "--gpu" }, trial:probe("open", node))
    opened[#opened + 1] = answer == "ok" and node or nil
  end
  expect(opened[1], "cannot open " .. table.concat(nodes, ", "), advice.on_device(nodes[1]))
  return table.concat(opened, ", ")
end

---@param trial sbx.Trial
local function try_nesting(trial)
  if user.uid == 0 then
    return "root's commands may not mount, so only an ordinary user can nest", "absent"
  end
  local inner = { trial.program, "exec", "--", table.unpack(trial:probe("write", "new")) }
  local answer = trial:run({ "exec" }, inner)
  expect(answer == "ok", "inside: " .. answer)
end

---@param trial sbx.Trial
local function try_network(trial)
  local listener <close> = problem.check(net.listen("127.0.0.1", 0))
  local address = "127.0.0.1:" .. listener:port()
  local function reaches(...)
    trial:run({ "exec", ... }, trial:probe("connect", address))
    return process.wait(0, listener:fd())
  end
  expect(not reaches("--no-network"), "the host's loopback was reached with --no-network")
  expect(not reaches("--allow-host", "localhost:1"), "a port that was not allowed was reached")
  expect(
    reaches("--allow-host", "localhost:" .. listener:port()),
    "an allowed port was not reached"
  )
end

---@param trial sbx.Trial
local function try_memory(trial)
  expect_probe(trial, { "exec", "--memory=32M" }, "start")
  local killed = problem.attempt(
    trial.run,
    trial,
    { "exec", "--memory=32M" },
    trial:probe("fill", tostring(64 << 20)),
    137
  )
  expect(killed, "a command took more than its limit")
end

---@param trial sbx.Trial
local function try_pids(trial)
  local answer = trial:run({ "exec", "--pids=1" }, trial:probe("fork", trial.program))
  expect(answer == "EAGAIN", "a command made a process beyond its limit")
end

---@param trial sbx.Trial
local function try_cpus(trial)
  local share = tonumber(trial:run({ "exec", "--cpus=0.1" }, trial:probe("spin", "0.04")))
  expect(share and share < 0.5, "a command took more than its limit")
end

---@param abi integer
---@param kernel string
---@return string
local function landlock_advice(abi, kernel)
  if namespace.landlock() == 0 then
    return ("Landlock is off. It takes %s, with landlock in its lsm= boot option."):format(kernel)
  end
  return ("It takes Landlock ABI %d (%s); this kernel has %d."):format(
    abi,
    kernel,
    namespace.landlock()
  )
end

---@param trial sbx.Trial
local function try_abstract_sockets(trial)
  local address = "@" .. paths.name(trial.directory)
  local _ <close> = problem.check(net.listen(address))
  expect(
    trial:run({ "isolate" }, trial:probe("connect", address)) ~= "ok",
    "a command can reach the host's abstract sockets, such as X11's",
    landlock_advice(6, "Linux 6.12 or later")
      .. "\nUntil then, --no-network or --allow-host closes them off."
  )
end

---The socket is moved after it is bound. Like one that appears during a run, it then gets no mask.
---@param trial sbx.Trial
local function try_named_sockets(trial)
  local bound, moved = trial.directory .. "/bound", trial.directory .. "/moved"
  local _ <close> = problem.check(net.listen(bound))
  problem.check(fs.rename(bound, moved))
  expect(
    trial:run({ "isolate" }, trial:probe("connect", moved)) ~= "ok",
    "a confined command can reach a socket that the host makes later in /tmp or the project",
    landlock_advice(9, "a recent Linux") .. "\nUntil then, --private-tmp closes off those in /tmp."
  )
end

local function try_git()
  local result = process.run({ argv = { "git", "--version" } })
  expect(result and result.code == 0, "git cannot be run", advice.install("git"))
  return result and result.stdout:match("[^\n]*")
end

---@type sbx.Check[]
return {
  {
    name = "exec",
    feature = "Sandboxes whose changes are dropped",
    essential = true,
    try = try_exec,
  },
  { name = "run", feature = "Changesets, apply and undo", essential = true, try = try_run },
  { name = "isolate", feature = "Confinement to a project", essential = true, try = try_isolate },
  { name = "rename", feature = "Renaming the host's directories", try = try_rename },
  { name = "proc", feature = "A /proc of the sandbox's own", try = try_proc },
  { name = "fuse", feature = "fuse-overlayfs, for team folders and deep nesting", try = try_fuse },
  { name = "root", feature = "--root", try = try_root },
  { name = "gpu", feature = "--gpu", try = try_gpu },
  { name = "nesting", feature = "A sandbox in a sandbox", try = try_nesting },
  { name = "network", feature = "--no-network and --allow-host", try = try_network },
  { name = "memory", feature = "--memory", try = try_memory },
  { name = "pids", feature = "--pids", try = try_pids },
  { name = "cpus", feature = "--cpus", try = try_cpus },
  {
    name = "abstract-sockets",
    feature = "Closing off abstract sockets",
    try = try_abstract_sockets,
  },
  {
    name = "later-sockets",
    feature = "Closing off sockets made during a run",
    try = try_named_sockets,
  },
  { name = "git", feature = "Patches and merges", standalone = true, try = try_git },
}
