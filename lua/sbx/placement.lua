---Finds a place for a layer where the usual one cannot hold it. The kernel takes no upper layer on
---an overlay, on NFS or on FUSE, nor an ordinary user's on a tmpfs before Linux 6.6.
local fs = require("sbx.core.fs")
local overlay = require("sbx.overlay")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local user = require("sbx.user")

local M = {}

---Where a sandbox shows a part of its own layer's disk, for the sandboxes inside it.
local NESTED = "/run/sbx/layers"

---@param directory string
---@return boolean
local function can_hold(directory)
  return fs.rights(directory) & 3 == 3 and overlay.fits(directory)
end

---A private directory in which layers can outlast their sandbox, if there can be one.
---@return string?
function M.spare_disk()
  if overlay.fuse_mode == "whole" then
    return nil
  elseif can_hold(NESTED) then
    return NESTED
  elseif
    can_hold(paths.parent(user.spare_store) --[[@as string]])
  then
    fs.mkdir(user.spare_store, 448)
    local stat = fs.stat(user.spare_store)
    local is_ours = stat and stat.type == "directory" and stat.uid == user.uid and stat.mode == 448
    return is_ours and paths.resolve(user.spare_store) or nil
  end
end

---Makes `layer` one in memory, which takes fuse-overlayfs where the kernel's tmpfs will not do.
---@param layer sbx.Layer
function M.in_memory(layer)
  layer.fuse = overlay.fuse_mode == "whole" or not overlay.fits() or nil
  local obstacle = layer.fuse and overlay.fuse_obstacle()
  if obstacle then
    problem.throw({
      message = "there is no place for a layer: neither memory nor /var/tmp can hold one here",
      advice = "Mount a directory of ext4, XFS or btrfs on /var/tmp, or use Linux 6.6 or later.\n"
        .. ("fuse-overlayfs would also do, but %s"):format(obstacle),
    })
  end
end

---Places the layer that ends with the sandbox.
---@param box sbx.Box
---@return sbx.Temporary? directory
function M.throwaway(box)
  local candidates = box.on_disk and { box.on_disk }
    or overlay.fuse_mode == "whole" and {}
    or { NESTED, "/var/tmp", "/tmp", box.home }
  ---@cast candidates string[]
  for _, candidate in ipairs(candidates) do
    if can_hold(candidate) then
      local scratch = require("sbx.temporary").make(paths.resolve(candidate), "tree")
      box.layer.directory = scratch.path
      box:hide(scratch.path)
      return scratch
    end
  end
  if box.on_disk then
    problem.raise(
      "cannot keep a layer in %s; give --on-disk=DIR a writable directory on ext4, XFS or btrfs",
      box.on_disk
    )
  end
  M.in_memory(box.layer)
end

---Inside a sandbox every disk is an overlay. If memory will not do either, it lends its own.
---@param box sbx.Box
---@param layer sbx.Layer
function M.lend(box, layer)
  local run = box.rules["/run"]
  if layer.directory and not layer.held and run and run.kind == "tmpfs" then
    local source = layer.directory .. "/work/nested"
    problem.check(fs.remove_tree(source))
    paths.make_private(source)
    for path in pairs(box.rules) do -- what was hidden there is no longer in view
      box.rules[path] = not paths.within(path, NESTED) and box.rules[path] or nil
    end
    box.rules[NESTED] = { kind = "bind", source = source }
  end
end

return M
