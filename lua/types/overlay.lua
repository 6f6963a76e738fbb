---@meta sbx.core.overlay

---@class sbx.core.overlay
local overlay = {}

---Whether an ordinary user can keep an upper layer in `directory`, or in memory if that is nil.
---@param directory? string
---@return boolean
function overlay.fits(directory) end

---A new tmpfs that is mounted nowhere.
---@param privileged boolean
---@return sbx.Handle? mount, string? err, string? code
function overlay.memory(privileged) end

---Copies a scanned layer into an empty directory.
---@param diff sbx.Diff
---@param directory string
---@return integer? bare the entries that lost their xattrs
---@return string? err, string? code
function overlay.clone(diff, directory) end

return overlay
