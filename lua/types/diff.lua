---@meta sbx.core.diff

---@alias sbx.ChangeKind "added"|"modified"|"deleted"
---@alias sbx.Progress fun(done: integer, total: integer)

---@class sbx.NodeDetails
---@field parent integer
---@field size integer
---@field type? sbx.FileType in the layer
---@field mode? integer
---@field host_type? sbx.FileType
---@field host_mode? integer
---@field public protected boolean
---@field hidden boolean
---@field replaced boolean

---A layer. After a scan it has a tree of numbered nodes in pre-order, where 0 is "/".
---@class sbx.Diff
local Diff = {}

---@param options { hidden?: string[], protected?: string[], overlays?: string[], steady?: string[] }
---@param progress? sbx.Progress
---@return boolean? ok, string? err, string? code
function Diff:scan(options, progress) end

---@param for_run? boolean
---@return boolean? ok, string? err, string? code
function Diff:settle(for_run) end

---@return boolean? ok, string? err, string? code
function Diff:discard() end

---@param to sbx.Diff gets what is displaced
---@param progress? sbx.Progress
---@return boolean? ok, string? err, string? code
function Diff:apply(to, progress) end

---@return boolean? ok, string? err, string? code
function Diff:sweep() end

---Takes in what is new in a run's layer. Unless the layer is `running`, that run must have ended.
---@param live string
---@param progress? sbx.Progress
---@return boolean? ok, string? err, string? code
function Diff:mirror(live, progress) end

---Takes the selected changes back inside a running sandbox.
---@param sandbox sbx.Sandbox
---@return boolean? ok, string? err, string? code
function Diff:revert(sandbox) end

---@param node integer
---@return string name, integer after the first node that is not below it
---@return sbx.ChangeKind? kind, sbx.FileType type, boolean conflict
function Diff:node(node) end

---@param node integer
---@return sbx.NodeDetails
function Diff:details(node) end

---@param node integer
---@return string
function Diff:path(node) end

---@param node integer
---@param name string
---@return integer?
function Diff:child(node, name) end

---Some of the selected changes as JSON objects, each after a comma.
---@param first integer
---@param project string
---@param quote fun(text: string): string
---@return string rows, integer? next
function Diff:json(first, project, quote) end

---Of the changes at and below a node.
---@param node integer
---@param only_selected? boolean
---@return integer count, integer bytes, integer added, integer deleted
function Diff:total(node, only_selected) end

---@param question "blocking"|"protected"|"setuid"
---@return integer[]
function Diff:find(question) end

---@param names table<string, any>
---@return integer[]
function Diff:named(names) end

---@param node integer
---@param on boolean
---@param alone? boolean without the nodes below it
function Diff:select(node, on, alone) end

---@param node integer
---@param on boolean
---@param alone? boolean
function Diff:force(node, on, alone) end

---Says that the host's change to a node is no work that must be kept.
---@param node integer
function Diff:excuse(node) end

---@param node integer
---@return boolean
function Diff:selected(node) end

---A file's bytes, or a link's text.
---@param node integer
---@param side "layer"|"host"
---@param most integer
---@return string? text, string? err, string? code
function Diff:read(node, side, most) end

---@param directory integer
---@param name string
---@param bytes string
---@return boolean? ok, string? err, string? code
function Diff:write(directory, name, bytes) end

function Diff:close() end

---@class sbx.core.diff
---@field open fun(layer: table): sbx.Diff?, string?, string?
local diff = {}

return diff
