---One change side by side, in a tab page that the next one uses again. Both sides are copies, so
---no plugin, language server or modeline takes the sandbox's text for a file of yours.
local actions = require("sbx.actions")
local focus = require("sbx.focus")
local rows = require("sbx.rows")
local sides = require("sbx.sides")
local text = require("sbx.text")

local M = {}

local KEYS = "   (a apply  x discard  ]f next  q close)"

local windows = {} ---@type integer[] the host's and the sandbox's
local latest = 0 -- only the change that was asked for last is shown

---@param window? integer
---@return boolean
local function is_ours(window)
  return window ~= nil
    and vim.api.nvim_win_is_valid(window)
    and vim.b[vim.api.nvim_win_get_buf(window)].sbx_path ~= nil
end

function M.close()
  local tab = vim.api.nvim_get_current_tabpage()
  local origin = vim.t.sbx_origin
  for _, window in ipairs(windows) do
    if is_ours(window) then
      vim.api.nvim_buf_delete(vim.api.nvim_win_get_buf(window), { force = true })
    end
  end
  if origin and not vim.api.nvim_tabpage_is_valid(tab) and vim.api.nvim_win_is_valid(origin) then
    vim.api.nvim_set_current_win(origin)
  end
end

---The changes that have something to compare, in the order of the list.
---@param sandbox sbx.nvim.Sandbox
---@return sbx.nvim.Row[]
function M.comparable(sandbox)
  return vim.tbl_filter(function(row)
    return row.type ~= "directory"
  end, require("sbx.list").rows(sandbox))
end

---@param sandbox sbx.nvim.Sandbox
---@param path string
---@return integer? index, sbx.nvim.Row[] all
local function position(sandbox, path)
  local all = M.comparable(sandbox)
  for index, row in ipairs(all) do
    if row.path == path then
      return index, all
    end
  end
  return nil, all
end

---@param sandbox sbx.nvim.Sandbox
---@param row sbx.nvim.Row
---@param shown string[] the sandbox's side
---@return table
local function keys_for(sandbox, row, shown)
  local function step(by)
    local index, all = position(sandbox, row.path)
    local other = all[index and index + by or 1]
    if not other then
      return text.say(by > 0 and "this is the last file" or "this is the first file")
    end
    M.open(sandbox, other, focus.note())
  end
  local function settle(action)
    local index, origin = position(sandbox, row.path), focus.note()
    action(sandbox, { row.path }, {
      origin = origin,
      done = function()
        local all = M.comparable(sandbox)
        if not origin:is_kept() then
          return
        elseif all[1] then
          return M.open(sandbox, all[math.min(index or 1, #all)], origin)
        end
        M.close()
      end,
    })
  end
  local function apply_if_unchanged(_, paths, how)
    sides.load(sandbox, row, function(_, inside)
      if vim.deep_equal(inside.lines, shown) then
        return actions.apply(sandbox, paths, how)
      end
      M.open(sandbox, row, how.origin)
      text.say("not applied: the sandbox has changed it again, to this", "WARN")
    end)
  end
  local function bind(action, argument)
    return function()
      action(argument)
    end
  end
  return {
    a = { "apply, and show the next", bind(settle, apply_if_unchanged) },
    x = { "discard, and show the next", bind(settle, actions.discard) },
    u = { "undo the last apply", bind(actions.undo, sandbox) },
    ["]f"] = { "next file", bind(step, 1) },
    ["[f"] = { "previous file", bind(step, -1) },
    R = { "read it again", bind(step, 0) },
    q = { "close", M.close },
    ["g?"] = { "help", "<Cmd>help sbx-diff<CR>" },
  }
end

---@param window integer
---@param buffer integer
---@param title string
local function place(window, buffer, title)
  vim.api.nvim_win_call(window, function()
    vim.cmd.diffoff()
    vim.api.nvim_win_set_buf(window, buffer)
    vim.cmd.diffthis()
  end)
  vim.wo[window][0].winbar = title:gsub("%%", "%%%%") .. "%<"
end

local function make_windows()
  if not (is_ours(windows[1]) and is_ours(windows[2])) then
    M.close()
    local origin = vim.api.nvim_get_current_win()
    vim.cmd.tabnew()
    vim.bo.bufhidden, vim.t.sbx_origin = "wipe", origin
    windows =
      { vim.api.nvim_get_current_win(), vim.api.nvim_open_win(0, false, { split = "right" }) }
  end
  vim.api.nvim_set_current_win(windows[2])
end

---@param sandbox sbx.nvim.Sandbox
---@param row sbx.nvim.Row
---@param origin sbx.nvim.Focus
function M.open(sandbox, row, origin)
  latest = latest + 1
  local turn, name = latest, text.short(row.path, sandbox.project)
  sides.load(sandbox, row, function(host, inside)
    if turn ~= latest or not origin:is_kept(("the diff of %s was not shown"):format(name)) then
      return
    end
    make_windows()
    local warning = rows.warning(row)
    local _, syntax = pcall(vim.filetype.match, { filename = row.path:match("[^/]*$") })
    for index, side in ipairs({ host, inside }) do
      local whose = index == 1 and "host" or "sandbox"
      local buffer = text.buffer(("%s/%s/%s"):format(sandbox.name, whose, name))
      text.fill(buffer, side.lines)
      vim.bo[buffer].bufhidden = "wipe"
      vim.b[buffer].sbx, vim.b[buffer].sbx_path = sandbox.id, row.path
      text.map(buffer, keys_for(sandbox, row, inside.lines))
      local title = whose .. (side.note and ": " .. side.note or "")
      local tail = index == 1 and KEYS or warning and "  ! " .. warning or ""
      place(windows[index], buffer, title .. tail)
      if side.is_text and (syntax or ""):find("^[%w_.]+$") then
        vim.bo[buffer].syntax = syntax
      end
    end
    if vim.fn.diff_hlID(1, 1) == 0 and vim.fn.diff_filler(1) == 0 then
      vim.cmd("silent! normal! ]c")
    end
  end)
end

return M
