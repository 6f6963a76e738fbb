local World = require("tests.support.world")
local fixture = require("tests.editor.fixture")

World.each_user("the plugin", function(w)
  local function edit(steps, before)
    return (w:sh((before or "") .. "\n" .. fixture.editor(w, steps) .. "\n" .. fixture.SETTLE))
  end

  it("works as its page shows, from an installed copy", function()
    local lua, ex = fixture.blocks("docs/neovim.md", "lua"), fixture.blocks("docs/neovim.md", "vim")
    assert.same({ 1, 1 }, { #lua, #ex })
    local settings = World.read("examples/neovim/doc/sbx.txt"):match(">lua\n(.-)\n<")
    World.write(w.base .. "/init.lua", lua[1]:gsub("/usr/local/share/sbx", w.home) .. settings)
    World.write(w.base .. "/typed", ex[1])
    local steps = [[
local lines = vim.fn.readfile(vim.env.BASE .. "/typed")
equal(4, #lines)
ex(lines[1]); hears("exited 0; :Sbx shows 1 change")
ex(lines[2]); sees("+ note")
ex(lines[3]); equal("hello", compared("note")[2])
ex(lines[4]); hears("applied 1 change")
press("\\s"); sees("No changes.")]]
    local line = fixture.editor(w, steps, "-u $BASE/init.lua") .. "; " .. fixture.SETTLE
    assert.equal("hello\n", (w:sh(("cp -rL %s ~; %s; cat note"):format(fixture.plugin, line))))
  end)

  it("runs a shell and commands in one sandbox, and keeps the list fresh", function()
    edit([[
ex("Sbx shell"); await(function() return vim.fn.mode() == "t" end)
local shell = vim.api.nvim_get_current_buf()
press("echo $TERM >one; echo $((6 * 7))<CR>"); sees("42")
ex("resize 7"); press("istty size<CR>"); sees("7 80")
press("until [ -e go ]; do sleep 0.01; done; touch late; cat<CR>")
ex("Sbx"); sees("+ one"); sees("1 command running")
local list = vim.api.nvim_get_current_buf()
ex("Sbx run cat one; touch go; cat"); sees("xterm-256color"); sees("+ late", list)
press("i"); press("<C-c>"); hears("ended by signal 2"); equal("n", vim.fn.mode())
local windows = vim.fn.winnr("$")
ex("Sbx run exit 3"); sees("[exited 3]"); equal({ 3, windows }, { vim.b.sbx_status, vim.fn.winnr("$") })
ex("bwipeout! " .. shell); sees("(idle)", list)
equal(nil, read("one"))
ex("Sbx! run ls one"); hears("exited 2")]])
  end)

  it("holds an agent's changes, and takes options", function()
    edit(
      [[
vim.env.PATH = vim.env.HOME .. "/bin:" .. vim.env.PATH
ex("Sbx open claude --env=A=1 --env=B=2 --no-network"); hears("opened claude")
ex("Sbx agent claude --resume a\\ b"); sees("12 --resume/a b/")
press("words<CR>"); hears("exited 0"); sees("Read-only")
equal(nil, read("answer"))
point("+ answer"); press("a"); hears("applied 1 change"); equal("words\n", read("answer"))
ex("Sbx agent codex"); hears("codex is not on your PATH")
ex("Sbx open run --nonsense"); hears("unknown option")
ex("Sbx dance"); hears("there is no :Sbx dance")]],
      [[mkdir ~/bin; printf '%s\n' '#!/bin/sh' 'echo "$A$B $(printf %s/ "$@")"; touch ~/x; head -n 1 >answer' >~/bin/claude; chmod +x ~/bin/claude]]
    )
  end)

  it("compares every kind of change", function()
    edit(
      [[
run([=[echo new >a.c; rm b; printf '\0\2' >c; ln -sf $'x\ny' d; chmod +x e; mkfifo f; seq 300000 >g; printf 2 >h; rm i; ln -s h i]=])
point("+ a.c"); press("<CR>")
equal({ "", "new", "host: absent", "sandbox" }, compared("a.c"))
equal({ "c", "" }, { vim.bo.syntax, vim.bo.filetype })
local function following(name) press("]f"); return compared(name) end
equal({ "1", "", "host", "sandbox: absent" }, following("b"))
local binary = following("c")
assert(binary[1]:find("^0000 00 01") and binary[2]:find("^0000 00 02") and binary[4] == "sandbox: binary, 2 bytes")
equal({ "-> b", "-> x\\x0ay", "host: symlink", "sandbox: symlink" }, following("d"))
equal("sandbox: now executable", following("e")[4])
equal("sandbox: fifo", following("f")[4])
equal("sandbox: 1988895 bytes, first 4096 shown", following("g")[4])
equal({ "1", "2", "host", "sandbox: no newline at the end" }, following("h"))
equal({ "1", "-> h", "host", "sandbox: symlink" }, following("i"))
press("]f"); hears("the last file")
press("[f"); compared("h"); press("a"); compared("i"); equal("2", read("h"))
answers = { "Discard" }; press("x"); compared("g"); equal("1\n", read("i"))
equal(2, vim.fn.tabpagenr("$")); press("q"); equal({ 1, "sbx" }, { vim.fn.tabpagenr("$"), vim.bo.filetype })]],
      [[echo 1 | tee b e h >i; printf '\0\1' >c; ln -s b d]]
    )
  end)

  it("does not apply from a diff what that does not show", function()
    edit([[
run("echo 1 >a"); ex("Sbx diff"); compared("a")
local window = vim.api.nvim_get_current_win()
run("echo 2 >a"); vim.api.nvim_set_current_win(window)
press("a"); hears("not applied"); sees("2"); equal(nil, read("a"))
press("a"); hears("applied 1"); equal("2\n", read("a"))]])
  end)

  it("applies and discards a line, a selection, a section or all, and undoes", function()
    edit(
      [[
run("touch a b c d e ~/outside; mkdir big; touch big/{1..20}")
point("+ big/  21 changes, folded"); press("<CR>"); sees("+ big/20"); press("<CR>"); sees("folded")
point("+ a"); press("Vja"); hears("applied 2 changes"); equal({ "", "" }, { read("a"), read("b") })
press("u"); hears("undid 2 changes"); equal(nil, read("a"))
point("+ c"); answers = { "Cancel", "Discard" }; press("x"); press("x"); hears("discarded 1 change")
equal("Discard 1 change for good?\n  + c", asked[2]); run("test ! -e c")
point("Outside the project"); answers = { "Discard" }; press("x"); hears("discarded 1 change")
answers = { "Apply" }; press("A"); hears("applied 25 changes"); sees("No changes.")
equal({ "a", "b", "big", "d", "e" }, vim.fn.readdir(".")); equal(nil, read("../outside"))
ex("Sbx undo"); hears("undid"); ex("Sbx! discard"); hears("discarded 25"); equal({}, vim.fn.readdir("."))]]
    )
  end)

  it("marks what runs later, also in a folded tree, and asks before it applies that", function()
    edit([[
run("mkdir -p ~/.config/autostart; touch .envrc ~/.config/{{1..20},autostart/a}; seq 50000 >long")
point("+ ~/.config/  23 changes, folded  ! runs later: starts by itself")
point("+ .envrc  ! runs later"); answers = { "Cancel", "Apply" }
press("a"); assert(asked[1]:find("runs later")); equal(nil, read(".envrc"))
press("a"); hears("applied 1 change")
ex("Sbx diff long"); equal("sandbox: 50000 lines, first 40000 shown", compared("long")[4])]])
  end)

  it("explains conflicts, and offers force", function()
    edit(
      [[
run("echo theirs | tee a >b"); write("a", "mine\n")
point("~ a  ! conflict: the host changed it too")
answers = { "Apply", "Cancel" }; press("A"); await(function() return asked[2] end)
assert(asked[2]:find("  a: the host changed it too", 1, true)); equal({ "mine\n", "1\n" }, { read("a"), read("b") })
answers = { "Force" }; press("a"); hears("applied 1 change"); equal("theirs\n", read("a"))
write("a", "later\n"); answers = { "Force" }; press("u"); hears("undid 1 change"); equal("mine\n", read("a"))]],
      "echo 1 | tee a >b"
    )
  end)

  it("reloads buffers, but not unsaved ones", function()
    edit(
      [[
for _, name in ipairs({ "link/hidden", "gone", "new", "unsaved" }) do ex("edit " .. name) end
press("Omine<Esc>")
local function texts() return vim.tbl_map(function(name) return screen(vim.fn.bufnr(name .. "$")) end, { "hidden", "gone", "new", "unsaved" }) end
run("echo 2 | tee hidden new >unsaved; rm gone")
answers = { "Cancel" }; ex("Sbx apply unsaved"); await(function() return asked[1] end)
assert(asked[1]:find("unsaved edits in:\n  unsaved")); equal("1\n", read("unsaved"))
answers = { "Apply" }; ex("Sbx apply"); hears("not reloaded: unsaved")
equal({ "2", "", "2", "mine\n1" }, texts())
ex("Sbx undo"); hears("undid"); equal({ "1", "1", "", "mine\n1" }, texts())]],
      "echo 1 | tee hidden gone >unsaved; ln -s . link"
    )
  end)

  it("shows a repository as one line, and applies it whole", function()
    local steps = [[
run("git commit -q --allow-empty -m two")
point("~ .git/  repository"); equal(3, vim.fn.line("$"))
press("<CR>"); sees("main: 1 new commit"); press("q"); press("a"); hears("applied 1 change")]]
    w:sh("git init -qb main; git commit -q --allow-empty -m one")
    edit(steps)
    assert.equal("two\none\n", (w:sh("git log --format=%s")))
  end)

  it("keeps names and contents as text", function()
    edit([==[
local names = { "a\n+ b\27[31m\255", "b|call writefile([], 'ran')", "c `touch ran` %{1} $HOME *", "d\226\128\174\\x41" }
write("../make", "for name in " .. table.concat(vim.tbl_map(function(name) return "'" .. name:gsub("'", [['\'']]) .. "'" end, names), " ")
  .. [[; do echo "# vim: set tabstop=3 :" >"$name"; done]])
vim.o.modeline = true
run("bash ../make"); ex("Sbx"); sees("+ d")
equal({ [[  + a\x0a+ b\x1b[31m\xff]], "  + " .. names[2], "  + " .. names[3], [[  + d\xe2\x80\xae\\x41]] }, vim.fn.getline(3, "$"))
equal({ [[b|call\ writefile([],\ 'ran')]] }, vim.fn.getcompletion("Sbx apply b", "cmdline"))
equal({}, vim.fn.getcompletion("Sbx apply a", "cmdline"))
point("+ a"); press("<CR>")
for _, name in ipairs(names) do
  compared(name); ex("doautocmd User"); equal(8, vim.bo.tabstop); press("a"); hears("applied 1")
end
equal(names, vim.fn.readdir("."))]==])
  end)

  it("keeps pending changes when Neovim quits or is killed, and resumes them", function()
    local start = [[ex("Sbx run echo 1 >%s; echo $((6 * 7)); sleep 4716"); sees("42"); ]]
    local wait = "; gone 'slee[p] 4716'; " .. fixture.SETTLE
    w:sh(fixture.editor(w, start:format("a") .. [[ex("wqall"); sees("never")]]) .. wait)
    local steps = [[ex("Sbx"); sees("+ a"); ]]
      .. start:format("b")
      .. "vim.uv.kill(vim.uv.getpid(), 9)"
    w:sh(fixture.editor(w, steps) .. " || test $? = 137" .. wait)
    edit([[
equal({ "run" }, vim.fn.getcompletion("Sbx resume ", "cmdline"))
ex("Sbx resume other"); hears("no idle changeset named other")
ex("Sbx resume run"); sees("+ a\n  + b")
ex("Sbx close"); hears("`:Sbx resume run` has its 2 changes"); sees("(closed)")
ex("Sbx apply"); hears("no sandbox is open")]])
    assert.equal("a\nb\n", (w:sh("sbx apply run; ls")))
  end)

  it("says so when the server dies or is missing", function()
    edit([[
ex("Sbx run touch a; echo $((6 * 7)); cat"); sees("42")
vim.uv.kill(vim.api.nvim_get_proc_children(vim.uv.getpid())[1], 9)
hears("ended with signal 9; `:Sbx resume`"); sees("ended with signal 9")
vim.g.sbx = { program = "/absent" }; ex("Sbx shell"); hears("cannot start /absent")
ex("checkhealth sbx"); sees("/absent is not a program")
vim.g.sbx = { programme = "x" }; ex("Sbx shell"); hears("`programme`")]])
  end)

  it("goes on while the server is stuck, and under a flood", function()
    edit([[
run("touch a")
local server = vim.api.nvim_get_proc_children(vim.uv.getpid())[1]
vim.uv.kill(server, "sigstop")
ex("Sbx"); ex("Sbx diff"); ex("Sbx apply a"); ex("new"); press("ityped<Esc>"); sees("typed")
vim.uv.kill(server, "sigcont"); hears("applied 1")
ex("Sbx run yes"); await(function() return vim.fn.line("$") > 5000 end)
press("i"); press("<C-c>"); hears("ended by signal 2")]])
  end)

  it("lets no late answer take the keys of a person who has moved on", function()
    local steps = [[
vim.g.sbx = { program = vim.env.HOME .. "/slow" }
local function late(ask, answered)
  local server = vim.api.nvim_get_proc_children(vim.uv.getpid())[1]
  write("../hold", ""); if server then vim.uv.kill(server, "sigstop") end
  ask(); ex("new"); press("ia")
  os.remove("../hold"); if server then vim.uv.kill(server, "sigcont") end
  await(function() return vim.fn.bufname() ~= "" or answered() end)
  press("ax"); equal({ "", "aax" }, { vim.fn.bufname(), screen() }); ex("bwipeout!")
end
local function typed(line) return function() ex(line) end end
local function told(words) return function() return table.concat(said):find(words, 1, true) end end
late(typed("Sbx run touch a"), told("exited 0"))
late(typed("Sbx diff"), told("moved on, so the diff of a was not shown"))
late(function() point("+ a"); press("<CR>") end, told("the diff of a was not shown"))
late(function() point("+ a"); press("s") end, told("the summary was not shown"))
late(typed("Sbx discard"), told("nothing was discarded"))
late(typed("Sbx apply"), told("nothing was applied"))
write("a", "mine"); late(typed("Sbx apply a"), told("nothing was forced"))
ex("Sbx close"); hears("has its 1 change")
await(function() return not vim.api.nvim_get_proc_children(vim.uv.getpid())[1] end)
late(typed("Sbx resume run"), told("the list of run was not shown"))
ex("Sbx"); sees("~ a"); equal({ {}, "mine" }, { asked, read("a") })]]
    local slow =
      [[printf '%s\n' '#!/bin/sh' 'while [ -e ~/hold ]; do sleep 0.01; done' 'exec sbx "$@"' >~/slow]]
    edit(steps, slow .. "; chmod +x ~/slow")
  end)

  it("completes, checks its health, and has help for every subcommand", function()
    edit(
      [[
local function complete(line) return vim.fn.getcompletion(line, "cmdline") end
equal({ "agent", "apply" }, complete("vertical Sbx a"))
equal({ "claude" }, complete("Sbx! agent cl")); equal({ "isolate" }, complete("Sbx open is"))
equal({ "--no-network" }, complete("Sbx open run --no-n"))
assert(vim.list_contains(complete("Sbx run tou"), "touch"))
run("touch 'a b'"); equal({ "a\\ b" }, complete("Sbx diff "))
ex("Sbx diff a\\ b"); compared("a b"); ex("Sbx apply %"); hears("applied 1")
ex("checkhealth sbx"); sees("OK `sbx serve` answers"); sees("OK Changesets, apply and undo")
assert(not screen():find("ERROR"))
for _, name in ipairs(complete("Sbx ")) do ex("help :Sbx-" .. name); assert(vim.fn.getline("."):find("*:Sbx-" .. name .. "*", 1, true)) end]]
    )
    local tags = "cp -r %s/doc .; %s -c 'helptags doc' -c q; cmp doc/tags %s/doc/tags"
    w:sh(tags:format(fixture.plugin, fixture.NVIM, fixture.plugin))
  end)
end)
