std = "lua54"
max_line_length = 100

-- StyLua sets the width of code, but not that of the shell scripts that the tests quote.
files["tests/"] = { std = "+busted", max_line_length = false }
-- These run in LuaJIT.
files["clients/"] = { std = "luajit", read_globals = { "vim" } }
files["examples/neovim/"] = { std = "luajit", globals = { "vim" } }
files["tests/editor/"] = { globals = { "vim" }, std = "+luajit" }
files["packaging/*.rockspec"] = { std = "+rockspec" }
-- Stubs for the C modules name arguments that they never use.
files["lua/types/"] = { unused = false, unused_args = false, max_line_length = 110 }
