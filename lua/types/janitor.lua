---@meta sbx.core.janitor

---@class sbx.Janitor
---@field close fun(self: sbx.Janitor)
---@field release fun(self: sbx.Janitor, unreaped?: boolean) has the removal begin; `close` waits
---for it, unless it is left unreaped by a program that is about to exit

---@class sbx.core.janitor
---@field start fun(path: string, kind: "tree"|"cgroup"): sbx.Janitor?, string?, string?
---@field remove fun(path: string, kind: "tree"|"cgroup"): boolean?, string?, string?
local janitor = {}

return janitor
