---@meta sbx.core.path

---@class sbx.core.path
---@field join fun(directory: string, name: string): string
---@field name fun(path: string): string
---@field within fun(path: string, directory: string): boolean it is `directory` or below it
---@field is_real fun(path: string): boolean it is known to have no link, "." or ".." in it
local path = {}

return path
