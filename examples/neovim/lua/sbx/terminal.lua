---A command of a sandbox in a terminal buffer.
local text = require("sbx.text")

local M = {}

---As Neovim sizes a terminal: to the largest of its windows.
---@param buffer integer
---@return integer? rows, integer columns
local function size_of(buffer)
  local rows, columns = nil, 1
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    local info = vim.fn.getwininfo(window)[1]
    rows, columns = math.max(rows or 1, info.height), math.max(columns, info.width - info.textoff)
  end
  return rows, columns
end

---@param ending sbx_client.Ending
---@return string
local function describe(ending)
  return ending.error and ending.error.message
    or ending.timed_out and "timed out"
    or ending.signal and "ended by signal " .. ending.signal
    or "exited " .. ending.code
end

---A window that shows a finished command of this sandbox is used again.
---@param sandbox sbx.nvim.Sandbox
---@param buffer integer
---@param mods table the command's modifiers, such as :vertical
local function show(sandbox, buffer, mods)
  local placed = mods.vertical or mods.horizontal or mods.tab >= 0 or mods.split ~= ""
  for _, window in ipairs(placed and {} or vim.api.nvim_tabpage_list_wins(0)) do
    local shown = vim.api.nvim_win_get_buf(window)
    if vim.b[shown].sbx == sandbox.id and vim.b[shown].sbx_status then
      vim.api.nvim_set_current_win(window)
      return vim.api.nvim_win_set_buf(window, buffer)
    end
  end
  vim.cmd.sbuffer({ count = buffer, mods = placed and mods or { split = "botright" } })
end

---@param sandbox sbx.nvim.Sandbox
---@param what { argv: string[], title: string, interactive?: boolean }
---@param call sbx.nvim.Call
function M.run(sandbox, what, call)
  local buffer, job = text.buffer(sandbox.name .. "/" .. what.title, true), nil
  vim.b[buffer].sbx = sandbox.id
  local has_focus = call.origin:is_kept()
  if has_focus then
    show(sandbox, buffer, call.mods)
  else
    vim.api.nvim_win_call(0, function()
      show(sandbox, buffer, call.mods)
    end)
  end
  local channel = vim.api.nvim_open_term(buffer, {
    force_crlf = false,
    on_input = function(_, _, _, data)
      if job then
        job:write(data)
      end
    end,
  })
  local function write(data)
    if vim.api.nvim_buf_is_loaded(buffer) then
      vim.api.nvim_chan_send(channel, data)
    end
  end

  local rows, columns = size_of(buffer)
  local group = vim.api.nvim_create_augroup("sbx.terminal." .. buffer, {})
  vim.api.nvim_create_autocmd({ "WinResized", "BufWinEnter", "TermEnter", "TabEnter" }, {
    group = group,
    callback = function()
      local new_rows, new_columns = size_of(buffer)
      if job and new_rows and (new_rows ~= rows or new_columns ~= columns) then
        rows, columns = new_rows, new_columns
        job:resize(rows, columns)
      end
    end,
  })
  vim.api.nvim_create_autocmd("BufUnload", {
    group = group,
    buffer = buffer,
    callback = function()
      if job then
        job:signal("HUP")
      end
    end,
  })

  local function on_exit(ending)
    job, sandbox.running = nil, sandbox.running - 1
    vim.api.nvim_del_augroup_by_id(group)
    local outcome = sandbox.closed and "the sandbox was closed" or describe(ending)
    write(("\27[m\r\n[%s]"):format(text.printable(outcome)))
    if vim.api.nvim_buf_is_loaded(buffer) then
      vim.b[buffer].sbx_status = ending.code
      text.map(buffer, { q = { "close", "<Cmd>bwipeout!<CR>" } })
      if vim.api.nvim_get_current_buf() == buffer then
        vim.cmd.stopinsert()
      end
    end
    if not sandbox.closed then
      sandbox:refresh(function()
        if not sandbox.closed then
          local count = #require("sbx.rows").units(sandbox.changes)
          local changes = count > 0 and "; :Sbx shows " .. text.count(count, "change") or ""
          text.say(outcome .. changes, ending.code ~= 0 and "WARN" or nil)
        end
      end)
    end
  end

  local cwd = vim.fn.getcwd()
  sandbox.running = sandbox.running + 1
  job = sandbox.client:run({
    box = sandbox.box,
    argv = what.argv,
    cwd = text.within(cwd, sandbox.project) and cwd or nil,
    env = { TERM = "xterm-256color", COLORTERM = vim.o.termguicolors and "truecolor" },
    pty = { rows = rows, columns = columns },
  }, { on_output = write, on_exit = on_exit })
  vim.api.nvim_win_call(vim.fn.win_findbuf(buffer)[1], function()
    vim.cmd("normal! G") -- the window follows the output
  end)
  if what.interactive and has_focus then
    vim.cmd.startinsert()
  end
end

return M
