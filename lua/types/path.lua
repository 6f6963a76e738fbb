---@meta sbx.core.path

---@class sbx.core.path
---@field join fun(directory: string, name: string): string
---@field name fun(path: string): string
---@field within fun(path: string, directory: string): boolean it is `directory` or below it
---@field is_real fun(path: string): boolean it is known to have no link, "." or ".." in it
local core = {}

---@param path string
---@return string? parent nil for "/"
function core.parent(path) end

---The value that `map` has for `path` or else for its nearest ancestor, and that key.
---@generic T
---@param map table<string, T>
---@param path string?
---@return T?, string?
function core.nearest(map, path) end

return core
