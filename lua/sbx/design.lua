---From a recipe and its arguments to a box, and from that to a plan. It makes nothing.
local Box = require("sbx.box")
local fs = require("sbx.core.fs")
local namespace = require("sbx.namespace")
local options = require("sbx.options")
local overlay = require("sbx.overlay")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local user = require("sbx.user")

local M = {}

---Enough for chown, setuid and a package manager. None of them reaches past the sandbox's files.
local ROOT_CAPABILITIES = {
  "cap_chown",
  "cap_dac_override",
  "cap_fowner",
  "cap_fsetid",
  "cap_kill",
  "cap_setgid",
  "cap_setuid",
  "cap_setpcap",
  "cap_setfcap",
  "cap_net_bind_service",
  "cap_net_raw",
  "cap_sys_chroot",
  "cap_audit_write",
}
local LANDLOCK_SCOPES, LANDLOCK_SOCKETS = 6, 9

---A Landlock rule about sockets also forbids mounts, and so any sandbox inside.
---@param box sbx.Box
---@return boolean
function M.scopes_sockets(box)
  return box.confined and not box.nesting and namespace.landlock() >= LANDLOCK_SOCKETS
end

---@param box sbx.Box
---@return boolean
function M.denies_mounts(box)
  return (user.privileged or box.confined) and not box.nesting
end

---Runs the recipe.
---@param recipe sbx.Recipe
---@param args sbx.Args
---@param cwd string
---@return sbx.Box
function M.describe(recipe, args, cwd)
  local command, fuse = args.command, overlay.fuse_mode
  if fuse and not paths.set_of("on off lower whole")[fuse] then
    problem.raise("SBX_FUSE must be on, off, lower or whole, not '%s'", fuse)
  end
  for _, ancestor in ipairs(recipe:lineage()) do
    command = ancestor.command and ancestor.command(args) or command
  end
  local box = Box.new(cwd, command, recipe.file or recipe.name)
  for _, ancestor in ipairs(recipe:lineage()) do
    if ancestor.configure then
      ancestor.configure(box, args)
    end
  end
  options.take_effect(recipe:all_options(), box, args)
  if not box.rules["/"] then
    problem.raise(
      '%s shows no files; give it extends = "exec", or call box:overlay("/")',
      recipe.file
    )
  end
  for _, validate in ipairs(box.validations) do
    validate()
  end
  -- A sandbox inside needs it once the overlays are too deep for the kernel.
  local dev = box.rules["/dev"]
  if
    dev
    and dev.kind == "tmpfs"
    and not M.denies_mounts(box)
    and fs.rights("/dev/fuse") & 6 == 6
  then
    box.rules["/dev/fuse"] = box.rules["/dev/fuse"]
      or { kind = "bind", read_only = true, devices = true }
  end
  require("sbx.safeguards").add(box, recipe)
  return box
end

---@param box sbx.Box
---@return string[] variables as NAME=VALUE
function M.environment(box)
  local list, set = {}, box.variables
  for _, entry in ipairs(process.environ()) do
    local value = set[entry:match("^[^=]*")]
    if value == nil or value == true then
      list[#list + 1] = entry
    end
  end
  for _, name in ipairs(paths.sorted(set)) do
    if type(set[name]) == "string" then
      list[#list + 1] = name .. "=" .. set[name]
    end
  end
  return list
end

---@param box sbx.Box
---@return table<string, true>
function M.namespaces(box)
  local namespaces = { user = not user.privileged or nil, root = box.as_root or nil }
  for name in pairs(box.namespaces) do
    namespaces[name] = true
  end
  return namespaces
end

---@param box sbx.Box
---@param init? integer
---@return sbx.Plan, sbx.Layout
function M.plan(box, init)
  local places = table.move(box.places, 1, #box.places, 1, {})
  for _, place in ipairs({ "/tmp", "/var/tmp", user.path_variable("TMPDIR") }) do
    places[#places + 1] = paths.resolve(place)
  end
  local host = require("sbx.layout.host").current(init)
  host.as_root, host.live = box.as_root, box.live
  local layout = require("sbx.layout").plan(box.rules, places, host)
  return {
    steps = layout.steps,
    privileged = user.privileged,
    carry_renames = not user.privileged or box.live or box.layer.fuse,
    capabilities = (user.uid == 0 or box.as_root) and ROOT_CAPABILITIES or nil,
    deny_mounts = M.denies_mounts(box),
    -- In a nested user namespace, uid 0 could mount the host's cgroups and own them.
    deny_cgroups = user.uid == 0 and not M.denies_mounts(box),
    fuse = overlay.FUSE_PROGRAMS,
    scope_abstract = namespace.landlock() >= LANDLOCK_SCOPES,
    scope_signals = box.confined and namespace.landlock() >= LANDLOCK_SCOPES,
    scope_sockets = M.scopes_sockets(box),
    sockets = box.sockets[1] and box.sockets,
    timeout = box.limits.timeout,
  },
    layout
end

return M
