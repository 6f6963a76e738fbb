---Decides the changes on both sides that are not worth a person's time: histories, logs and caches,
---and git's own files. It does so by editing the changeset, before anything is shown.
local Repository = require("sbx.review.repository")
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")

local M = {}

---In a git directory, the host's version of these stays.
local BOOKKEEPING = {
  "^logs/",
  "^objects/",
  "^refs/remotes/",
  "^info/refs$",
  "^[A-Z_]+_HEAD$",
  "^[A-Z_]+MSG$",
  "^AUTO_MERGE$",
  "^gc%.%a+$",
}

---@param relative string
---@return boolean
local function is_bookkeeping(relative)
  relative = relative:gsub("^worktrees/[^/]+/", "")
  for _, pattern in ipairs(BOOKKEEPING) do
    if relative:find(pattern) then
      return true
    end
  end
  return false
end

---@param repository sbx.Repository
---@param relative string
---@return boolean
local function host_touched(repository, relative)
  local stat = fs.stat(repository.path .. "/" .. relative)
  return stat ~= nil and stat.mtime > repository.changes.changeset.record.since
end

---@param repository sbx.Repository
---@param node integer?
---@return boolean
local function in_conflict(repository, node)
  return node ~= nil and select(5, repository.diff:node(node))
end

---Gives the sandbox's tip of a ref a name of its own.
---@param repository sbx.Repository
---@param name string
---@return boolean kept
local function keep_tip(repository, name)
  local id = repository.ours[name] --[[@as string]]
  local folder = name:match("^(.*)/") --[[@as string]]
  local directory = repository:find(folder)
  if not directory or repository.diff:details(directory).type ~= "directory" then
    return false
  end
  local other = name .. "-sbx"
  for number = 2, math.maxinteger do
    if (repository.ours[other] or repository:host_ref(other) or id) == id then
      break
    end
    other = name .. "-sbx-" .. number
  end
  problem.check(repository.diff:write(directory, paths.name(other), id .. "\n"))
  repository.changes:note(
    ("both sides moved %s: the host's stays, and the sandbox's is kept as %s"):format(
      Repository.short(name),
      Repository.short(other)
    )
  )
  return true
end

