-- Neovim, the plugin and the client, where both users can reach them.
local World = require("tests.support.world")

local M = { top = World.scratch .. "/editor" }
M.plugin = M.top .. "/examples/neovim"

assert(
  World.read("build/nvim/bin/nvim"),
  "these tests need Neovim; get it with `make setup test-editor`"
)
assert(os.execute(([[top=%s; [ -d $top ] || { mkdir -p $top/nvim &&
  cp -a --parents clients examples/neovim tests/editor $top && chmod -R a+rX $top &&
  mount --bind -o ro build/nvim/ $top/nvim; }]]):format(World.quote(M.top))))

M.NVIM = ("VIMRUNTIME=%s/nvim/share/nvim/runtime %s/nvim/bin/nvim --clean --headless -n"):format(
  M.top,
  M.top
)

-- A server outlives its client by a moment, in which it saves the changeset.
M.SETTLE = "gone 'sb[x] (serve|--launcher)'"

-- The code blocks of one language in a page.
function M.blocks(page, language)
  local found = {}
  for block in World.read(page):gmatch("```" .. language .. "\n(.-)```") do
    found[#found + 1] = block
  end
  return found
end

-- The command line of a Neovim that follows `steps`, with the words of person.lua.
function M.editor(w, steps, arguments)
  World.write(w.base .. "/steps.lua", steps)
  return ("SHELL=/bin/bash %s %s -c 'luafile %s/tests/editor/person.lua'"):format(
    M.NVIM,
    arguments or "--cmd 'set rtp+=" .. M.plugin .. "'",
    M.top
  )
end

return M
