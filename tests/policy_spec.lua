local World = require("tests.support.world")

World.each_user("config.lua", function(w)
  local function configure(text)
    w:sh("mkdir -p ~/.config/sbx")
    World.write(w.home .. "/.config/sbx/config.lua", text)
  end

  it("gives defaults overall, by recipe and by project, under the command line's", function()
    configure([[return {
      options = { env = { A = "all", B = "all", C = "all", D = "all" }, no_network = true },
      recipes = { exec = { options = { env = "B=exec" } }, isolate = { options = { review = true } } },
      projects = {
        ["~/project/"] = {
          options = { env = { C = "project" }, hide = { ".env" }, no_network = false },
          configure = function(box) box:env("E", "hook") end,
        },
        ["~/other"] = { options = { timeout = "never read" } },
      },
    }]])
    local out = w:sh([[mkdir sub; echo secret >.env; cd sub
      sbx run --env D=line sh -c 'echo $A $B $C $D $E; ls -A ..' 2>/dev/null
      cd ~; sbx exec sh -c 'echo $C $E'
      for flag in '' --no-network=false; do sbx exec $flag --debug true | grep -c '^namespaces.*network' || :; done
      cd project; sbx exec --debug true | grep -c '^namespaces.*network' || :]])
    assert.equal("all exec project line hook\nsub\nall\n1\n0\n0\n", out)
  end)

  it("gives way to what is said later, whichever option says it", function()
    configure([[return { options = { show = "a", hide = { nil, "b", "c" }, env = { S = false } },
      recipes = { run = { options = { apply = true, name = "x" } } } }]])
    w.env.S = "s"
    local out = w:sh([[mkdir a b c; sbx exec --hide a --writable b sh -c 'ls; echo $S'
      sbx exec --env S printenv S; sbx run --apply=false --upper ~/u touch f 2>/dev/null; ls]])
    assert.equal("b\n\ns\na\nb\nc\n", out)
    local code = [[local box = sbx.open("run", { apply = false, hide = false })
      print(sh(box, "ls | xargs; touch f"), box:close().pending)]]
    assert.equal("a b c\n\t1\n", (w:sh(require("tests.support.hosted")(w, code))))
    w:fails(125, "sbx expands no patterns or variables", "sbx exec --hide '*.env' true")
  end)

  it("holds for sbx.open, and cannot be changed through a link into the project", function()
    w:sh("git init -q; mkdir -p ~/.config/sbx; ln -s $PWD/mine.lua ~/.config/sbx/config.lua")
    w:sh([[echo 'return { options = { env = "A=1" } }' >mine.lua]])
    local code = [[print(sh(sbx.open("isolate"), "echo $A; ! (echo >>mine.lua)"))]]
    assert.equal("1\n\n", (w:sh(require("tests.support.hosted")(w, code))))
  end)

  it("stops the run at a mistake, and names its line", function()
    for text, words in pairs({
      ["return {\n\n  option = {} }"] = ":3: unknown key 'option'",
      ["return { options = {\n  -- hid = no\n  hid = '~/x' } }"] = ":3: unknown option '--hid'; did you mean --hide?",
      ["return { options = {\n\n  memory = 'lots' } }"] = ":3: --memory needs",
      ["return { recipes = {\n\n  cluade = {} } }"] = ":3: no recipe is named 'cluade'",
      ["return { projects = {\n\n  ['work'] = {} } }"] = ":3: name a project by its path",
      ["return { configure = function(box)\n\n  box:hid('x') end }"] = ":3: a box has no method 'hid'",
      ["return {\n\n  options = = }"] = ":3: unexpected symbol",
      ["return { options = { memory = 1e9 }, projects = { ['~'] = {\n\n options = { memory = true } } } }"] = ":3: --memory needs a value",
      ["return { projects = {\n\n  ['~/w/*'] = {} } }"] = ":3: '~/w/*' is a pattern",
      ["options = {}"] = " must end with: return {",
    }) do
      configure(text)
      assert.equal("", w:fails(125, "config.lua" .. words, "sbx exec echo ran").out)
    end
  end)
end, { World.tester })

