---From a box to a sandbox that is ready for commands.
local design = require("sbx.design")
local namespace = require("sbx.namespace")
local overlay = require("sbx.overlay")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local user = require("sbx.user")

local M = {}

---A sandbox, and what was made for it.
---@class sbx.Launch
---@field sandbox sbx.Sandbox
---@field cgroup? sbx.Cgroup
---@field scratch? sbx.Temporary
---@field changeset? sbx.Changeset
---@field endings (fun(): string?)[]
---@field services sbx.Service[]
---@field notes { path: string, text: string }[]
---@field layout sbx.Layout
local Launch = {}
Launch.__index = Launch

---Ends the services. Call it once every command is dead.
---@param unreaped? boolean for a program that is about to exit
---@return string[] lines what they have to say
function Launch:finish_services(unreaped)
  local lines, own = {}, {}
  for _, service in ipairs(self.services) do
    service:release()
  end
  while self.endings[1] do
    own[#own + 1] = table.remove(self.endings)()
  end
  for index = #self.services, 1, -1 do
    for line in table.remove(self.services, index):close(unreaped):gmatch("%Z+") do
      lines[#lines + 1] = line
    end
  end
  return table.move(own, 1, #own, #lines + 1, lines)
end

---Ends every process, and removes what was made.
function Launch:close()
  for _, part in ipairs({ "sandbox", "cgroup", "scratch" }) do
    if self[part] then
      self[part]:close()
    end
  end
  self:finish_services()
  local changeset <close> = self.changeset
  if changeset and changeset.record.running then
    changeset:end_run()
    changeset:remove_if_spent()
  end
end
Launch.__close = Launch.close

---Puts the throwaway layer on disk, if it was asked for there or memory cannot hold one.
---@param launch sbx.Launch
---@param box sbx.Box
local function place_layer(launch, box)
  local is_used = false
  for _, rule in pairs(box.rules) do
    is_used = is_used or rule.layer == box.layer
  end
  local in_memory = overlay.fits(nil, box.nesting) and overlay.fuse_mode ~= "whole"
  if is_used and not box.layer.directory and (box.on_disk or not in_memory) then
    launch.scratch = require("sbx.placement").throwaway(box)
  end
  local lender = is_used and box.layer or box.cache_layer
  if lender and not in_memory and not design.denies_mounts(box) then
    require("sbx.placement").lend(box, lender --[[@as sbx.Layer]])
  end
end

---@param launch sbx.Launch
---@param limits sbx.Limits
---@param plan sbx.Plan
local function enforce(launch, limits, plan)
  local wanted = { memory = limits.memory, pids = limits.pids, cpus = limits.cpus }
  if not next(wanted) then
    return
  end
  local group, message = require("sbx.cgroup").create(launch.sandbox, wanted)
  if group then
    launch.cgroup, plan.cgroups, plan.oom_cgroup = group, group.files, group.oom_cgroup
  elseif user.uid ~= 0 and not (limits.memory or limits.cpus) then
    plan.max_processes = limits.pids -- in a user namespace this counts the sandbox alone
    for _, step in ipairs(plan.steps) do -- the helpers of an overlay count too
      local servers = step.fuse_whole and 1 or step.fuse_lower and 2 or 0
      plan.max_processes = plan.max_processes + servers
    end
  else
    wanted.pids = user.uid == 0 and limits.pids or nil
    problem.throw({
      message = ("cannot enforce --%s: %s"):format(
        table.concat(paths.sorted(wanted), " and --"),
        message
      ),
      advice = require("sbx.advice").on_limits(message or ""),
    })
  end
end

---@param result any
---@param message? string
---@param code? string
local function explained(result, message, code)
  if not result then
    local advice = require("sbx.advice").on_start(message or "", code)
    problem.throw({ message = message or "", code = code, advice = advice })
  end
  return result
end

---@param launch sbx.Launch
---@param box sbx.Box
---@param afterwards? fun(sandbox: sbx.Sandbox)
local function start_services(launch, box, afterwards)
  if launch.changeset then
    require("sbx.changeset.run").note_view(launch.changeset, box, launch.layout)
  end
  for index, begin in ipairs(box.services) do
    local serve, handle = begin(launch.sandbox)
    local _ <close> = handle
    launch.services[index] = problem.check(require("sbx.core.service").start(function(leash)
      return table.concat(serve(leash) or {}, "\0")
    end, launch.sandbox, handle and handle:fd()))
  end
  if afterwards then
    afterwards(launch.sandbox)
  end
end

---@param layout sbx.Layout
---@param step sbx.Step
---@param event sbx.Event
local function explain_skipped(layout, step, event)
  if step.op == "proc" then
    layout:remark("/proc is the container's, with its process numbers, as parts of it are masked")
  elseif event.code ~= 0 then
    layout:remark("%s is served through fuse-overlayfs, as the kernel refuses it", step.target)
  elseif step.fallback and event.error ~= "ENOENT" then
    local obstacle = event.error == "EINVAL" and overlay.fuse_obstacle()
    local cure = obstacle and ". With fuse-overlayfs it would not be, but " .. obstacle or ""
    layout:note(step.source, "%s; it is read-only%s", event.message, cure)
  else
    layout:note(step.source or step.target, "%s", event.message)
  end
end

---@param launch sbx.Launch
---@param box sbx.Box
---@param meanwhile? fun(sandbox: sbx.Sandbox)
local function start(launch, box, meanwhile)
  launch.sandbox = explained(namespace.start(design.namespaces(box)))
  launch.changeset = box.keeping and require("sbx.changeset.run").begin(box, box.keeping) or nil
  for _, prepare in ipairs(box.preparations) do
    prepare()
  end
  if box.confined then
    if not design.scopes_sockets(box) then
      require("sbx.confine.sockets").mask(box)
    end
    box:service(function(sandbox)
      return require("sbx.confine.guard").start(box, sandbox)
    end)
  end
  place_layer(launch, box)
  local plan, layout = design.plan(box, launch.sandbox:pid())
  if launch.changeset then
    box.held[#box.held + 1] = launch.changeset.lock
  end
  plan.hold = {}
  for index, lock in ipairs(box.held) do
    plan.hold[index] = lock:fd()
  end
  enforce(launch, box.limits, plan)
  launch.notes, launch.layout = layout.notes, layout
  local failure
  local skipped = explained(launch.sandbox:build(plan, function()
    -- If init fails, its reason is the one to give.
    failure = select(2, pcall(start_services, launch, box, meanwhile))
  end))
  if failure then
    error(failure, 0)
  end
  for _, event in ipairs(skipped) do
    explain_skipped(layout, plan.steps[event.id], event)
  end
end

---@param box sbx.Box
---@param meanwhile? fun(sandbox: sbx.Sandbox) runs while init builds the view
---@return sbx.Launch
function M.start(box, meanwhile)
  local launch = setmetatable({ services = {}, endings = box.endings }, Launch)
  local ok, failure = pcall(start, launch, box, meanwhile)
  if not ok then
    launch:close()
    error(failure, 0)
  end
  return launch
end

return M
