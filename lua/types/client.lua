---@meta sbx.core.client

---@class sbx.ClientCommand
---@field argv string[]
---@field cwd? string
---@field env? string[]
---@field input? string
---@field timeout? number
---@field inherit? integer bit N for stream N
---@field rows? integer
---@field columns? integer

---@class sbx.ClientJob
---@field next fun(self: sbx.ClientJob, milliseconds: integer): sbx.JobEvent|false|nil, string?, string?
---@field write fun(self: sbx.ClientJob, data?: string): boolean?, string?, string?
---@field signal fun(self: sbx.ClientJob, number: integer): boolean?, string?, string?
---@field resize fun(self: sbx.ClientJob, rows: integer, columns: integer): boolean?, string?, string?
---@field fd fun(self: sbx.ClientJob): integer
---@field close fun(self: sbx.ClientJob)

---@class sbx.Client
---@field facts fun(self: sbx.Client): { name: string, cwd: string, project: string, command: string[] }
---@field last_code fun(self: sbx.Client, closing: boolean): integer
---@field ask fun(self: sbx.Client, words: string): integer?, string?, string? readable with the answer
---@field answer fun(self: sbx.Client): string?, string?, string?
---@field run fun(self: sbx.Client, command: sbx.ClientCommand): sbx.Result?, string?, string?
---@field spawn fun(self: sbx.Client, command: sbx.ClientCommand): sbx.ClientJob?, string?, string?
---@field close fun(self: sbx.Client) as the death of this process would

---@class sbx.core.client
---@field open fun(how: { recipe: string, cwd?: string, options: string[] }): sbx.Client?, string?, string?
---@field borrow fun(door: string, description: string): sbx.Client?, string?, string?
local client = {}

return client
