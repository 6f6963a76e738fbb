---From a sandbox's changes to the rows of the list. The changes come parents first.
local text = require("sbx.text")

local M = {}

local MAX_UNFOLDED = 12
M.SIGNS = { added = "+", modified = "~", deleted = "-" }

---@class sbx.nvim.Row: sbx.nvim.Change
---@field inside? sbx.nvim.Change[] what a folded directory or a repository stands for
---@field repository? boolean

---A row that stands for many shows the gravest of their warnings.
---@param row sbx.nvim.Row
---@param part sbx.nvim.Change
local function inherit_warning(row, part)
  row.conflict = row.conflict or part.conflict
  if part.remark and not (row.remark or ""):find("^runs later") then
    row.remark = part.remark
  end
end

---The changes, with each .git as one, since it is applied whole.
---@param changes sbx.nvim.Change[]
---@return sbx.nvim.Row[]
function M.units(changes)
  local units, repositories = {}, {}
  for _, change in ipairs(changes) do
    local path = change.type == "directory" and change.path .. "/" or change.path
    local _, stop = path:find("/.git/", 1, true)
    local top = stop and path:sub(1, stop - 1)
    if top and not repositories[top] then
      repositories[top] = {
        path = top,
        relative = change.relative and change.relative:sub(1, #top - #change.path - 1),
        kind = top == change.path and change.kind or "modified",
        type = "directory",
        repository = true,
        inside = {},
      }
      units[#units + 1] = repositories[top]
    end
    local unit = top and repositories[top]
    if unit then
      table.insert(unit.inside, change)
      inherit_warning(unit, change)
    else
      units[#units + 1] = change
    end
  end
  return units
end

---Big new or deleted trees become one row.
---@param units sbx.nvim.Row[]
---@param opened table<string, boolean> directories that the person has unfolded
---@return sbx.nvim.Row[]
function M.fold(units, opened)
  local rows, index = {}, 1
  while units[index] do
    local row, last = units[index], index
    if row.type == "directory" and row.kind ~= "modified" and not opened[row.path] then
      local prefix = row.path .. "/"
      while units[last + 1] and units[last + 1].path:sub(1, #prefix) == prefix do
        last = last + 1
      end
    end
    if last - index > MAX_UNFOLDED then
      row = vim.tbl_extend("keep", { inside = vim.list_slice(units, index, last) }, row)
      for _, unit in ipairs(row.inside) do
        inherit_warning(row, unit)
      end
      index = last
    end
    rows[#rows + 1], index = row, index + 1
  end
  return rows
end

---@param row sbx.nvim.Row
---@return string?
function M.warning(row)
  local remark = row.remark and text.printable(row.remark)
  if row.conflict and not (remark or ""):find("conflict: ") then
    return (remark and remark .. "; " or "") .. "conflict: the host changed it too"
  end
  return remark
end

---@param row sbx.nvim.Row
---@param project string
---@return string
function M.label(row, project)
  local suffix = row.type == "directory" and "/" or ""
  return M.SIGNS[row.kind] .. " " .. text.short(row.path, project) .. suffix
end

---@param row sbx.nvim.Row
---@return string?
function M.detail(row)
  return row.repository and "repository, applied whole"
    or row.inside and text.count(#row.inside, "change") .. ", folded"
    or row.type ~= "file" and row.type ~= "directory" and row.type
    or nil
end

---@param rows sbx.nvim.Row[]
---@return string[]
function M.paths(rows)
  return vim.tbl_map(function(row)
    return row.path
  end, rows)
end

return M
