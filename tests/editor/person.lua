-- Runs in Neovim, and follows $BASE/steps.lua as a person would: it types keys and waits for what
-- they bring, while the editor's own main loop runs. Only the answers to questions are stood in for.
local P = setmetatable({ said = {}, asked = {}, answers = {} }, { __index = _G })

vim.notify = function(message)
  table.insert(P.said, message)
end
vim.fn.confirm = function(question, choices)
  table.insert(P.asked, question)
  local answer = assert(table.remove(P.answers, 1), "an unexpected question: " .. question)
  return choices:find("^&" .. answer) and 1 or 2
end

function P.screen(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer or 0, 0, -1, false), "\n")
end

local function fail(why)
  local format = "%s\nsaid: %s\nasked: %s\nin %s:\n%s\n"
  local name = vim.api.nvim_buf_get_name(0)
  io.stderr:write(
    format:format(why, vim.inspect(P.said), vim.inspect(P.asked), name, P.screen():sub(-2000))
  )
  os.exit(1)
end

local steps
local function go_on()
  local ok, why = coroutine.resume(steps)
  if not ok or vim.v.errmsg ~= "" then
    fail(debug.traceback(steps, why or vim.v.errmsg))
  elseif coroutine.status(steps) == "dead" then
    assert(not P.answers[1] or fail("a question was not asked"))
    return vim.cmd("qall!")
  end
  vim.defer_fn(go_on, 5)
end

function P.await(condition)
  local deadline = vim.uv.now() + 15000
  repeat
    assert(vim.uv.now() < deadline, "waited in vain")
    coroutine.yield()
  until condition()
end

function P.equal(wanted, got)
  assert(vim.deep_equal(wanted, got), vim.inspect(got) .. " is not " .. vim.inspect(wanted))
end

function P.press(keys)
  P.said = {}
  vim.api.nvim_input(keys)
  P.await(function()
    return vim.fn.getchar(1) == 0
  end)
end

function P.ex(line)
  P.press("<C-\\><C-n>:" .. line:gsub("<", "<lt>") .. "<CR>")
end

function P.sees(words, buffer)
  P.await(function()
    return P.screen(buffer):find(words, 1, true)
  end)
end

function P.hears(words)
  P.await(function()
    return table.concat(P.said, "\n"):find(words, 1, true)
  end)
end

function P.run(command)
  P.ex("Sbx run " .. command)
  P.hears("exited 0")
end

-- Puts the cursor on the line of the list that has `words`.
function P.point(words)
  P.ex("Sbx")
  P.sees(words)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search("\\V" .. vim.fn.escape(words, "\\")) > 0)
end

-- Waits for a diff, and gives the text and the title of each side.
function P.compared(name)
  P.await(function()
    return vim.wo.diff and vim.b.sbx_path == vim.fn.getcwd() .. "/" .. name
  end)
  local sides = {}
  for index, window in ipairs(vim.api.nvim_tabpage_list_wins(0)) do
    assert(vim.wo[window].diff)
    sides[index] = P.screen(vim.api.nvim_win_get_buf(window))
    sides[index + 2] = vim.wo[window].winbar:gsub("   %(.*", ""):gsub("%%<$", "")
  end
  return sides
end

function P.read(path)
  local file = io.open(path, "rb")
  local text = file and file:read("*a")
  return file and file:close() and text
end

function P.write(path, text)
  local file = assert(io.open(path, "wb"))
  file:write(text)
  file:close()
end

steps = coroutine.create(setfenv(assert(loadfile(vim.env.BASE .. "/steps.lua")), P))
vim.defer_fn(go_on, 0)
