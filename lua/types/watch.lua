---@meta sbx.core.watch

---@class sbx.Watch
---@field add fun(self: sbx.Watch, directory: string): integer?, string?, string?
---@field read fun(self: sbx.Watch): { id: integer, name: string }[]
---@field fd fun(self: sbx.Watch): integer
---@field close fun(self: sbx.Watch)

---@class sbx.core.watch
---@field start fun(): sbx.Watch?, string?, string?
local watch = {}

return watch
