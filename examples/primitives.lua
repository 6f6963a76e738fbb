-- A reviewed sandbox from the five primitives alone, with no recipe. The command can write only in
-- the working directory, has no network, and gets at most 64 processes.
--
--     lua5.4 primitives.lua CHANGESET_DIRECTORY COMMAND...
local sbx = require("sbx")

local project, root = assert(os.getenv("PWD")), sbx.namespace.may_administer()
local changeset <close> = assert(sbx.diff.create(arg[1]))

assert(changeset:record(project, function(layer)
  local sandbox <close> = assert(sbx.namespace.start({ user = not root, network = true }))
  local plan = { privileged = root, deny_mounts = true }

  plan.steps = {
    sbx.mount.bind("/", { source = "/", read_only = true }),
    sbx.mount.proc("/proc", { read_only = root }),
    sbx.mount.bind("/dev/null", { source = "/dev/null", read_only = true, devices = true }),
  }
  local overlay = assert(sbx.overlay.steps(project, { directory = layer }))
  table.move(overlay, 1, #overlay, #plan.steps + 1, plan.steps)

  -- Where a user may make no cgroup, their own namespace's count of processes does as well.
  local group <close>, why = sbx.cgroup.create(sandbox, { pids = 64 })
  assert(group or not root, why)
  plan.cgroups, plan.max_processes = group and group.files, not group and 64 or nil

  assert(sandbox:build(plan))
  local argv = table.move(arg, 2, #arg, 1, {})
  assert(sandbox:spawn({ argv = argv, env = { "PATH=/usr/bin:/bin" }, cwd = project, last = true }))
  print("status " .. assert(sandbox:event()).code)
end))

for _, change in ipairs(assert(changeset:changes())) do
  print(change.kind, (change.relative:gsub("[^ -~]", "?")))
end
