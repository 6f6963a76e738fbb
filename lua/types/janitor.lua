---@meta sbx.core.janitor

---@class sbx.Janitor
---@field close fun(self: sbx.Janitor)
---@field abandon fun(self: sbx.Janitor) like `close` without the wait, for a program about to exit

---@class sbx.core.janitor
---@field start fun(path: string, kind: "tree"|"cgroup"): sbx.Janitor?, string?, string?
---@field remove fun(path: string, kind: "tree"|"cgroup"): boolean?, string?, string?
local janitor = {}

return janitor
