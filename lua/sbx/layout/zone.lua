---A zone is one mount in the sandbox, and knows how to put things into the tree that it shows.
---
---An overlay zone has a patch, a small layer over the host's directory, which can add and hide
---entries without more mounts. A skeleton is an overlay zone that is all patch. A fresh zone starts
---empty. A bind zone is the host's own directory, where nothing may be made.
local paths = require("sbx.path")

---@class sbx.Zone
---@field kind "overlay"|"fresh"|"bind"
---@field path string
---@field layout sbx.Layout
---@field step sbx.Step its mount
---@field base? string where its own entries are made
---@field made table<string, string> the op that made each of those
---@field skeleton? boolean
---@field layer? sbx.Layer
---@field changeable? boolean a skeleton has something that the user may write
local Zone = {}
Zone.__index = Zone

---Adds a mount to the layout.
---@param layout sbx.Layout
---@param kind "overlay"|"fresh"|"bind"
---@param step sbx.Step
---@return sbx.Zone
function Zone.add(layout, kind, step)
  local zone = { layout = layout, kind = kind, path = step.target, step = step, made = {} }
  layout.zones[step.target] = zone
  layout:add(step)
  return setmetatable(zone, Zone)
end

---Where the zone's own entry for `path` is made.
---@param path string
---@return string
function Zone:place(path)
  self.base = self.base or self.layout:scratch_name("patch")
  return self.base .. paths.below(path, self.path)
end

---Makes an entry, after its parents.
---@param path string
---@param step sbx.Step its target is filled in
function Zone:put(path, step)
  if path ~= self.path then
    self:put_directory(paths.parent(path) --[[@as string]])
  end
  step.target = self:place(path)
  self.made[path] = step.op
  self.changeable = self.changeable or (step.op ~= "symlink" and (step.mode or 0) & 128 ~= 0)
  self.layout:add(step)
end

---@param path string
function Zone:put_directory(path)
  if not self.made[path] then
    local likeness = self.kind == "overlay" and self.layout.host:likeness("directory", path, "")
    self:put(path, likeness or { op = "directory", target = "" })
  end
end

---Makes sure that something can be mounted at `path`.
---@param path string
---@param is_directory boolean
function Zone:put_mount_point(path, is_directory)
  local from_host = self.kind == "overlay" and not self.skeleton
  if self.kind == "bind" or self.made[path] or (from_host and self.layout.host.stat(path)) then
    return
  end
  self:put(path, { op = is_directory and "directory" or "file", target = "", mode = 365 }) -- 0555
end

---Makes entries of a directory absent from an overlay zone, even if the host only makes them later.
---@param directory string
---@param entries string[] their paths
function Zone:put_whiteouts(directory, entries)
  if self.skeleton then
    return
  end
  local made, stat = self.made, self.layout.host.stat(directory)
  local type = stat and stat.type
    or made[directory]
    or self.layout.inhabited[directory] and "directory"
  if not type then
    return self:put_whiteouts(paths.parent(directory) --[[@as string]], { directory })
  end
  local names, name_of = {}, paths.name
  for index = 1, type == "directory" and #entries or 0 do
    local path = entries[index]
    if not made[path] then
      made[path], names[#names + 1] = "whiteout", name_of(path)
    end
  end
  if names[1] then
    self:put_directory(directory)
    self.layout:add({
      op = "whiteout",
      target = self:place(directory),
      text = table.concat(names, "/"),
    })
    self.step.fallback, self.step.optional = nil, nil -- a plain bind would show it
  end
end

---The kernel cannot copy up another user's directory, so nothing below one could be written.
---Likenesses of those on the way to `path` take their place.
---@param path string?
function Zone:open_way(path)
  local host = self.layout.host
  while path and path ~= self.path do
    local stat = host.stat(path)
    if stat and stat.type == "directory" and not host:owns(stat) then
      return self:put_directory(path)
    end
    path = paths.parent(path)
  end
end

---Completes an overlay zone's mount, once all its entries are known.
function Zone:finish()
  local step, layer = self.step, self.layer
  local changeable = self.changeable or self.layout.host.as_root
  if self.skeleton and not (layer and layer.kept and changeable) then
    -- No change to it has to be recorded, so it can be shown as it is.
    step.op, step.source, step.read_only = "bind", self.base, not layer or nil
    return
  end
  if layer then
    step.upper, step.work = self.layout:layer_directories(layer, self.path)
    step.volatile = layer.directory and not layer.lasting or nil -- or each copy-up syncs
    step.lasting = layer.lasting
  else
    self:put_directory(self.path) -- a read-only overlay needs two layers
  end
  step.patch = self.base
  step.fuse_whole = layer and layer.fuse
  step.fuse_lower = not step.fuse_whole and (step.squash or step.fuse_lower) or nil
end

return Zone
