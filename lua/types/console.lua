---@meta sbx.core.console

---@class sbx.Signals
---@field next fun(self: sbx.Signals): integer?
---@field fd fun(self: sbx.Signals): integer
---@field close fun(self: sbx.Signals)

---@class sbx.Terminal
---@field in_foreground fun(self: sbx.Terminal): boolean
---@field reclaim fun(self: sbx.Terminal) takes it back from a job that has ended
---@field prepare fun(self: sbx.Terminal) restores its modes, and drops what was typed ahead
---@field raw fun(self: sbx.Terminal, on: boolean) passes every key on, or restores its modes
---@field read fun(self: sbx.Terminal): string?
---@field size fun(self: sbx.Terminal): integer, integer rows and columns
---@field fd fun(self: sbx.Terminal): integer
---@field close fun(self: sbx.Terminal)

---@class sbx.core.console
---@field signals table<string, integer>
---@field inherited fun(): { fds: table<integer, integer>, blocked: integer, ignored: integer }
---@field watch fun(...: integer): sbx.Signals?, string?, string?
---@field die fun(signal: integer)
---@field stop fun(signal: integer, waker: integer, whole_group: boolean): boolean whether we stopped
---@field terminal fun(): sbx.Terminal?
---@field terminal_name fun(fd: integer): string?
---@field is_terminal fun(fd: integer): boolean
---@field is_controlling fun(fd: integer): boolean
---@field leads_group fun(): boolean
local console = {}

return console
