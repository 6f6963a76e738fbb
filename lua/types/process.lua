---@meta sbx.core.process

---@class sbx.Helper
---@field argv string[]
---@field env? string[] ours by default
---@field cwd? string
---@field input? string
---@field terminal? boolean it writes to the terminal, and nothing is captured

---@class sbx.HelperResult
---@field code integer
---@field stdout string
---@field stderr string

---@class sbx.core.process
---@field ids fun(): integer, integer, integer uid, gid and pid
---@field cwd fun(): string?, string?, string?
---@field environ fun(): string[]
---@field now fun(): integer nanoseconds since 1970
---@field wait fun(milliseconds: integer, ...: integer): boolean, boolean, boolean which are readable
---@field read fun(fd: integer): string? what has come; nil at the end
---@field run fun(helper: sbx.Helper): sbx.HelperResult?, string?, string?
local process = {}

return process
