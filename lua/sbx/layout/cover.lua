---Covers a directory of the host, and every mount below it, with overlays.
---
---Root gets one overlay for each mount. For anyone else the kernel refuses a lower layer that has
---a mount below it. So each largest mount-free subtree gets an overlay, and the directories above
---them are rebuilt in a skeleton, with copies of their loose files.
local Zone = require("sbx.layout.zone")
local paths = require("sbx.path")

local MAX_COPY = 1 << 20
local MAX_COPIES = 32 << 20

local set_of = paths.set_of

---These show the host's processes, devices or settings, and are left out.
local KERNEL = set_of([[proc sysfs devtmpfs devpts cgroup cgroup2 nsfs mqueue binfmt_misc bpf
  debugfs tracefs securityfs configfs fusectl pstore efivarfs selinuxfs rpc_pipefs nfsd]])
---Nothing in these can change, and no socket in them is live.
local IMAGES = set_of("squashfs erofs iso9660 cramfs romfs")
---A server answers for these, and any look at one, even by an overlay, may wait for ever.
local SERVED = set_of("fuse fuseblk nfs nfs4 cifs smb3 ceph afs lustre coda orangefs")

---@class sbx.Cover
---@field layout sbx.Layout
---@field host sbx.Host
---@field rule sbx.Rule
---@field top string
local Cover = {}
Cover.__index = Cover

---@param path string
---@param mount sbx.Mount
---@param reason? string
function Cover:bind(path, mount, reason)
  local step = { op = "bind", source = path, target = path, read_only = true }
  step.no_exec, step.optional = mount.no_exec or nil, path ~= "/" or nil
  Zone.add(self.layout, "bind", step)
  if reason and self.rule.layer and not self.rule.read_only then
    self.layout:note(path, "%s is read-only: %s", path, reason)
  end
end

---@param path string
---@param mount sbx.Mount
---@param skeleton? boolean
---@return sbx.Zone
function Cover:overlay(path, mount, skeleton)
  local step = { op = "overlay", target = path, no_exec = mount.no_exec or nil }
  step.read_only = self.rule.read_only
  local zone = Zone.add(self.layout, "overlay", step)
  if skeleton then
    zone.skeleton, zone.layer, step.no_exec =
      true, not step.read_only and self.rule.layer or nil, nil
  else
    step.source, zone.layer = path, not mount.read_only and self.rule.layer or nil
    step.optional = path ~= "/" or nil
    step.fallback = step.optional
    local host, layout = self.host, self.layout
    local is_systems = host.as_root and not host:owns(host.stat(path) --[[@as sbx.Stat]])
    -- An overlay on a served filesystem gives ESTALE for a file that an apply has replaced.
    local goes_stale = host.live and zone.layer and SERVED[mount.type:match("^[^.]*")]
    step.fuse_lower = goes_stale and not host.fuse_obstacle() or nil
    step.squash = zone.layer and (is_systems or paths.nearest(layout.squashed, path)) or nil
  end
  return zone
end

---Shows a file that no overlay of the host does: a loose one, or one that is a mount.
---@param zone sbx.Zone
---@param path string
---@param mount sbx.Mount
---@param stat sbx.Stat
function Cover:file(zone, path, mount, stat)
  local layout = self.layout
  local step = self.host:likeness("file", path, "")
  local readable = self.host.privileged
    or (self.host.as_root and self.host.rights(path) << 6 or step.mode) & 256 ~= 0
  local fits = stat.size <= MAX_COPY and layout.copied + stat.size <= MAX_COPIES
  if not readable then
    zone:put(path, step)
  elseif fits and not (mount.read_only and mount.target == path) then
    step.source, step.optional, layout.copied = path, true, layout.copied + stat.size
    zone:put(path, step)
  else
    zone:put_mount_point(path, false)
    self:bind(path, mount, not fits and "it is too large to copy beside a mount" or nil)
  end
