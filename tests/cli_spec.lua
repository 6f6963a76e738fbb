local World = require("tests.support.world")

World.each_user("the command line", function(w)
  it("prints help and the version", function()
    assert.matches("sbx recipe NAME", (w:sh("sbx --help")), 1, true)
    assert.matches("%-%-memory SIZE +End everything", (w:sh("sbx exec -h")))
    assert.matches("^sbx %d+%.%d+%.%d+\n$", (w:sh("sbx -V")))
    w:fails(2, "Usage:", "sbx")
  end)

  it("ends sbx's options at the first word of the command", function()
    assert.equal("--timeout -v --\n", (w:sh("sbx exec --timeout=9 echo --timeout -v --")))
  end)

  it("prints the plan with --debug, and runs nothing", function()
    local out =
      w:sh("sbx exec --debug --writable . --env TOKEN=secret --memory 1.5GiB touch ran; ls")
    assert.matches("\noverlay +/", out)
    assert.matches("\nlimits +memory=1610612736\n", out)
    assert.not_matches("secret", out)
    assert.matches("\ncommand +touch ran\n$", out)
  end)

  for words, message in pairs({
    ["exec --memroy 1g true"] = "unknown option '--memroy'; did you mean --memory?",
    ["exec --No_Network true"] = "did you mean --no-network?",
    ["exec --memory lots true"] = "--memory needs a size",
    ["exec --memory 512 true"] = "a size of at least 1M",
    ["exec --timeout -1 true"] = "--timeout needs a time above 0",
    ["exec --pids 1.5 true"] = "--pids needs a whole number",
    ["exec --allow-host postgres://db.test/a true"] = "say which port",
    ["exec --timeout"] = "--timeout needs a value",
    ["exec --debug=1 true"] = "--debug takes no value",
    ["exec --writable gone true"] = "project/gone does not exist",
    ["exec --allow-socket . true"] = "is a directory, not a socket",
    ["exec --hide '' true"] = "--hide needs a PATH",
    ["exec --hide ~ true"] = "which is hidden; start elsewhere, or add --show .",
    ["exec --env =1 true"] = "is not the name of a variable",
    ["exec --on-disk=/gone true"] = "cannot keep a layer in /gone",
    ["exec $'--\\e[2J' true"] = "unknown option '--\\e[2J'",
    ["exec"] = "no command to run",
    ["recipe"] = "name a recipe first",
    ["recipe nothing true"] = "no recipe is named 'nothing'",
    ["recipe gone.lua true"] = "gone.lua: No such file or directory",
  }) do
    it("refuses: sbx " .. words, function()
      local result = w:fails(125, message, "sbx " .. words .. "; code=$?; ls -A ~; exit $code")
      assert.matches("^sbx: [^\n]*\n$", result.err)
      assert.equal("project\n", result.out)
    end)
  end

  it("names the cause of common slips", function()
    w:fails(125, "--apply=all", "sbx run --apply all true")
    w:fails(125, "--on-disk=/var/tmp", "sbx exec --on-disk /var/tmp true")
    w:fails(125, "SBX_FUSE must be", "SBX_FUSE=0 sbx exec true")
    w:fails(127, "needs one: sh -c", "sbx exec 'echo a; ls'")
    assert.matches("^Usage: sbx claude .* %[ARGUMENT", (w:sh("sbx claude --help")))
  end)

  it("refuses an unknown command with status 2", function()
    w:fails(2, "no command or recipe is named 'exce'", "sbx exce true")
  end)
end, { World.tester })

World.each_user("recipes", function(w)
  local function recipe(path, body)
    w:sh(('mkdir -p "$(dirname %s)"'):format(path))
    local file = path:gsub("^~", w.home):gsub("^%.", w.project)
    World.write(file, 'local sbx = require("sbx")\nreturn sbx.recipe({\n' .. body .. "\n})\n")
  end

  it("extend one another, the parent first", function()
    recipe(
      "~/.config/sbx/recipes/base.lua",
      [[extends = "exec", summary = "Mine",
      configure = function(box) box:env("A", "base"); box:env("B", "base") end]]
    )
    recipe(
      "./p.lua",
      [[extends = "base", options = { { name = "be", value = "WORD", help = "Sets B" } },
      configure = function(box, args) box:env("B", args.be); box:hide("~/private") end]]
    )
    local script = [[mkdir ~/private; sbx recipe ./p.lua --be child -- sh -c 'echo $A $B; ls ~']]
    assert.equal("base child\nproject\n", (w:sh(script)))
    assert.matches("base +Mine %(yours%)\n", (w:sh("sbx recipes")))
    assert.matches("--be WORD +Sets B", (w:sh("sbx recipe p.lua --help")))
  end)

  it("can replace a built-in one and still extend it", function()
    recipe(
      "~/.config/sbx/recipes/exec.lua",
      [[extends = "exec", configure = function(box) box:env("A", 1) end]]
    )
    assert.equal("1\n", (w:sh("sbx exec printenv A")))
  end)

  it("are never loaded from the working directory unasked", function()
    recipe("./p.lua", [[extends = "exec", configure = function() require("planted") end]])
    w:sh([[for name in exec planted sbx; do echo 'os.exit(42)' >$name.lua; done; sbx exec true]])
    w:fails(125, "module 'planted' not found", "LUA_PATH='./?.lua' sbx recipe p.lua true")
  end)

  it("load with a byte order mark and CRLF", function()
    World.write(
      w.project .. "/p.lua",
      '\239\187\191return require("sbx").recipe({\r\n extends = "exec" })\r\n'
    )
    assert.equal("ran\n", (w:sh("sbx recipe p.lua echo ran")))
  end)

  for body, message in pairs({
    ["extends = = 1"] = "p.lua:3: unexpected symbol",
    ['extend = "exec"'] = "unknown key 'extend' in a recipe",
    ['extends = "nothing"'] = "extends 'nothing', which is no recipe",
    ['extends = "./p.lua"'] = "p.lua extends itself",
    ['summary = "empty"'] = "p.lua shows no files",
    ['extends = "exec", configure = function(box) box:hdie("x") end'] = "p.lua:3: a box has no method 'hdie'",
    ['extends = "exec", configure = function(box) box:writable("gone") end'] = "p.lua:3: /",
    ['extends = "exec", configure = function(box) box:limit({ memory = "x" }) end'] = "p.lua:3: memory needs",
    ['extends = "exec", configure = function() local x = nil + 1 end'] = "p.lua:3: attempt to perform",
  }) do
    it("report a mistake: " .. body, function()
      recipe("./p.lua", body)
      local result = w:fails(125, message, "sbx recipe p.lua echo ran")
      assert.matches("^sbx: [^\n]*p%.lua[^\n]*\n$", result.err)
      assert.equal("", result.out)
    end)
  end
end, { World.tester })

describe("quantities", function()
  local quantity = require("sbx") and require("sbx.quantity")

  it("are read as people write them", function()
    for _, text in ipairs({ "1g", "1G", "1GB", "1GiB", "1024m", " 1 gib\r", "1073741824", "1.0g" }) do
      assert.equal(1 << 30, quantity.size(text))
    end
    for _, text in ipairs({ "90", "90s", "1.5m", "1.5 MIN", "90000ms" }) do
      assert.equal(90, quantity.duration(text))
    end
    for _, text in ipairs({ "", ".", "1x", "1,5g", "-1g", "1e99", "0x10g", "99999999999999t" }) do
      assert.is_nil(quantity.size(text))
    end
  end)
end)
