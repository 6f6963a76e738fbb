---The summary of the selected changes: as much as fits, and never without what matters most.
local known = require("sbx.review.known")
local paths = require("sbx.path")
local quantity = require("sbx.quantity")
local text = require("sbx.text")

local M = {}

M.SIGNS = { added = "+", modified = "~", deleted = "-" }
local COLOURS = { ["+"] = "green", ["~"] = "yellow", ["-"] = "red" }
local MAX_CONFLICTS_SHOWN = 10

---From the loosest to the tightest: the most changes in a tree that is listed in full, and how
---many levels of existing directories are opened.
local FOLDINGS = {
  { math.huge, math.huge },
  { 12, math.huge },
  { 3, math.huge },
  { 1, math.huge },
  { 1, 3 },
  { 1, 2 },
  { 1, 1 },
}

---@class sbx.Summary
---@field changes sbx.Changes
---@field diff sbx.Diff
---@field paint fun(colour: string, words: string): string
---@field remarks table<integer, string>
local Summary = {}
Summary.__index = Summary

---@param changes sbx.Changes
---@param path string
---@return string
local function from_home(changes, path)
  local in_home = changes.home ~= "/" and paths.within(path, changes.home)
  return text.printable(in_home and "~" .. paths.below(path, changes.home) or path)
end

---A path as a person would type it from the project.
---@param changes sbx.Changes
---@param path string
---@return string
function M.short(changes, path)
  local relative = changes:relative(path)
  return relative and text.printable((relative:gsub("^~", "./~"))) or from_home(changes, path)
end

---Why the host's entry stands in the way of a change.
---@param diff sbx.Diff
---@param node integer
---@return string
function M.conflict_reason(diff, node)
  local details = diff:details(node)
  return details.hidden and "the host has one that was hidden from the sandbox"
    or details.replaced and "the host removed, replaced or locked this directory"
    or not details.host_type and "the host deleted it"
    or "the host changed it too"
end

---@param node integer
---@param remark string
function Summary:remark(node, remark)
  local count, _, _, deleted = self.diff:total(node, true)
  if count > (remark:find("^runs later") and deleted or 0) then
    self.remarks[node] = self.remarks[node] and self.remarks[node] .. "; " .. remark or remark
  end
end

---@param directory integer?
---@param reason string
---@param unless? string a pattern for names that are harmless
function Summary:remark_entries(directory, reason, unless)
  local node, after = (directory or 0) + 1, directory and select(2, self.diff:node(directory)) or 0
  while node < after do
    local name, next_node = self.diff:node(node)
    if not (unless and name:find(unless)) and not self.remarks[node] then
      self:remark(node, "runs later: " .. reason)
    end
    node = next_node
  end
end

---@param top integer a .git
function Summary:remark_repository(top)
  local diff = self.diff
  local is_new = select(3, diff:node(top)) == "added"
  for node = top + 1, select(2, diff:node(top)) - 1 do
    local name = diff:node(node)
    if name == "hooks" then
      self:remark_entries(node, "git hook", "%.sample$")
    elseif name == "config" or name == "config.worktree" or name == "commondir" then
      local settings = diff:read(node, "layer", 1 << 20) or ""
      local before = not is_new and diff:read(node, "host", 1 << 20) or ""
      if
        name == "commondir"
        or #require("sbx.gitconfig").risky(self.changes:git(), before, settings) > 0
      then
        self:remark(node, "runs later: git settings")
      end
    end
  end
end

