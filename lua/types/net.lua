---@meta sbx.core.net

---A socket never blocks: a call that would have to wait returns false.
---@class sbx.Socket
---@field connected fun(self: sbx.Socket): boolean?, string?, string?
---@field accept fun(self: sbx.Socket): sbx.Socket|false|nil, string?, string?
---@field read fun(self: sbx.Socket): string|false|nil, string?, string? "" at the end
---@field write fun(self: sbx.Socket, bytes: string): integer|false|nil, string?, string?
---@field shutdown fun(self: sbx.Socket, way: "read"|"write")
---@field port fun(self: sbx.Socket): integer
---@field fd fun(self: sbx.Socket): integer
---@field reset fun(self: sbx.Socket) closes it so that the peer sees a failure
---@field close fun(self: sbx.Socket)

---A sandbox's own network. `capture` makes every IPv4 address lead to its loopback, and returns a
---socket from which to read the IP packet of each refusal.
---@class sbx.Interior
---@field capture fun(self: sbx.Interior, own_address: string): sbx.Socket?, string?, string?
---@field close fun(self: sbx.Interior)

---@class sbx.Relay
local Relay = {}

---Copies between two sockets, which it takes over. What a muted `inner` says is dropped.
---@param inner sbx.Socket
---@param outer sbx.Socket
---@param muted? boolean
---@return boolean? ok, string? err, string? code
function Relay:join(inner, outer, muted) end

---Has `step` report the descriptor once, when it is ready.
---@param fd integer
---@param writing? boolean
---@return boolean? ok, string? err, string? code
function Relay:watch(fd, writing) end

---@param milliseconds integer -1 for no limit
---@return integer ... the watched descriptors that may be ready
function Relay:step(milliseconds) end

---@return integer pairs, integer sending those whose inner end may have more to say
function Relay:counts() end

function Relay:close() end

---@class sbx.Worker
---@field fd fun(self: sbx.Worker): integer readable once it has exited
---@field output fun(self: sbx.Worker): string, string its stdout and stderr so far
---@field close fun(self: sbx.Worker): boolean kills it, and returns whether it had succeeded

---@class sbx.WorkerCommand
---@field argv string[] the first is a path
---@field env string[]
---@field cwd? string "/" by default

---@alias sbx.Opener
---| fun(address: string, port?: integer, inside?: sbx.Interior): sbx.Socket?, string?, string?

---@class sbx.core.net
---@field listen sbx.Opener
---@field listen_udp sbx.Opener
---@field connect sbx.Opener
---@field listen_at fun(sandbox: sbx.Sandbox, path: string): sbx.Socket?, string?, string?
---@field interior fun(sandbox: sbx.Sandbox): sbx.Interior?, string?, string?
---@field relay fun(): sbx.Relay?, string?, string?
---@field worker fun(command: sbx.WorkerCommand): sbx.Worker?, string?, string?
---@field claim_process fun(): integer readies a service's process; how many files it may open
---@field clock fun(): number seconds that only go forward
---@field address_bytes fun(text: string): string? 4 or 16 of them
---@field random_bytes fun(): string?, string?, string? 16 of them
local net = {}

---Answers one lookup. `decide` returns an IPv4 address, nil for no such name, or false for a
---failure. The name is "" if it could be no host's.
---@param socket sbx.Socket
---@param decide fun(name: string, wants_address: boolean): string|false|nil
---@return boolean found whether a packet was waiting
function net.answer_lookup(socket, decide) end

return net
