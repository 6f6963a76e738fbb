local World = require("tests.support.world")

World.each_user("the primitives, without a recipe", function(w)
  local function lua(code)
    World.write(w.base .. "/test.lua", 'local sbx = require("sbx")\n' .. code)
    return ("LUA_CPATH=%s/bin/?.so lua5.4 $BASE/test.lua"):format(World.scratch)
  end

  it("build a sandbox that runs one command after another", function()
    local out = w:sh(lua([[
      local sandbox <close> = assert(sbx.namespace.start({ user = not sbx.namespace.may_administer() }))
      local home = os.getenv("HOME")
      local steps = { sbx.mount.bind("/", { source = "/", read_only = true }), sbx.mount.bind("/dev/null", { source = "/dev/null", devices = true }) }
      for _, step in ipairs(assert(sbx.overlay.steps(home))) do
        steps[#steps + 1] = step
      end
      assert(sandbox:build({ steps = steps, privileged = sbx.namespace.may_administer() }))
      for _, script in ipairs({ "echo shared >f; sleep 100 & echo $! >pid", "cat f; kill -0 $(cat pid) && echo 1; exit 3" }) do
        local id = assert(sandbox:spawn({ argv = { "sh", "-c", script }, cwd = home }))
        local event = assert(sandbox:event())
        print(event.kind, event.id == id, event.code)
        io.stdout:flush()
      end
      sandbox:signal(assert(sandbox:spawn({ argv = { "sleep", "100" } })), 15)
      print(sandbox:event().signal)]]) .. "; ls ~")
    assert.equal("exited\ttrue\t0\nshared\n1\nexited\ttrue\t3\n15\nproject\n", out)
  end)

  it("return the world's failure, and raise a caller's mistake with its line", function()
    local start =
      "local sandbox = sbx.namespace.start({ user = not sbx.namespace.may_administer() })\n"
    local out = w:sh(
      lua(
        start .. 'print(sandbox:build({ steps = { sbx.mount.bind("/", { source = "/gone" }) } }))'
      )
    )
    assert.equal("nil\tcannot bind /: No such file or directory\tENOENT\n", out)
    w:fails(
      1,
      "test.lua:3: unknown key 'step' in a plan",
      lua(start .. "sandbox:build({ step = {} })")
    )
    w:fails(1, "test.lua:2: there is no sbx.mounts", lua("print(sbx.mounts)"))
  end)
end)
