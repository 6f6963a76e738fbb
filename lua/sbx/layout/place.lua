---The steps that each kind of rule takes.
local Zone = require("sbx.layout.zone")
local cover = require("sbx.layout.cover")
local paths = require("sbx.path")

---@param layout sbx.Layout
---@param path string
---@return boolean
local function is_directory(layout, path)
  local stat = layout.host.stat(path)
  return not stat or stat.type == "directory"
end

---Mounts something made in the scratch area over `path`, read-only.
---@param layout sbx.Layout
---@param above sbx.Zone
---@param path string
---@param step sbx.Step makes it
---@return sbx.Zone
local function mount_made(layout, above, path, step)
  step.target = layout:scratch_name("made")
  layout:add(step)
  above:put_mount_point(path, step.op == "directory")
  local bind = { op = "bind", source = step.target, target = path, read_only = true }
  local zone = Zone.add(layout, "fresh", bind)
  zone.base, zone.made[path] = step.target, step.op
  return zone
end

---In a writable bind, makes each directory on the way to `path` a mount point. One that could be
---renamed would take the protection of `path` away with it.
---@param layout sbx.Layout
---@param zone sbx.Zone
---@param path string
local function pin_parents(layout, zone, path)
  local parent = paths.parent(path) --[[@as string]]
  if zone.kind == "bind" and not zone.step.read_only and parent ~= zone.path then
    pin_parents(layout, zone, parent)
    Zone.add(layout, "bind", { op = "bind", source = parent, target = parent })
  end
end

---How to carry out each kind of rule, given the zone above it.
---@type table<sbx.RuleKind, fun(layout: sbx.Layout, above: sbx.Zone, path: string, rule: sbx.Rule)>
local PLACE = {}

function PLACE.overlay(layout, above, path, rule)
  if above then
    pin_parents(layout, above, path)
    above:put_mount_point(path, true)
  end
  cover(layout, path, rule)
end

function PLACE.open(layout, above, path, rule)
  local host = layout.host
  local shared = above.layer == rule.layer
    and not above.skeleton
    and not host.at[path]
    and not host.branches[path]
  if above.kind == "bind" and not above.step.read_only then
    return -- the user has asked for writes here to go through
  elseif not shared then
    if host.stat(path) then
      PLACE.overlay(layout, above, path, { kind = "overlay", layer = rule.layer })
    elseif above.kind ~= "bind" then
      above:put_mount_point(path, true)
      local zone = Zone.add(layout, "overlay", { op = "overlay", target = path })
      zone.layer = rule.layer
      zone:put_directory(path)
    end
    return
  elseif not host.stat(path) then
    above:put_directory(path)
  end
  above.step.fallback, above.step.optional = nil, nil
  layout:add({ op = "bind", source = ".root" .. path, target = path, writable = true })
end

function PLACE.bind(layout, above, path, rule)
  local source = rule.source or path
  if above then
    if rule.read_only then
      pin_parents(layout, above, path)
    end
    above:put_mount_point(path, is_directory(layout, source))
  end
  local step = { op = "bind", source = source, target = path }
  step.read_only, step.devices = rule.read_only, rule.devices
  Zone.add(layout, "bind", step)
end

function PLACE.tmpfs(layout, above, path, rule)
  if above then
    pin_parents(layout, above, path)
    above:put_mount_point(path, true)
  end
  local step = { op = rule.kind, target = path, mode = rule.mode, read_only = rule.read_only }
  step.fallback = rule.kind == "proc" or nil
  local zone = Zone.add(layout, rule.kind == "tmpfs" and "fresh" or "bind", step)
  zone.base, zone.made[path] = path ~= "/" and path or "", "directory"
end
PLACE.proc, PLACE.devpts = PLACE.tmpfs, PLACE.tmpfs

function PLACE.hide(layout, above, path, rule)
  if rule.mode and layout.host.stat(path) then
    PLACE.tmpfs(layout, above, path, { kind = "tmpfs", mode = rule.mode })
  elseif above.kind == "overlay" and not layout.inhabited[path] then
    above:put_whiteouts(paths.parent(path) --[[@as string]], { path })
  elseif above.kind ~= "fresh" and (above.kind == "overlay" or layout.host.stat(path)) then
    if not rule.optional then
      pin_parents(layout, above, path)
    end
    local op = is_directory(layout, path) and "directory" or "file"
    local mask = { op = op, target = "", mode = op == "file" and 384 or 448 }
    mount_made(layout, above, path, mask).step.optional = rule.optional
  end
end

function PLACE.show(layout, above, path)
  if above.kind ~= "fresh" then
    return
  end
  local outer, at = paths.nearest(layout.rules, paths.parent(path))
  while outer and outer.kind ~= "overlay" and outer.kind ~= "bind" do
    outer, at = paths.nearest(layout.rules, paths.parent(at --[[@as string]]))
  end
  local stat = layout.host.stat(path)
  if not outer or not stat then
    return
  elseif stat.type == "directory" then
    PLACE[outer.kind](layout, above, path, outer)
  elseif stat.type == "file" then
    PLACE.bind(layout, above, path, { kind = "bind", read_only = true })
  end
end

function PLACE.pin(layout, above, path, rule)
  if above.kind ~= "bind" or above.step.read_only or not layout.host.stat(path) then
    return
  end
  pin_parents(layout, above, path)
  if rule.text then
    mount_made(layout, above, path, { op = "symlink", target = "", text = rule.text })
  else
    Zone.add(
      layout,
      "bind",
      { op = "bind", source = path, target = path, read_only = rule.read_only }
    )
  end
end

function PLACE.directory(_, above, path, rule)
  if above.kind == "fresh" and not above.made[path] then
    above:put(path, { op = rule.kind, target = "", mode = rule.mode, text = rule.text })
  end
end
PLACE.symlink = PLACE.directory

function PLACE.likeness(_, above, path)
  if above.kind == "overlay" then
    above:put_directory(path)
  end
end

function PLACE.file(layout, above, path, rule)
  local step = rule.text and { op = "file", text = rule.text, mode = rule.mode }
    or layout.host:likeness("file", rule.source or path, "")
  step.source = not rule.text and (rule.source or path) or nil
  if above.kind == "fresh" or (above.kind == "overlay" and not rule.read_only) then
    above:put(path, step)
  else
    mount_made(layout, above, path, step)
  end
end

return PLACE