---Stashes are the lines of a log, so those of both sides can be kept, the sandbox's on top.
---@param repository sbx.Repository
---@param accept fun(node: integer)
---@return boolean joined
local function join_stashes(repository, accept)
  local ref, log = repository.ref_nodes["refs/stash"], repository:find("logs/refs/stash")
  local ours = repository.ours["refs/stash"] and repository:changed_text(log)
  if not (ref and log and ours) then
    return false
  end
  local joined = fs.read(repository.path .. "/logs/refs/stash") or ""
  for id, rest in ours:gmatch("%x+ (%x+) ([^\n]*\n)") do
    local previous = joined:match(".*%f[^\n%z]%x+ (%x+) ")
    joined = joined:find(" " .. id .. " ", 1, true) and joined
      or joined .. ("%s %s %s"):format(previous or ("0"):rep(#id), id, rest)
  end
  if joined ~= ours then
    problem.check(repository.diff:write(repository.diff:details(log).parent, "stash", joined))
  end
  accept(ref)
  accept(log)
  return true
end

---@param repository sbx.Repository
---@param drop fun(node: integer?)
---@param accept fun(node: integer)
---@return table<string, true> stayed the refs that stay as the host has them
local function reconcile_refs(repository, drop, accept)
  local packed, stayed = repository:find("packed-refs"), {}
  local repacked, all_kept = host_touched(repository, "packed-refs"), true
  for _, name in ipairs(paths.sorted(repository.ours)) do
    local node, ours = repository.ref_nodes[name], repository.ours[name]
    local theirs = repository:host_ref(name)
    -- If the host has packed its refs, their files no longer tell whether it moved them.
    local doubtful = in_conflict(repository, node)
      or repacked and theirs and not repository:host_loose(name)
    local lost, gained
    if doubtful and ours and theirs then
      lost, gained = repository:distance(theirs, ours)
    end
    local loose = node and select(3, repository.diff:node(node)) ~= "deleted"
    local only_packed = lost == 0 and not repository:host_loose(name)
    local goes_ahead = loose
      and (not doubtful or only_packed or name == "refs/stash" and join_stashes(repository, accept))
    local in_use = not ours
      and name == repository:host_head()
      and not repository:changed_text(repository:find("HEAD"))
    if goes_ahead then
      accept(node)
    elseif doubtful or in_use or in_conflict(repository, packed) then
      local needless = not ours or gained == 0 or name:find("^refs/remotes/")
      if needless or keep_tip(repository, name) then
        stayed[name] = true
        drop(node)
        drop(repository:find("logs/" .. name))
      else
        all_kept = false
      end
    end
  end
  if all_kept and in_conflict(repository, packed) then
    drop(packed)
    for _, node in pairs(repository.ref_nodes) do
      drop(select(3, repository.diff:node(node)) == "deleted" and node or nil)
    end
  end
  return stayed
end

---@param repository sbx.Repository
---@param node integer
---@param host_moved boolean the host has checked out another commit
---@return "drop"|"accept"|nil
local function judge_index(repository, node, host_moved)
  local changes, diff = repository.changes, repository.diff
  local function staged(index)
    return changes:git():staged(index or nil, repository.sha256)
  end
  local ours = staged(repository:changed_text(node))
  local theirs = ours and staged(diff:read(node, "host", 256 << 20))
  if not theirs or ours == theirs then
    return theirs and "drop"
  elseif host_moved then
    return "drop"
  elseif not in_conflict(repository, node) then
    return nil
  end
  local project = require("sbx.project").find(changes.changeset.record.cwd)
  ---@type string|false|nil
  local base = project.git == paths.parent(diff:path(node))
    and staged(fs.read(changes.changeset:own("index"), 256 << 20))
  local _, head = repository:host_head()
  local tree = not base and head and repository:ask({ "ls-tree", "-r", "-z", head })
  base = base or tree and tree:gsub("(%d+) %a+ (%x+)\t", "%1 %2 0\t")
  return ours == base and "drop" or theirs == base and "accept" or nil
end

---@param repository sbx.Repository
---@param drop fun(node: integer?)
---@param accept fun(node: integer)
local function reconcile_repository(repository, drop, accept)
  local diff = repository.diff
  local accepted = {}
  local stayed = reconcile_refs(repository, drop, function(node)
    accepted[node] = true
    accept(node)
  end)
  local branch = repository:host_head() or ""
  -- The sandbox's index belongs to a commit that the host will not have checked out.
  local switched = host_touched(repository, "HEAD")
    and next(repository.ours) ~= nil
    and not repository.ours[branch]
    and not repository:changed_text(repository:find("HEAD"))
  local host_moved = stayed[branch] and repository.ours[branch] ~= false or switched
  local busy = host_touched(repository, ".")
  for node, path in repository.changes:walk(repository.node) do
    local name, _, kind, type, conflict = diff:node(node)
    local relative = path:sub(#repository.path + 2)
    local verdict
    if
      name == "index"
      and kind == "modified"
      and relative:gsub("^worktrees/[^/]+/", "") == name
    then
      verdict = judge_index(repository, node, host_moved)
    elseif conflict and type == "directory" and kind ~= "deleted" and relative ~= "" then
      verdict = (is_bookkeeping(relative) or relative:find("^refs/")) and "accept" -- after a gc
    elseif relative:find("^objects/") and kind == "deleted" and busy then
      verdict = "drop" -- the host's new commits may need what a gc inside has pruned
    elseif
      conflict and (is_bookkeeping(relative) or relative:find("^refs/") and kind == "deleted")
    then
      verdict = "drop"
    end
    if verdict and not accepted[node] then
      (verdict == "drop" and drop or accept)(node)
    end
  end
end

---@param path string
---@param time integer
---@return boolean
local function has_file_newer(path, time)
  local stat = fs.stat(path)
  for name in pairs(stat and stat.type == "directory" and fs.list(path) or {}) do
    if has_file_newer(path .. "/" .. name, time) then
      return true
    end
  end
  return stat ~= nil and stat.type == "file" and stat.mtime > time
end

---Before an undo. What git has rewritten since the apply goes back to the changeset with the rest.
---@param changes sbx.Changes
---@param top integer a .git
---@param drop fun(node: integer?)
---@param accept fun(node: integer)
local function reconcile_undo(changes, top, drop, accept)
  local undos, root = changes.changeset.record.undos, changes.diff:path(top)
  local built_upon = false
  for name in ("refs packed-refs HEAD index logs worktrees modules"):gmatch("%S+") do
    built_upon = built_upon or has_file_newer(root .. "/" .. name, undos[#undos].time)
  end
  built_upon = built_upon and select(3, changes.diff:node(top)) ~= "deleted"
  for node, path in changes:walk(top) do
    local name, _, kind, _, conflict = changes.diff:node(node)
    if built_upon and kind == "deleted" and path:find("/objects/", #root, true) then
      drop(node) -- what the host has staged or committed since may need them
    elseif conflict and (name == "index" or is_bookkeeping(path:sub(#root + 2))) then
      accept(node)
    end
  end
end

---The git directories in a `.git`: itself, and those of its submodules.
---@param changes sbx.Changes
---@param top integer
---@return sbx.Repository[]
local function repositories_in(changes, top)
  local found = {}
  for node, path in changes:walk(top) do
    local details = (node == top or path:find("/modules/", 1, true)) and changes.diff:details(node)
    if details and details.type == "directory" and details.host_type == "directory" then
      found[#found + 1] = fs.stat(path .. "/objects") and Repository.new(changes, node) or nil
    end
  end
  return found
end

---Selects what is to be discarded, and fills `changes.accepted`.
---@param changes sbx.Changes
---@return boolean any
function M.select_needless(changes)
  local diff, any = changes.diff, false
  local function drop(node)
    if node and select(3, diff:node(node)) then
      diff:select(node, true)
      any = true
    end
  end
  local function accept(node)
    changes.accepted[#changes.accepted + 1] = node
  end
  for _, top in ipairs(changes.noise) do
    for node = top, select(2, diff:node(top)) - 1 do
      local _, _, _, type, conflict = diff:node(node)
      if conflict then
        local settle = type == "directory" and diff:details(node).type and accept or drop
        settle(node)
      end
    end
  end
  for _, top in ipairs(changes.repositories) do
    if changes.undoing then
      reconcile_undo(changes, top, drop, accept)
    end
    for _, repository in ipairs(changes.undoing and {} or repositories_in(changes, top)) do
      reconcile_repository(repository, drop, accept)
    end
  end
  return any
end

return M
