---Only the user's own ids exist in a sandbox, and the kernel lets nothing change a file that has
---others. So where the user works among such files, they are made to seem the user's: by
---fuse-overlayfs, or else by copies.
local paths = require("sbx.path")

local M = {}

local MAX_FILES, MAX_BYTES = 20000, 128 << 20

local PASSIVE = paths.set_of("symlink directory pin")

---The directories from `place` up to the top of the rule that shows it, and that rule, if it is a
---writable overlay.
---@param layout sbx.Layout
---@param place string
---@return string[] way, sbx.Rule?
local function way_up(layout, place)
  local way, shown = {}, false
  local path = place ---@type string?
  while path do
    local rule = layout.rules[path]
    way[#way + 1] = not shown and path or nil
    if rule and rule.kind == "show" then
      shown = true
    elseif rule and not PASSIVE[rule.kind] and (rule.kind == "overlay" or not shown) then
      return way, rule.kind == "overlay" and not rule.read_only and rule.layer and rule or nil
    end
    path = paths.parent(path)
  end
  return way
end

---Adds a rule for each tree that needs other treatment than the one that it lies in.
---@param layout sbx.Layout
---@param places string[]
---@return string? directory the first place's, if it must be copied since there is no FUSE
function M.divide(layout, places)
  local host, uncopied = layout.host, nil
  for index, place in ipairs(places) do
    local way, rule = way_up(layout, place)
    local shared, own
    for _, path in ipairs(rule and way or {}) do
      local stat = host.stat(path)
      shared = host:is_shared(path) and path or shared
      own = stat and host:owns(stat) and path or own
    end
    -- Under --root the user's own trees are spared the slower backend that the system gets.
    local top = shared or host.as_root and own
    if shared and host.fuse_obstacle() then
      uncopied = index == 1 and shared or uncopied
    elseif top and rule then
      layout.squashed[top] = shared and true
      if top ~= way[#way] and not paths.nearest(layout.squashed, paths.parent(top)) then
        layout.rules[top] = { kind = "overlay", layer = rule.layer }
      end
    end
  end
  local project = uncopied and places[1]
  while project and not host.stat(project .. "/.git") do
    project = project ~= uncopied and paths.parent(project) or nil
  end
  return uncopied and (project or places[1])
end

---@param zone sbx.Zone
---@param path string
---@param stat sbx.Stat
local function put_copy(zone, path, stat)
  local host = zone.layout.host
  local step = host:likeness(stat.type, path, "")
  step.mode, step.optional = stat.mode, true
  step.source = stat.type == "file" and path or nil
  step.text = stat.type == "symlink" and host.readlink(path) or nil
  zone:put(path, step)
end

---Puts the user's own copies of the other owners' files below `top` in the overlays' patches.
---@param layout sbx.Layout
---@param top string
function M.copy(layout, top)
  local host, queue, bytes, complete = layout.host, { top }, 0, true
  for _, path in ipairs(queue) do
    local zone = paths.nearest(layout.zones, path)
    local open = zone and zone.layer and (zone.path == path or not layout:claimed(path))
    local stat = open and host.stat(path)
    local foreign = stat and not host:owns(stat) and not zone.made[path]
    if zone and stat and stat.type == "directory" then
      if foreign then
        zone:put_directory(path)
      end
      for _, name in ipairs(paths.sorted(host.list(path) or {})) do
        complete = complete and #queue < MAX_FILES
        queue[#queue + 1] = #queue < MAX_FILES and paths.join(path, name) or nil
      end
    elseif zone and stat and foreign and not path:find("/.git/objects/", 1, true) then
      local fits = bytes + stat.size <= MAX_BYTES
      complete = complete and fits
      if
        fits and (stat.type == "symlink" or stat.type == "file" and host.rights(path) & 4 ~= 0)
      then
        bytes = bytes + stat.size
        put_copy(zone, path, stat)
      end
    end
  end
  if complete then
    layout:remark("copied the files in %s that have another owner or group", top)
  else
    local text = "some files in %s cannot be changed, as they have another owner or group and "
      .. "are too many to copy: %s"
    layout:note(top, text, top, host.fuse_obstacle())
  end
end

return M
