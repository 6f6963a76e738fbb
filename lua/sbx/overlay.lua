---The overlay primitive: a view of the host whose changes go to a layer.
---@class sbx.overlay
local M = {}

local core = require("sbx.core.overlay")
local problem = require("sbx.problem")
local user = require("sbx.user")

---Where changes go: `live/` gets them under their absolute paths, and `work/` is the kernel's.
---@class sbx.Layer
---@field directory? string on the host; without it the layer is in memory
---@field lasting? boolean it is mounted again as it is, over a host that changes; fsync works
---@field kept? boolean someone will read the changes afterwards

---Whether a layer can be kept in `directory`, or in memory if that is nil.
---@param directory? string
---@return boolean
function M.fits(directory)
  return (user.privileged and not directory) or core.fits(directory)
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