end

---Whether a directory has nothing to show and no room for changes, so that a likeness will do.
---@param path string
---@param stat sbx.Stat
---@return boolean
function Cover:is_void(path, stat)
  if self.host.privileged or stat.uid == self.host.uid then
    return false
  end
  local rights = self.host.rights(path)
  if rights & 1 == 0 then
    return true
  end
  local entries = rights & 2 == 0 and stat.links <= 2 and self.host.list(path, 1)
  return entries and next(entries) == nil or false
end

---Goes through a directory that has mounts below it.
---@param zone sbx.Zone
---@param path string
---@param mount sbx.Mount
function Cover:split(zone, path, mount)
  local listed = zone.skeleton and mount.type ~= "autofs"
  local names = listed and self.host.list(path) or {}
  -- A directory may let us through without letting us list it.
  for _, branches in ipairs({ self.host.branches, listed and self.layout.wanted or nil }) do
    for name in pairs(branches[path] or {}) do
      names[name] = names[name] or "unknown"
    end
  end
  for _, name in ipairs(paths.sorted(names)) do
    local child = paths.join(path, name)
    if not self.layout:claimed(child) then
      if mount.type == "autofs" then
        zone:put_directory(path)
        zone:put(child, { op = "directory", target = "" })
      end
      self:entry(zone, child, self.host.at[child] or mount, names[name])
    end
  end
end

---@param zone sbx.Zone
---@param path string
---@param mount sbx.Mount
---@param stat sbx.Stat
function Cover:directory(zone, path, mount, stat)
  local busy, own = self.host.branches[path], mount.target == path or path == self.top
  if zone and zone.skeleton and not (own and mount.read_only) and self:is_void(path, stat) then
    zone:put_directory(path)
  elseif self.host.privileged then
    self:split(own and self:overlay(path, mount) or zone, path, mount)
  elseif busy then
    zone = zone or self:overlay(path, mount, true)
    zone:put_directory(path)
    self:split(zone, path, mount)
  else
    if zone then
      zone:put_mount_point(path, true)
    end
    self:overlay(path, mount)
  end
end

---@param zone any the sbx.Zone above; nil at the top
---@param path string
---@param mount sbx.Mount the one that has `path`
---@param listed_type string
function Cover:entry(zone, path, mount, listed_type)
  local family, skeleton = mount.type:match("^[^.]*"), zone and zone.skeleton
  local served = SERVED[family] and mount.type ~= "fuse.fuse-overlayfs" -- which is local
  local untouched = served and mount.target == path and not self.layout:is_wanted(path)
  if KERNEL[family] or family == "autofs" or untouched then
    if skeleton then
      zone:put_mount_point(path, listed_type ~= "file")
    end
    if untouched then
      self:bind(path, mount, ("it is on %s, which may hang; start in it to write"):format(family))
    elseif family == "autofs" and zone then
      self.layout:note(path, "%s is an automount point: only what is mounted now is there", path)
      self:split(zone, path, mount)
    end
    return
  end

  local stat = self.host.stat(path)
  if not stat then
    return
  elseif stat.type == "directory" and IMAGES[family] and not self.host.branches[path] then
    if skeleton then
      zone:put_mount_point(path, true)
    end
    self:bind(path, mount)
  elseif stat.type == "directory" then
    self:directory(zone, path, mount, stat)
  elseif stat.type == "file" then
    self:file(zone, path, mount, stat)
  elseif stat.type == "symlink" then
    local step = self.host:likeness("symlink", path, "")
    step.text, step.optional = self.host.readlink(path), true
    zone:put(path, step)
  end
end

---@param layout sbx.Layout
---@param path string
---@param rule sbx.Rule
return function(layout, path, rule)
  local cover =
    setmetatable({ layout = layout, host = layout.host, rule = rule, top = path }, Cover)
  cover:entry(nil, path, layout.host:mount_of(path), "directory")
end