World.each_user("a recipe's hooks", function(w)
  local function recipe(body)
    World.write(
      w.home .. "/r.lua",
      'return require("sbx").recipe({ extends = "run",\n' .. body .. "})"
    )
  end

  it("run in the sandbox before and after, for the command line and for sbx.open", function()
    recipe([[options = { { name = "word", value = "WORD", help = "What to write first" } },
      before = function(sandbox, args) sandbox:run({ "sh", "-c", "echo $0 >f", args.word }) end,
      after = function(sandbox, result)
        result.fine = result.code == 3 and #sandbox:changes() == 2 and sandbox:read("g") == "hi\n"
        result.code = 0
      end,
      review = function(change, result)
        return change.relative == "f" and "discard" or result.fine and "apply" or nil
      end]])
    assert.matches("\n +%-%-word WORD +What to write first\n", (w:sh("sbx recipe ~/r.lua --help")))
    assert.equal("g\n", (w:sh("sbx recipe ~/r.lua --word hi sh -c 'cp f g; exit 3'; ls; rm g")))
    recipe([[before = function(sandbox) sandbox:run({ "touch", "f" }) end,
      after = function(_, result) result.fine = result.code == 3 end,
      review = function(change, result)
        return change.relative == "f" and "discard" or result.fine and "apply" or nil
      end]])
    local code = [[local box = assert(sbx.open("~/r.lua"))
      box:run({ "sh", "-c", "cp f g; exit 3" }); show(box); print(box:close().pending); host("ls")]]
    assert.equal("added g\n0\ng\n", (w:sh(require("tests.support.hosted")(w, code))))
  end)

  it("stop the run when they fail, with the line, and nothing is applied or lost", function()
    recipe("before = function(sandbox)\n sandbox:rnu() end")
    local words = "r.lua:3: a live sandbox has no method 'rnu'"
    assert.equal("", w:fails(125, words, "sbx recipe ~/r.lua echo ran").out)
    recipe(
      "after = function(_, result)\n return result.no.field end, review = function() return 'apply' end"
    )
    local result = w:fails(125, "r.lua:3: attempt to index", "sbx recipe ~/r.lua --apply touch f")
    assert.matches("kept 1 change", result.err)
    assert.equal("", (w:sh("ls")))
  end)

  it("leave the terminal to the review", function()
    recipe('after = function(sandbox) sandbox:run({ "echo", "checked" }) end')
    local terminal <close> = w:terminal()
    terminal:enter("sbx recipe ~/r.lua sh -c 'touch f; sleep 100 &'", "checked\n")
    terminal:expect("[y/N/d/p/c/x] ")
    terminal:enter("y", "outside> ")
    assert.equal("f\n", terminal:run("ls"))
  end)
end)

World.each_user("the example", function(w)
  before_each(function()
    os.execute(("cp -r examples/policies examples/primitives.lua %s"):format(w.base))
  end)

  it("offline-build.lua fetches, builds without a network, and keeps what is named", function()
    local build =
      "sbx recipe $BASE/policies/offline-build.lua --fetch 'echo dep >vendor' --keep ./out/ sh -c "
    local script =
      "'mkdir out; cp vendor out/; touch litter ~/litter; readlink /proc/self/ns/net >out/net'"
    local out = w:sh(
      build .. script .. "; ls . ~ | xargs; [ $(cat out/net) != $(readlink /proc/self/ns/net) ]"
    )
    assert.equal((".: out vendor %s: project\n"):format(w.home), out)
    assert.equal("net\nvendor\n", (w:sh(build .. "'touch out/bad; false' || ls out")))
  end)

  it("installer-preview.lua says what would change, and keeps nothing", function()
    local out, err = w:sh(
      [[touch ~/.bashrc; echo 'mkdir -p ~/.tool/lib/x; touch ~/.tool/lib/x/a ~/.tool/lib/x/b
      echo PATH >>~/.bashrc' | sbx recipe $BASE/policies/installer-preview.lua sh; ls -A ~; sbx list]]
    )
    assert.equal("modified ~/.bashrc\nadded ~/.tool/lib/x/ (2)\n.bashrc\n.local\nproject\n", out)
    assert.matches("no changesets", err)
  end)

  it("tested.lua applies src/ only if the tests pass unchanged", function()
    w:sh([[git init -q; mkdir src; echo 0 >src/a; echo 'touch src/built; grep -q 1 src/a' >check]])
    local run = "sbx recipe $BASE/policies/tested.lua --tests 'sh check' sh -c "
    w:fails(1, "kept 2 changes", run .. "'echo 2 >src/a'")
    w:fails(1, "changes outside src/", run .. "'echo 3 >src/a; echo true >check'")
    assert.equal("0\n", (w:sh("cat src/a")))
    assert.equal("1\na\n", (w:sh(run .. "'echo 1 >src/a'; cat src/a; ls src")))
  end)

  it("no-deletions.lua leaves deletions pending", function()
    local out =
      w:sh([[touch old; sbx recipe $BASE/policies/no-deletions.lua sh -c 'rm old; touch new'
      ls; sbx status --json | grep -o deleted]])
    assert.equal("new\nold\ndeleted\n", out)
  end)

  it("primitives.lua builds a reviewed sandbox with no recipe", function()
    local line =
      "LUA_CPATH=%s/bin/?.so lua5.4 $BASE/primitives.lua ~/kept sh -c '%s'; ls; sbx apply ~/kept; ls"
    local script = "touch a; touch ../b || (for i in $(seq 80); do sleep 9 & done) || exit 4"
    assert.equal("status 4\nadded\ta\na\n", (w:sh(line:format(World.scratch, script))))
  end)
end)
