local World = require("tests.support.world")

World.each_user("the manual", function(w)
  local function block(page, number)
    local blocks = World.read("docs/" .. page):gmatch("```lua\n(.-)```")
    for _ = 2, number do
      blocks()
    end
    World.write(w.home .. "/example.lua", (blocks()))
  end

  it("has an agent that works", function()
    block("agents.md", 1)
    assert.matches("\ncommand +helper %-x\n", (w:sh("sbx recipe ~/example.lua --debug -x")))
  end)

  -- A block of code starts with its file's name. A console block has commands and their output.
  for _, page in ipairs({ "policies.md", "embedding.md", "lua.md" }) do
    it("has only blocks that work in " .. page, function()
      if World.in_vm and page == "embedding.md" then
        return pending("compiling is slow in the VM")
      end
      local library = w.base .. "/library"
      os.execute(("mkdir %s; cp include/sbx.h build/libsbx.a %s"):format(library, library))
      local flags = "Name: sbx\nDescription:\nVersion: 0\nCflags: -I%s\nLibs: %s/libsbx.a\n"
      World.write(library .. "/sbx.pc", flags:format(library, library))
      w.env.LUA_CPATH, w.env.PKG_CONFIG_PATH = World.scratch .. "/bin/?.so", library
      local unused
      for language, code in World.read("docs/" .. page):gmatch("```(%a*)\n(.-)```") do
        if language ~= "console" then
          assert.is_nil(unused)
          unused = assert(code:match("^%p+ (%S+)"))
          World.write(w.base .. "/block", code)
          w:sh("install -D $BASE/block " .. unused)
        end
        for command, output in
          (language == "console" and code or "")
            :gsub("%f[^\n\0]%$ ", "\0")
            :gmatch("\0([^\n]*)\n([^\0]*)")
        do
          local shown = w:try("exec 2>&1; " .. command).out
          assert.equal(output, (shown:gsub(w.home:gsub("%p", "%%%0"), "~")))
          unused = nil
        end
      end
      assert.is_nil(unused)
    end)
  end

  it("has a reference that agrees with the API", function()
    local code = [[
      local function keys(value) -- with its methods
        local names, meta = {}, getmetatable(value) or {}
        local methods = type(meta.__index) == "table" and meta.__index or meta
        for _, holder in ipairs({ type(value) == "table" and value or {}, methods }) do
          for key in pairs(holder) do names[#names + 1] = not key:find("^__") and key or nil end
        end
        return table.concat(names, " ") .. " "
      end
      local box = assert(sbx.open("exec"))
      local sandbox = sbx.namespace.start({ user = true })
      print("The module", keys(sbx) .. "namespace mount overlay cgroup diff broker_options")
      print("Live sandboxes", keys(box))
      print("Jobs", keys(box:spawn({ "true" })))
      print("The box", keys(require("sbx.box")) .. keys(require("sbx.confine")))
      print("sbx.namespace", keys(sbx.namespace) .. keys(sandbox))
      print("sbx.mount", keys(sbx.mount))
      print("sbx.diff", keys(sbx.diff) .. keys(sbx.diff.create("~/c")))]]
    local internal =
      "client send borrowed handle new add_rule rule_above prepare service ssh_includes of changeset"
    local function lists(words, name)
      return (" " .. words .. " "):find(" " .. name .. " ", 1, true)
    end
    local page, count = World.read("docs/lua.md"), 0
    for title, names in w:sh(require("tests.support.hosted")(w, code)):gmatch("(.-)\t(.-)\n") do
      local section = page:match("# " .. title:gsub("%.", "%%.") .. "\n(.-)\n#")
        or page:match("# " .. title .. "\n(.*)")
      for name in names:gmatch("%S+") do
        local documented = section:find("[`:]" .. name .. "[`(]")
        assert.truthy(documented or lists(internal, name), title .. ": " .. name)
        count = count + 1
      end
      for cell in section:gsub("\n| Key of a plan.*", ""):gmatch("\n| (`.-) |") do
        for name in cell:gsub("%b()", ""):gsub("sandbox:", ""):gmatch("[%l_]+") do
          assert.truthy(lists(names, name), title .. " has no " .. name)
        end
      end
    end
    assert.is_true(count > 80)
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
