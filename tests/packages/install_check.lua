local World = require("tests.support.world")
local fixture = require("tests.packages.fixture")

World.each_user("make install", function(w)
  before_each(function()
    fixture.forget_build(w)
    w.env.PATH = w.base .. "/prefix/bin:" .. w.env.PATH
    w.env.P = w.base .. "/prefix"
  end)

  local function refusal(words)
    local root = setmetatable({ user = World.root }, { __index = w })
    local result = root:try(("make -s -C %s %s"):format(fixture.checkout, words))
    assert.equal(2, result.code)
    return result.err
  end

  it("gives a program that does its job, and links only on request", function()
    fixture.make(w, "install PREFIX=$P")
    fixture.assert_main_job(w, "sbx")
    assert.equal("sbx\n", (w:sh("ls $P/bin")))
    fixture.make(w, "install PREFIX=$P LINKS='poof isolate'")
    assert.matches("^ran\nUsage: isolate", (w:sh("poof exec echo ran; isolate -h")))
  end)

  it("gives the libraries", function()
    fixture.make(w, "install PREFIX=$P")
    w.env.PKG_CONFIG_PATH, w.env.LD_LIBRARY_PATH = w.env.P .. "/lib/pkgconfig", w.env.P .. "/lib"
    w.env.LUA_CPATH = w.env.P .. "/lib/lua/5.4/?.so"
    fixture.assert_embeddable(w)
  end)

  it("gives the LuaJIT client, the Neovim plugin and the examples", function()
    fixture.make(w, "install PREFIX=$P")
    local out =
      w:sh([[LUA_PATH="$P/share/lua/5.1/?.lua;;" luajit -e 'print(require("sbx_client").program)'
      find $P -xtype l; diff -r $P/share/doc/sbx/examples/neovim $P/share/sbx/neovim]])
    assert.equal("sbx\n", out)
    w:as_root(("diff -r %s/examples $P/share/doc/sbx/examples"):format(fixture.checkout))
  end)

  it("stages below DESTDIR, and uninstall takes back just that", function()
    local words = [[DESTDIR="$BASE/it's a stage" PREFIX=/opt/x]]
    w:as_root(
      [[mkdir -p "$BASE/it's a stage/opt/x/bin"; touch "$BASE/it's a stage/opt/x/bin/other"]]
    )
    w:as_root(("umask 077; make -s -C %s install LINKS=poof %s"):format(fixture.checkout, words))
    local out = w:sh([[cd "$BASE/it's a stage"; find . ! -perm -o=r -o ! -user root; ls
      grep -rIl "$BASE" . || true]])
    assert.equal("opt\n", out)
    fixture.make(w, "uninstall " .. words)
    out = w:sh([[cd "$BASE/it's a stage"; find . ! -type d -o -name '*sbx*']])
    assert.equal("./opt/x/bin/other\n", out)
    assert.matches("give the PREFIX", refusal("uninstall " .. words))
  end)

  it("replaces no other program, and refuses bad settings", function()
    w:as_root("mkdir -p $P/bin; echo docker >$P/bin/sbx")
    assert.matches("bin/sbx is another program", refusal("install PREFIX=$P"))
    assert.equal(w.env.P .. "/bin/sbx\n", (w:sh("find $P -type f")))
    assert.matches("absolute path", refusal("install DESTDIR=$BASE/ PREFIX=relative"))
    assert.matches("not 'bash'", refusal("install PREFIX=$P LINKS=bash"))
    assert.matches("NAME must be", refusal("install PREFIX=$P NAME=poof"))
    assert.matches("NAME must be", refusal("install PREFIX=$P NAME=../x"))
  end)

  it("gives annotations with which an editor knows the API", function()
    fixture.make(w, "install PREFIX=$P")
    World.write(
      w.project .. "/.luarc.json",
      ('{"runtime.version": "Lua 5.4", "workspace.library": ["%s/share/sbx/lua"]}'):format(w.env.P)
    )
    World.write(
      w.project .. "/policy.lua",
      [[return require("sbx").recipe({ configure = function(box)
        box:hide("~/private")
        box:hide(1)
      end })]]
    )
    local out = w:as_root(([[%s/build/tools/bin/lua-language-server --check . --checklevel Warning \
      --logpath $BASE/log --metapath $BASE/meta || true]]):format(fixture.checkout))
    assert.matches("policy.lua:3:.*param%-type%-mismatch", out)
    assert.matches("1 problems? found", out)
  end)

  it("gives man pages that are well formed and have every option", function()
    fixture.make(w, "install PREFIX=$P")
    local _, warnings = w:sh("for page in $P/share/man/man?/*; do man --warnings -l $page; done")
    assert.equal("", warnings)
    for _, command in ipairs({ "exec", "run", "claude", "apply", "status", "doctor" }) do
      local page = w:sh("man sbx-" .. command)
      for option in w:sh(("sbx %s --help"):format(command)):gmatch("[ ,](%-%-%l[%l-]+)") do
        assert.truthy(page:find(option, 1, true), command .. " " .. option)
      end
    end
    local out = w:sh("MANWIDTH=200 man sbx")
    assert.matches("\n +%-%-timeout TIME\n +30, 500ms", out)
    assert.matches("sbx-changesets(7)", out, 1, true)
    assert.matches('{ "runtime.version": "Lua 5.4",', (w:sh("man 7 sbx-install")), 1, true)
  end)
end, { World.tester })
