---@meta sbx.core.launcher

---@class sbx.core.launcher
---@field dialect string
---@field adopt fun(): integer?, any the client's socket, and a descriptor that tells of its death
---@field receive fun(socket: integer): string?
---@field reply fun(socket: integer, words: string, fd?: integer): boolean?, string?, string?
---@field door fun(sandbox: sbx.Sandbox): integer its handle; see engine/sandbox/door.h
---@field publish fun(name: string, text: string): sbx.Handle?, string?, string? as a file in memory
---@field view fun(sandbox: sbx.Sandbox): sbx.Handle?, string?, string? its root directory
---@field find_regular fun(view: integer, path: string): sbx.Handle?, string?, string?
local launcher = {}

return launcher
