---The buffer that lists a sandbox's changes. It keeps looking for as long as it is on the screen.
local actions = require("sbx.actions")
local focus = require("sbx.focus")
local rows = require("sbx.rows")
local text = require("sbx.text")

local M = {}

local HEIGHT = 12
local namespace = vim.api.nvim_create_namespace("sbx")

local LOOKS = {
  added = "Added",
  modified = "Changed",
  deleted = "Removed",
  heading = "Title",
  detail = "Comment",
  warning = "DiagnosticError",
}

---@class sbx.nvim.Line
---@field pieces string[][] text, and its key in LOOKS
---@field rows? sbx.nvim.Row[] what a key on it acts on
---@field row? sbx.nvim.Row

---@class sbx.nvim.List
---@field sandbox sbx.nvim.Sandbox
---@field buffer integer
---@field lines sbx.nvim.Line[]
---@field shown? string[]
---@field opened table<string, boolean>
local List = {}
List.__index = List

local lists = {} ---@type table<integer, sbx.nvim.List> by the sandbox's id

---The project's rows come first.
---@param sandbox sbx.nvim.Sandbox
---@return sbx.nvim.Row[] all, integer in_project
function M.rows(sandbox)
  local inside, outside, list = {}, {}, lists[sandbox.id]
  for _, unit in ipairs(rows.units(sandbox.changes or {})) do
    table.insert(unit.relative and inside or outside, unit)
  end
  inside = rows.fold(inside, list and list.opened or {})
  local count = #inside
  return vim.list_extend(inside, rows.fold(outside, list and list.opened or {})), count
end

