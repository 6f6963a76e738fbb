---@meta sbx.core.service

---@class sbx.Service
---@field release fun(self: sbx.Service) tells it to end
---@field close fun(self: sbx.Service, unreaped?: boolean): string ends it, and returns its report

---@class sbx.core.service
local service = {}

---Runs `serve` in a fork of this process. If it raises, the sandbox is ended.
---@param serve fun(leash: integer): string
---@param sandbox sbx.Sandbox
---@param slow? integer a descriptor that takes long to close, which nobody waits for
---@return sbx.Service? service, string? err, string? code
function service.start(serve, sandbox, slow) end

return service
