---@meta sbx.namespace

---The namespace primitive: a set of namespaces, with an init that runs commands in them.
---@class sbx.namespace
local namespace = {}

---Makes mount and PID namespaces, and those that are asked for. With `root`, the user appears as
---root in the user namespace.
---@param namespaces { user?: boolean, uts?: boolean, ipc?: boolean, network?: boolean, root?: boolean }
---@return sbx.Sandbox? sandbox, string? err, string? code
function namespace.start(namespaces) end

---Whether this process can do without a user namespace.
---@return boolean
function namespace.may_administer() end

---The kernel's Landlock version, or 0.
---@return integer
function namespace.landlock() end

---@class sbx.Step
---@field op string
---@field target string
---@field source? string
---@field text? string
---@field patch? string
---@field upper? string
---@field work? string
---@field mode? integer
---@field uid? integer
---@field gid? integer
---@field mtime? integer nanoseconds
---@field read_only? boolean
---@field devices? boolean
---@field no_exec? boolean
---@field optional? boolean
---@field fallback? boolean
---@field writable? boolean
---@field lasting? boolean
---@field volatile? boolean
---@field fuse_lower? boolean
---@field fuse_whole? boolean
---@field squash? boolean
---@field held? integer

---@class sbx.Plan
---@field steps sbx.Step[]
---@field privileged? boolean
---@field carry_renames? boolean
---@field capabilities? string[]
---@field deny_mounts? boolean
---@field deny_cgroups? boolean
---@field fuse? string[]
---@field scope_abstract? boolean
---@field scope_signals? boolean
---@field scope_sockets? boolean
---@field sockets? string[]
---@field cgroups? string[]
---@field oom_cgroup? string
---@field max_processes? integer
---@field timeout? number
---@field hold? integer[]

---@class sbx.Command
---@field argv string[]
---@field env? string[] as NAME=VALUE
---@field cwd? string
---@field fds? table<integer, integer> ours, by the number that each has in the command
---@field group? "session"|"shared"|"background"|"foreground"
---@field last? boolean the sandbox ends with it
---@field blocked? integer signal N is bit N-1
---@field ignored? integer

---@class sbx.Event
---@field kind "skipped"|"failed"|"unstarted"|"stopped"|"continued"|"exited"
---@field id integer of the command, or of the skipped step
---@field code integer
---@field signal? integer
---@field limit? "time"|"memory"
---@field message? string
---@field error? string

---@class sbx.Sandbox
local Sandbox = {}

---Carries out the plan. Call it once, before any command.
---@param plan sbx.Plan
---@param meanwhile? fun() runs while init works, and may already call `spawn`
---@return sbx.Event[]? skipped, string? err, string? code
function Sandbox:build(plan, meanwhile) end

---@param command sbx.Command
---@return integer? id, string? err, string? code
function Sandbox:spawn(command) end

---@param id integer
---@param signal integer
---@param delivery? "command"|"relay"|"foreground"
---@return boolean? sent, string? err, string? code
function Sandbox:signal(id, signal, delivery) end

---Waits for the next event.
---@return sbx.Event? event, string? err, string? code
function Sandbox:event() end

---Readable when an event is waiting.
---@return integer
function Sandbox:fd() end

---Init's process id.
---@return integer
function Sandbox:pid() end

---Ends every process.
function Sandbox:close() end

---Like `close`, but leaves init unreaped while it takes down the mounts: for a program about to exit.
function Sandbox:abandon() end

return namespace