---@return integer conflicts
function Summary:find_remarks()
  local changes, diff = self.changes, self.diff
  for _, reason in ipairs(paths.sorted(known.live)) do
    for _, node in ipairs(changes:find_all(known.live[reason])) do
      self:remark(node, "runs later: " .. reason)
    end
  end
  local hooks, at_any_depth = {}, diff:named({ [".envrc"] = true })
  for _, nodes in ipairs({ changes:find_all(known.project_hooks), at_any_depth }) do
    for _, node in ipairs(nodes) do
      hooks[node] = true
    end
  end
  for node in pairs(hooks) do
    self:remark(node, "runs later: tools run it unasked")
  end
  for _, node in ipairs(changes:find_all(known.programs)) do
    self:remark_entries(node, "program on PATH")
  end
  for directory in (os.getenv("PATH") or ""):gmatch("%f[^:%z]/[^:]*") do
    self:remark_entries(changes:find((paths.resolve(directory))), "program on PATH")
  end
  for _, top in ipairs(changes.repositories) do
    self:remark_repository(top)
  end
  for _, node in ipairs(diff:find("setuid")) do
    self:remark(node, "runs later: setuid or setgid")
  end
  local covered = 0
  for _, node in ipairs(diff:find("protected")) do
    if node >= covered then
      self:remark(node, "protected: never applied")
      covered = select(2, diff:node(node))
    end
  end
  for _, node in ipairs(changes.accepted) do
    diff:force(node, true, true)
  end
  local conflicts = diff:find("blocking")
  for index = 1, math.min(#conflicts, MAX_CONFLICTS_SHOWN) do
    self:remark(conflicts[index], "conflict: " .. M.conflict_reason(diff, conflicts[index]))
  end
  return #conflicts
end

---What the summary says after "!", for each path at or below one that it marks.
---@param changes sbx.Changes
---@return table<string, string>
function M.remarks(changes)
  local summary = setmetatable({ changes = changes, diff = changes.diff, remarks = {} }, Summary)
  local by_path = {}
  summary:find_remarks()
  for _, top in ipairs(paths.sorted(summary.remarks)) do
    for _, path in changes:walk(top) do
      by_path[path] = summary.remarks[top]
    end
  end
  return by_path
end

---@param node integer
---@param detail? string what a folded line stands for
---@return string
function Summary:line(node, detail)
  local _, _, kind, type = self.diff:node(node)
  local sign = M.SIGNS[kind] or "~"
  local name = M.short(self.changes, self.diff:path(node)):gsub("/$", "")
    .. (type == "directory" and "/" or "")
  local remark = self.remarks[node]
  return ("  %s %s%s%s"):format(
    self.paint(COLOURS[sign], sign),
    name,
    detail and "  " .. self.paint("dim", detail) or "",
    remark and "  " .. self.paint("red", "! " .. remark) or ""
  )
end

---@param count integer
---@param bytes integer
---@return string
local function amount(count, bytes)
  return text.count(count, "change") .. (bytes > 0 and ", " .. quantity.format_size(bytes) or "")
end

---@param node integer
---@return string
function Summary:folded(node)
  local count, bytes, added, deleted = self.diff:total(node, true)
  local mixed = deleted > 0 and deleted < count and ("; %d deleted"):format(deleted) or ""
  local is_one = count == 1 and select(3, self.diff:node(node))
  local all_deleted = deleted == count and added == 0 and not select(3, self.diff:node(node))
  return self:line(
    node,
    not is_one and amount(count, bytes) .. (all_deleted and "; all deleted" or mixed) or nil
  )
end

---Lists the selected changes below `top` until there are more than `room` lines.
---@param top integer
---@param folding number[]
---@param room number
---@return string[] lines, table<integer, true> shown, integer? cut the first node that had no room
function Summary:list(top, folding, room)
  local diff, lines, shown = self.diff, {}, {}
  local node, last = top, select(2, diff:node(top))
  local opened, whole_until = {}, 0 -- the ends of the directories that count as a level
  while node < last do
    local _, after, kind, type = diff:node(node)
    local count = (node < whole_until or after == node + 1) and 1 or diff:total(node, true)
    while opened[1] and opened[#opened] <= node do
      opened[#opened] = nil
    end
    local is_change = kind and diff:selected(node)
    local passing = count > 0
      and not kind
      and after > node + 1
      and diff:total(node + 1, true) == count
    local existing = type == "directory" and (not kind or kind == "modified")
    local opens = count <= folding[1] or passing or node == top or existing and #opened < folding[2]
    if count > 0 and (is_change or not opens) then
      if #lines >= room then
        return lines, shown, node
      end
      lines[#lines + 1], shown[node] = opens and self:line(node) or self:folded(node), true
    end
    whole_until = count <= folding[1] and math.max(whole_until, after) or whole_until
    opened[#opened + 1] = opens and not passing and count > folding[1] and after or nil
    node = opens and count > 0 and node + 1 or after
  end
  return lines, shown
end

---The lines for the selected changes at and below `top`, which are then deselected.
---@param top integer
---@param room number
---@return string[]
function Summary:section(top, room)
  local diff, last = self.diff, select(2, self.diff:node(top))
  local apart = {}
  for _, node in ipairs(self.changes.repositories) do
    local parent = diff:details(node).parent
    if
      node >= top
      and node < last
      and diff:total(node, true) > 0
      and #apart < 8
      and (parent == top or not select(3, diff:node(parent)))
    then
      local phrases = require("sbx.review.repository").new(self.changes, node):describe()
      apart[#apart + 1] = self:line(node, text.printable(table.concat(phrases, "; ")))
      self.remarks[node] = nil
      diff:select(node, false)
    end
  end
  local lines, shown, cut
  for _, folding in ipairs(FOLDINGS) do
    lines, shown, cut = self:list(top, folding, math.max(room - #apart, 3))
    if not cut then
      break
    end
  end
  if cut then
    local rest = 0
    while cut < last do
      rest, cut = rest + diff:total(cut, true), select(2, diff:node(cut))
    end
    lines[#lines + 1] = self.paint(
      "dim",
      ("    and %s; `sbx status --all` lists them"):format(text.count(rest, "more change"))
    )
  end
  table.move(apart, 1, #apart, #lines + 1, lines)
  for _, node in ipairs(paths.sorted(self.remarks)) do
    if node >= top and node < last then
      diff:select(node, true)
      lines[#lines + 1] = not shown[node] and self:folded(node) or nil
      self.remarks[node] = nil
    end
  end
  diff:select(top, false)
  return lines
end

---Describes the selected changes, which are deselected afterwards.
---@param changes sbx.Changes
---@param room number about how many lines it may take
---@param paint fun(colour: string, words: string): string
---@return string
function M.render(changes, room, paint)
  local diff, out = changes.diff, {}
  local summary =
    setmetatable({ changes = changes, diff = diff, paint = paint, remarks = {} }, Summary)
  local conflicts = summary:find_remarks()
  local noise_count, noise_bytes, noisy = 0, 0, {}
  for _, node in ipairs(room < math.huge and changes.noise or {}) do
    local count, bytes = diff:total(node, true)
    noise_count, noise_bytes = noise_count + count, noise_bytes + bytes
    noisy[#noisy + 1] = count > 0 and #noisy < 2 and M.short(changes, diff:path(node)) or nil
    diff:select(node, false)
  end
  local project = changes:find(changes.project)
  local in_project = project and diff:total(project, true) or 0
  local outside = diff:total(0, true) - in_project
  room = room - 3 - #paths.sorted(summary.remarks) - #changes.changeset.record.notes
  local function add(title, top, share)
    local heading = ("%s (%s):"):format(title, amount(diff:total(top, true)))
    local is_empty = diff:total(top, true) == 0
    local lines = summary:section(top, share)
    out[#out + 1] = #lines > 0 and paint("bold", is_empty and title .. ":" or heading) or nil
    room = room - #lines
    table.move(lines, 1, #lines, #out + 1, out)
  end
  if project then
    add(
      "In " .. from_home(changes, changes.project),
      project,
      room - math.min(outside, room / 3, 1e9)
    )
  end
  add("Outside the project", 0, room)
  if noise_count > 0 then
    local examples = table.concat(noisy, ", ")
    out[#out + 1] = paint(
      "dim",
      ("Histories, logs and caches (%s): %s"):format(amount(noise_count, noise_bytes), examples)
    )
  end
  if conflicts > MAX_CONFLICTS_SHOWN then
    out[#out + 1] = paint("red", text.count(conflicts, "path") .. " conflict in all")
  end
  for _, note in ipairs(changes.changeset.record.notes) do
    out[#out + 1] = "Note: " .. text.printable(note)
  end
  return #out > 0 and table.concat(out, "\n") .. "\n" or ""
end

return M
