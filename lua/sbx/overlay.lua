---The overlay primitive: a view of the host whose changes go to a layer.
---@class sbx.overlay
local M = {}

local core = require("sbx.core.overlay")
local fs = require("sbx.core.fs")
local problem = require("sbx.problem")
local user = require("sbx.user")

---Where changes go: `live/` gets them under their absolute paths, and `work/` is the kernel's.
---@class sbx.Layer
---@field directory? string on the host; without it the layer is in memory
---@field lasting? boolean it is mounted again as it is, over a host that changes; fsync works
---@field kept? boolean someone will read the changes afterwards
---@field held? integer it is the mount at this place in the plan's `hold`, and not at `directory`
---@field fuse? boolean fuse-overlayfs writes it, since the kernel cannot

---"off", or what fuse-overlayfs is to serve even without need: "lower" or "whole".
M.fuse_mode = (os.getenv("SBX_FUSE") or ""):lower():match("%S+")

---Not looked for on PATH: it runs with the host's files in view, so no sandbox may have written it.
M.FUSE_PROGRAMS = M.fuse_mode == "off" and {}
  or {
    "/usr/local/bin/fuse-overlayfs",
    "/usr/bin/fuse-overlayfs",
    "/run/current-system/sw/bin/fuse-overlayfs",
  }

---Why fuse-overlayfs cannot be used, with what to do; or nil if it can.
---@return string?
function M.fuse_obstacle()
  if M.fuse_mode == "off" then
    return "SBX_FUSE is off; unset it"
  elseif not fs.stat("/dev/fuse") then
    return "there is no /dev/fuse; load the fuse module, or give a container --device /dev/fuse"
  elseif fs.rights("/dev/fuse") & 6 ~= 6 then
    return "you may not open /dev/fuse; allow that with: sudo chmod 666 /dev/fuse"
  end
  for _, program in ipairs(M.FUSE_PROGRAMS) do
    if fs.rights(program) & 1 ~= 0 then
      return nil
    end
  end
  return "fuse-overlayfs is not installed; install your system's package of that name"
end

---Whether a layer can be kept in `directory`, or in memory if that is nil.
---@param directory? string
---@param unprivileged? boolean even if we are root
---@return boolean
function M.fits(directory, unprivileged)
  return (user.privileged and not (directory or unprivileged)) or core.fits(directory)
end

---Steps that show `path`, with every mount below it, under overlays.
---@param path string
---@param options? { directory?: string, writes?: string[] } the layer's place; the directories
---that must be writable even below another user's
---@return sbx.Step[]? steps, string? err, string? code
function M.steps(path, options)
  options = options or {}
  problem.check_keys("the overlay's options", options, { directory = "string", writes = "table" })
  return problem.attempt(function()
    local paths = require("sbx.path")
    local directory = options.directory and paths.resolve(options.directory)
    local layer = { directory = directory, kept = directory ~= nil }
    local rules = { [paths.resolve(path)] = { kind = "overlay", layer = layer } }
    local wanted = {}
    for index, place in ipairs(options.writes or {}) do
      wanted[index] = paths.resolve(place)
    end
    return require("sbx.layout").plan(rules, wanted, require("sbx.layout.host").current()).steps
  end)
end

return M
