local World = require("tests.support.world")

World.each_user("the manual", function(w)
  local function block(page, number)
    local blocks = World.read("docs/" .. page):gmatch("```lua\n(.-)```")
    for _ = 2, number do
      blocks()
    end
    World.write(w.home .. "/example.lua", (blocks()))
  end

  it("has a recipe that works", function()
    block("lua.md", 1)
    local script =
      "mkdir ~/private; sbx recipe ~/example.lua --apply sh -c 'touch $MODE a.o; ls ~'; ls"
    assert.equal("example.lua\nproject\nstrict\n", (w:sh(script)))
  end)

  it("has an agent that works", function()
    block("agents.md", 1)
    assert.matches("\ncommand +helper %-x\n", (w:sh("sbx recipe ~/example.lua --debug -x")))
  end)

  it("has a sandbox from primitives that works", function()
    block("lua.md", 2)
    local script = ("LUA_CPATH=%s/bin/?.so lua5.4 ~/example.lua; test ! -e ~/dropped"):format(
      World.scratch
    )
    assert.equal("0\n", (w:sh(script)))
  end)

  it("names every option", function()
    local page = World.read("docs/command-line.md")
    for option in
      w:sh("sbx run -h; sbx claude -h; sbx status -h; sbx apply -h"):gmatch("[ ,](%-%-%l[%l-]+)")
    do
      assert.truthy(page:find(option, 1, true) or option == "--version", option)
    end
  end)
end, { World.tester })
