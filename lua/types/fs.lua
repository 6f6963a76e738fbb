---@meta sbx.core.fs

---@alias sbx.FileType "file"|"directory"|"symlink"|"fifo"|"socket"|"device"|"unknown"

---@class sbx.Stat
---@field type sbx.FileType
---@field mode integer
---@field uid integer
---@field gid integer
---@field size integer
---@field links integer
---@field ctime integer
---@field mtime integer nanoseconds

---@class sbx.Handle
---@field fd fun(self: sbx.Handle): integer
---@field close fun(self: sbx.Handle)

---@class sbx.core.fs
---@field stat fun(path: string, follow?: boolean): sbx.Stat?
---@field inode fun(path: string): integer 0 if it is absent
---@field rights fun(path: string): integer what we may do, as the bits of rwx
---@field list fun(path: string, most?: integer): table<string, sbx.FileType>?, string?, string?
---@field readlink fun(path: string): string?
---@field glob fun(pattern: string): string[]
---@field mkdir fun(path: string, mode?: integer): boolean?, string?, string?
---@field rename fun(from: string, to: string, swap?: boolean): boolean?, string?, string?
---@field symlink fun(path: string, text: string): boolean?, string?, string?
---@field chmod fun(path: string, mode: integer): boolean?, string?, string?
---@field chown fun(path: string, uid: integer, gid: integer): boolean?, string?, string?
---@field now fun(): integer a time before that of any change to a file from now on
---@field await_tick fun(time: integer) waits until any change to a file is dated after `time`
---@field remove_tree fun(path: string): boolean?, string?, string?
---@field read fun(path: string, most?: integer): string?, string?, string?
---@field write fun(path: string, text: string, way?: "setting"|"durable"): boolean?, string?, string?
---@field lock fun(path: string): sbx.Handle?, string?, string? fails with EAGAIN if it is held
local fs = {}

return fs