---@param sandbox sbx.nvim.Sandbox
---@return sbx.nvim.Line[]
local function compose(sandbox)
  local state = sandbox.closed and "closed"
    or sandbox.running > 0 and text.count(sandbox.running, "command") .. " running"
    or "idle"
  local keys = "   <CR> diff  a apply  x discard  u undo  g? help"
  local title = ("%s (%s)"):format(text.printable(sandbox.name), state)
  local lines = { { pieces = { { title, "heading" }, { keys, "detail" } } } }
  local function add_section(heading, section)
    lines[#lines + 1] = section[1] and { pieces = { { heading, "heading" } }, rows = section }
      or nil
    for _, row in ipairs(section) do
      local pieces = { { "  " .. rows.label(row, sandbox.project), row.kind } }
      local detail, warning = rows.detail(row), rows.warning(row)
      pieces[#pieces + 1] = detail and { "  " .. detail, "detail" } or nil
      pieces[#pieces + 1] = warning and { "  ! " .. warning, "warning" } or nil
      lines[#lines + 1] = { pieces = pieces, rows = { row }, row = row }
    end
  end
  if not sandbox.closed then
    local all, count = M.rows(sandbox)
    add_section("In " .. text.short(sandbox.project), vim.list_slice(all, 1, count))
    add_section("Outside the project", vim.list_slice(all, count + 1))
  end
  local note = sandbox.closed and ":Sbx resume finds any changes that it kept."
    or sandbox.failure and sandbox.failure.message
    or sandbox.changes and "No changes."
    or "Looking..."
  lines[2] = lines[2] or { pieces = { { text.printable(note), "detail" } } }
  return lines
end

function List:draw()
  local old, shown, numbers = self.lines, {}, {}
  self.lines = compose(self.sandbox)
  for number, line in ipairs(self.lines) do
    shown[number] = ""
    for _, piece in ipairs(line.pieces) do
      shown[number] = shown[number] .. piece[1]
    end
    numbers[line.row and line.row.path or ""] = number
  end
  if vim.deep_equal(shown, self.shown) then
    return
  end
  -- A cursor stays on its change, so that a key does not land on one that has just appeared.
  local cursors = {}
  for _, window in ipairs(vim.fn.win_findbuf(self.buffer)) do
    local number = vim.api.nvim_win_get_cursor(window)[1]
    local row = old[number] and old[number].row
    cursors[window] = row and numbers[row.path] or #old <= 2 and 3 or number
  end
  self.shown = shown
  text.fill(self.buffer, shown)
  for window, number in pairs(cursors) do
    vim.api.nvim_win_set_cursor(window, { math.min(number, #shown), 0 })
  end
end

-- Only the lines on the screen are coloured.
local drawing ---@type sbx.nvim.List?
vim.api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, buffer)
    drawing = lists[vim.b[buffer].sbx]
    return drawing ~= nil and drawing.buffer == buffer
  end,
  on_line = function(_, _, buffer, index)
    local line, column = drawing and drawing.lines[index + 1], 0
    for _, piece in ipairs(line and line.pieces or {}) do
      local mark = { end_col = column + #piece[1], hl_group = LOOKS[piece[2]], ephemeral = true }
      vim.api.nvim_buf_set_extmark(buffer, namespace, index, column, mark)
      column = mark.end_col
    end
  end,
})

function List:poll()
  local function again()
    vim.defer_fn(function()
      self:poll()
    end, self.sandbox.pause)
  end
  if self.sandbox.closed or lists[self.sandbox.id] ~= self then
    return
  elseif vim.fn.bufwinid(self.buffer) == -1 then
    return again()
  end
  self.sandbox:refresh(again)
end

---Acts on the rows under the cursor or the selection, or on all that are listed.
---@param action fun(sandbox: sbx.nvim.Sandbox, paths: string[], how: sbx.nvim.How)
---@param all? boolean
function List:act(action, all)
  local first, last, chosen, ask = vim.fn.line("v"), vim.fn.line("."), {}, all
  if vim.fn.mode() ~= "n" then
    vim.cmd("normal! \27")
  end
  for number = all and 1 or math.min(first, last), all and #self.lines or math.max(first, last) do
    local line = self.lines[number]
    if line.row or first == last and not all then
      vim.list_extend(chosen, line.rows or {})
      ask = ask or not line.row
    end
  end
  if not chosen[1] then
    return text.say(all and "no changes" or "put the cursor on a change")
  end
  action(self.sandbox, rows.paths(chosen), { ask = ask, origin = focus.note() })
end

---What `sbx status` says, which for a repository is its commits and branches.
---@param sandbox sbx.nvim.Sandbox
---@param path? string
function M.summarize(sandbox, path)
  local origin = focus.note()
  require("sbx.config").call({ "status", sandbox.name, "--", path }, function(failure, output)
    if failure or output == "" then
      return text.say(failure or "no changes", failure and "ERROR" or nil)
    elseif not origin:is_kept("the summary was not shown") then
      return
    end
    local buffer, lines = text.buffer(sandbox.name .. "/summary"), text.lines(output)
    text.fill(buffer, lines)
    vim.bo[buffer].bufhidden, vim.b[buffer].sbx = "wipe", sandbox.id
    text.map(buffer, { q = { "close", "<Cmd>bwipeout<CR>" } })
    vim.api.nvim_open_win(buffer, true, {
      relative = "editor",
      row = 1,
      col = 1,
      width = math.max(vim.o.columns - 4, 1),
      height = math.max(math.min(#lines, vim.o.lines - 6), 1),
      style = "minimal",
      border = "single",
      title = " sbx status (q closes) ",
    })
  end)
end

function List:enter()
  local row = self.lines[vim.fn.line(".")].row
  if row and row.repository then
    M.summarize(self.sandbox, row.path)
  elseif row and (row.inside or self.opened[row.path]) then
    self.opened[row.path] = not self.opened[row.path]
    self:draw()
  elseif row then
    require("sbx.diff").open(self.sandbox, row, focus.note())
  end
end

---@param sandbox sbx.nvim.Sandbox
---@return sbx.nvim.List
local function create(sandbox)
  local buffer = text.buffer(sandbox.name .. "/changes")
  local list = setmetatable({ sandbox = sandbox, buffer = buffer, lines = {}, opened = {} }, List)
  local function bind(action, object, ...)
    local first, second = ...
    return function()
      action(object, first, second)
    end
  end
  text.map(buffer, {
    ["<CR>"] = { "compare, or unfold", bind(List.enter, list) },
    a = { "apply", bind(List.act, list, actions.apply), { "n", "x" } },
    x = { "discard", bind(List.act, list, actions.discard), { "n", "x" } },
    A = { "apply all", bind(List.act, list, actions.apply, true) },
    X = { "discard all", bind(List.act, list, actions.discard, true) },
    u = { "undo the last apply", bind(actions.undo, sandbox) },
    s = { "summary", bind(M.summarize, sandbox) },
    R = { "look again", bind(sandbox.refresh, sandbox) },
    q = { "close", "<Cmd>bwipeout<CR>" },
    ["g?"] = { "help", "<Cmd>help sbx-list<CR>" },
  })
  vim.b[buffer].sbx, lists[sandbox.id] = sandbox.id, list
  sandbox.watchers.list = bind(List.draw, list)
  vim.api.nvim_create_autocmd("BufUnload", {
    buffer = buffer,
    callback = function()
      lists[sandbox.id], sandbox.watchers.list = nil, nil
    end,
  })
  vim.bo[buffer].bufhidden = "wipe"
  return list
end

---@param sandbox sbx.nvim.Sandbox
---@param mods table the command's modifiers, such as :vertical
function M.open(sandbox, mods)
  local is_new = not lists[sandbox.id]
  local list = lists[sandbox.id] or create(sandbox)
  if vim.fn.win_gotoid(vim.fn.bufwinid(list.buffer)) == 0 then
    local placed = mods.vertical or mods.tab >= 0 or mods.split ~= ""
    vim.cmd.sbuffer({ count = list.buffer, mods = placed and mods or { split = "botright" } })
    if not placed then
      vim.api.nvim_win_set_height(0, math.min(HEIGHT, math.floor(vim.o.lines / 3)))
    end
    local options = vim.wo[0][0]
    options.wrap, options.spell, options.list, options.cursorline = false, false, false, true
    options.number, options.relativenumber, options.winfixheight = false, false, true
    vim.bo.filetype = "sbx"
  end
  list:draw()
  if is_new then
    list:poll()
  end
end

return M
