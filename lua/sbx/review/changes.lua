---A changeset's changes as a person thinks of them: in the project or outside it, with a git
---repository as one unit, and with histories, logs and caches set apart.
local known = require("sbx.review.known")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local transfer = require("sbx.changeset.transfer")
local user = require("sbx.user")

---@class sbx.Change
---@field path string
---@field relative? string within the project
---@field kind sbx.ChangeKind
---@field type sbx.FileType
---@field conflict? boolean the host has changed it too
---@field remark? string in a live sandbox: a warning for a person, such as "runs later: git hook"

---@class sbx.Changes
---@field changeset sbx.Changeset
---@field undoing? integer these take an apply back
---@field diff sbx.Diff
---@field project string
---@field home string
---@field noise integer[]
---@field repositories integer[] the nodes of each outermost .git
---@field accepted integer[] conflicts that the sandbox's version may settle
---@field private helper? sbx.Git
local Changes = {}
Changes.__index = Changes

function Changes:close()
  self.diff:close()
  if self.helper then
    self.helper:close()
    self.helper = nil
  end
end
Changes.__close = Changes.close

---@return sbx.Git
function Changes:git()
  self.helper = self.helper or require("sbx.review.git").new()
  return self.helper
end

---@param words string
function Changes:note(words)
  local notes = self.changeset.record.notes
  notes[#notes + 1] = notes[#notes] ~= words and words or nil
end

---The node of a path, if the scan has one.
---@param path string
---@param top? integer what the path is relative to
---@return integer?
function Changes:find(path, top)
  local node = top or 0 ---@type integer?
  for name in path:gmatch("[^/]+") do
    node = node and self.diff:child(node, name)
  end
  return node
end

---The nodes of those paths in a list of words that the scan has.
---@param words string
---@return integer[]
function Changes:find_all(words)
  local nodes = {}
  for word in words:gmatch("%S+") do
    local path = paths.expand(user.relocate(word), self.project, self.home)
    local real = problem.attempt(paths.resolve, path, self.home)
    nodes[#nodes + 1] = self:find(path)
    nodes[#nodes + 1] = real and real ~= path and self:find(real) or nil -- a dotfile manager's link
  end
  return nodes
end

---Iterates over `top` and the nodes below it, with their paths.
---@param top integer
---@param nothing? boolean
---@return fun(): integer?, string
function Changes:walk(top, nothing)
  local diff, node = self.diff, top - 1
  local last = nothing and node or select(2, diff:node(top)) - 1
  return function()
    node = node + 1
    if node <= last then
      return node, diff:path(node)
    end
    return nil, ""
  end
end

---@param path string
---@return string?
function Changes:relative(path)
  return paths.within(path, self.project)
      and (paths.below(path, self.project):match(".(.*)") or ".")
    or nil
end

---@param node integer
---@return sbx.Change?
function Changes:change(node)
  local _, _, kind, type, conflict = self.diff:node(node)
  local path = kind and self.diff:path(node) or ""
  return kind
    and {
      path = path,
      relative = self:relative(path),
      kind = kind,
      type = type,
      conflict = conflict or nil,
    }
end

---The selected changes.
---@return fun(): sbx.Change?
function Changes:each()
  local node, last = 0, select(2, self.diff:node(0)) - 1
  return function()
    while node < last do
      node = node + 1
      local change = self.diff:selected(node) and self:change(node)
      if change then
        return change
      end
    end
  end
end

---The .git that a node is in, or else the node.
---@param node integer
---@return integer
function Changes:unit(node)
  for _, top in ipairs(self.repositories) do
    if node > top and node < select(2, self.diff:node(top)) then
      return top
    end
  end
  return node
end

function Changes:scan()
  local diff = self.changeset:scan(self.undoing, { copy_always = self.changeset.record.copies })
  self.diff, self.noise, self.repositories, self.accepted = diff, {}, {}, {}
  for _, node in ipairs(self:find_all(known.noise)) do
    local path = diff:path(node)
    -- A project that lies in a cache is still a project.
    self.noise[#self.noise + 1] = not paths.within(self.project, path) and node or nil
  end
  local covered = 0
  for _, node in ipairs(diff:named({ [".git"] = true })) do
    local _, after, _, type = diff:node(node)
    if type == "directory" and node >= covered then
      self.repositories[#self.repositories + 1], covered = node, after
    end
  end
end

---Drops the selected changes from the changeset, and scans again.
function Changes:discard()
  problem.check(self.diff:discard())
  self.diff:close()
  self.changeset:settle(self.undoing)
  self.changeset:save()
  self:scan()
end

---Scans, and settles what need not be shown.
function Changes:refresh()
  self:scan()
  if #self.noise + #self.repositories == 0 then
    return
  end
  local reconcile = require("sbx.review.reconcile")
  if reconcile.select_needless(self) then
    self:discard()
    reconcile.select_needless(self)
    self.diff:select(0, false)
  end
end

---@param changeset sbx.Changeset
---@param undoing? boolean scan the latest undo record instead of what is pending
---@return sbx.Changes
function Changes.of(changeset, undoing)
  local record = changeset.record
  local changes =
    { changeset = changeset, project = record.project, home = paths.resolve(user.home) }
  if undoing then
    local undo = record.undos[#record.undos]
      or problem.throw({
        message = ("%s has no apply to undo; one is kept for %d days"):format(
          changeset:name(),
          transfer.UNDO_DAYS
        ),
        code = "ENOENT",
      })
    changes.undoing = undo.id
  end
  setmetatable(changes, Changes):refresh()
  return changes
end

---The node that a path names. Its last part may be a link that has itself changed.
---@param path string absolute, and may have "." and ".."
---@return integer?
function Changes:named(path)
  local plain = "/"
  for name in path:gmatch("[^/]+") do
    plain = name == ".." and (paths.parent(plain) or "/")
      or name == "." and plain
      or paths.join(plain, name)
  end
  return self:find(plain)
    or self:find(paths.join(paths.resolve(paths.parent(plain) or "/"), paths.name(plain)))
end

---The project, with its repository where that lies elsewhere.
---@return string[]
function Changes:project_paths()
  return { self.project, require("sbx.project").find(self.project).common }
end

---Selects the changes at and below some paths, or all of them.
---@param chosen? string[] absolute
---@param strict? boolean a path with no change is an error
function Changes:select(chosen, strict)
  self.diff:select(0, not chosen)
  for _, path in ipairs(chosen or {}) do
    local node = self:named(path)
    if node and self.diff:total(node) > 0 then
      self.diff:select(self:unit(node), true)
    elseif strict then
      local message = ("%s has no change at %s"):format(self.changeset:name(), path)
      problem.throw({ message = message, code = "ENOENT" })
    end
  end
end

---Whether even --force must not settle a conflict, since the host's commits would be lost.
---@param node integer
---@return boolean
function Changes:guards_commits(node)
  local top = self:unit(node)
  local relative = self.diff:path(node):sub(#self.diff:path(top) + 1)
  if
    top ~= node
    and relative:find("/HEAD$")
    and (self.diff:read(node, "host", 4096) or ""):find("^%x+%s*$")
  then
    return true -- detached
  end
  return top ~= node
    and select(4, self.diff:node(node)) == "file"
    and (relative:find("/objects/") or relative:find("/refs/") or relative:find("/packed%-refs$"))
      ~= nil
end

---Leaves protected paths out of the selection, and returns the conflicts that stand in its way.
---@param force? boolean
---@return integer[] nodes
function Changes:conflicts(force)
  local diff = self.diff
  for _, node in ipairs(diff:find("protected")) do
    diff:select(node, false)
  end
  for _, node in ipairs(self.accepted) do
    diff:force(node, true, true)
    if self.undoing and paths.name(diff:path(node)) == "index" then
      diff:excuse(node) -- it was only refreshed
    end
  end
  for _, node in ipairs(force and diff:find("blocking") or {}) do
    diff:force(node, not self:guards_commits(node), true)
  end
  return diff:find("blocking")
end

---Puts the selected changes on the host, if there is no conflict. Afterwards it needs `refresh`.
---@param force? boolean
---@return integer? count, integer[]? conflicts
function Changes:apply(force)
  local conflicts = self:conflicts(force)
  if #conflicts > 0 then
    return nil, conflicts
  end
  local count = self.diff:total(0, true)
  if count > 0 then
    local record = self.changeset.record
    record.notes = count == self.diff:total(0) and {} or record.notes
    local move = self.undoing and transfer.undo or transfer.apply
    move(self.changeset, self.diff)
  end
  return count
end

return Changes
