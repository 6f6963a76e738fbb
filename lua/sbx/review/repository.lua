---A changed git directory, seen as refs and an index instead of as files.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local text = require("sbx.text")

---@class sbx.Repository
---@field changes sbx.Changes
---@field diff sbx.Diff
---@field node integer
---@field path string on the host
---@field ours table<string, string|false> the refs that the sandbox has changed; false if deleted
---@field ref_nodes table<string, integer> their loose files
---@field host_packed table<string, string>
---@field sha256 boolean
local Repository = {}
Repository.__index = Repository

local MAX_FILE = 256 << 20
local MAX_REFS_SHOWN = 6

---@param packed string?
---@return table<string, string>
local function parse_packed(packed)
  local refs = {}
  for id, name in ("\n" .. (packed or "")):gmatch("\n(%x+) (refs/[^\n%z]+)") do
    refs[name] = id
  end
  return refs
end

---The node of a path in the git directory, if the scan has it.
---@param relative string
---@return integer?
function Repository:find(relative)
  return self.changes:find(relative, self.node)
end

---The sandbox's version of a file, if it has changed it; false if it has deleted it.
---@param node integer?
---@return string|false|nil
function Repository:changed_text(node)
  local _, _, kind, type = self.diff:node(node or 0)
  if kind and type == "file" then
    return kind ~= "deleted" and self.diff:read(node --[[@as integer]], "layer", MAX_FILE) or false
  end
end

---@param name string
---@return string?
function Repository:host_loose(name)
  local is_plain = not name:find("..", 1, true)
  return is_plain and (fs.read(self.path .. "/" .. name, 4096) or ""):match("^%x+%f[%s%z]") or nil
end

---@param name string
---@return string?
function Repository:host_ref(name)
  return self:host_loose(name) or self.host_packed[name]
end

---@return string? branch, string? id
function Repository:host_head()
  local head = fs.read(self.path .. "/HEAD", 4096) or ""
  local branch = head:match("^ref: (%S+)")
  return branch, branch and self:host_ref(branch) or self:host_loose("HEAD")
end

function Repository:read_refs()
  local packed_text = self:changed_text(self:find("packed-refs"))
  local packed = packed_text == nil and self.host_packed or parse_packed(packed_text or "")
  for _, refs in ipairs(packed_text ~= nil and { packed, self.host_packed } or {}) do
    for name in pairs(refs) do
      self.ours[name] = self:host_loose(name) or packed[name] or false
    end
  end
  local top = self:find("refs")
  for node, path in self.changes:walk(top or 0, not top) do
    local loose = self:changed_text(node)
    local name = path:sub(#self.path + 2)
    if loose ~= nil and not (loose and loose:find("^ref:")) then
      self.ours[name] = loose and loose:match("^%x+%f[%s%z]") or packed[name] or false
      self.ref_nodes[name] = node
    end
  end
  for name, id in pairs(self.ours) do
    if id == (self:host_ref(name) or false) then
      self.ours[name] = nil
    end
  end
end

---@param changes sbx.Changes
---@param node integer
---@return sbx.Repository
function Repository.new(changes, node)
  local self = { changes = changes, diff = changes.diff, node = node, ours = {}, ref_nodes = {} }
  self.path = changes.diff:path(node)
  self.host_packed = parse_packed(fs.read(self.path .. "/packed-refs"))
  self.sha256 = (fs.read(self.path .. "/config") or ""):find("objectformat%s*=%s*sha256") ~= nil
  setmetatable(self, Repository):read_refs()
  return self
end

---Asks git about the objects of both sides. The sandbox's are lent only if they are plain files.
---@param words string[]
---@return string?
function Repository:ask(words)
  local objects, top = { self.path .. "/objects" }, self:find("objects")
  local plain = top and self.diff:details(top).type == "directory"
  for node, path in self.changes:walk(top or 0, not top) do
    local type = self.diff:details(node).type or "file"
    plain = plain and (type == "file" or type == "directory") and not path:find("/alternates$")
  end
  objects[2] = plain and self.changes.changeset.directory .. self.path .. "/objects" or nil
  return self.changes:git():ask(words, { objects = objects, sha256 = self.sha256 })
end

---How many commits only `old` has, and how many only `new` has.
---@param old string?
---@param new string
---@return integer? lost, integer? gained
function Repository:distance(old, new)
  local counts =
    self:ask({ "rev-list", "--left-right", "--count", old and old .. "..." .. new or new })
  local lost, gained = (counts or ""):match("(%d+)%s+(%d+)")
  return math.tointeger(lost), math.tointeger(gained)
end

---@param name string
---@return string
function Repository.short(name)
  return (
    name
      :gsub("^refs/heads/", "")
      :gsub("^refs/tags/", "tag ")
      :gsub("^refs/remotes/", "")
      :gsub("^refs/", "")
  )
end

---@param name string
---@return string
function Repository:describe_ref(name)
  local old, new = self:host_ref(name), self.ours[name]
  if not new then
    return "deleted"
  elseif not name:find("^refs/heads/") then
    return old and "moved" or "new"
  end
  local lost, gained = self:distance(old or select(2, self:host_head()), new)
  local parts = { not old and "new branch" or nil }
  parts[#parts + 1] = gained and gained > 0 and text.count(gained, "new commit") or nil
  parts[#parts + 1] = old and lost and lost > 0 and text.count(lost, "commit") .. " dropped" or nil
  return #parts > 0 and table.concat(parts, ", ") or "moved"
end

---What happened, as phrases such as "main: 1 new commit".
---@return string[]
function Repository:describe()
  local _, _, kind = self.diff:node(self.node)
  if kind == "deleted" then
    return { "the whole repository" }
  end
  local phrases, names = { kind == "added" and "new repository" or nil }, paths.sorted(self.ours)
  for index = 1, math.min(#names, MAX_REFS_SHOWN) do
    phrases[#phrases + 1] = Repository.short(names[index])
      .. ": "
      .. self:describe_ref(names[index])
  end
  if #names > MAX_REFS_SHOWN then
    phrases[#phrases + 1] = text.count(#names - MAX_REFS_SHOWN, "more ref")
  end
  local head = not kind and self:changed_text(self:find("HEAD"))
  if head then
    local branch = head:match("^ref: (%S+)")
    phrases[#phrases + 1] = branch and "switched to " .. Repository.short(branch) or "HEAD detached"
  elseif #phrases == 0 then
    local staged = self:changed_text(self:find("index")) ~= nil
    phrases[1] = staged and "staged changes" or text.count(self.diff:total(self.node), "file")
  end
  return phrases
end

return Repository
