local World = require("tests.support.world")
local compile = require("tests.embedding.compile")

local BOXES = tonumber(os.getenv("SBX_TEST_BOXES")) or 100
local SOURCES = "-Iengine engine/client/*.c engine/base/*.c "
  .. "engine/sandbox/channel.c engine/sandbox/door.c engine/sandbox/wire.c"

if World.in_vm then
  return pending("libsbx: compiling is slow in the VM, where the Lua module runs the same client")
end

describe("libsbx", function()
  it("exports what its header declares, and nothing else", function()
    local declared = {}
    for name in World.read("include/sbx.h"):gmatch("\nSBX_API [^(]-([%w_]+)%(") do
      assert.matches("^sbx_", name)
      declared[name] = true
    end
    for _, words in ipairs({ "-D build/libsbx.so", "-g build/libsbx.a" }) do
      local pipe <close>, exported = io.popen("nm --defined-only " .. words), {}
      for name in pipe:read("a"):gmatch("%x+ %a (%S+)") do
        exported[name] = true
      end
      assert.same(declared, exported)
    end
  end)
end)

World.each_user("a C host", function(w)
  it(
    "reviews a command as the example does, linked either way, and beside a Lua of its own",
    function()
      os.execute(("install build/libsbx.so %s/bin/libsbx.so.0"):format(World.scratch))
      compile("host-shared", "examples/host.c -Lbuild -lsbx -Wl,-rpath,'$ORIGIN'")
      local lua = "-Wl,-u,luaL_newstate -Wl,-Bstatic -llua5.4 -Wl,-Bdynamic -lm"
      compile("host-static", "examples/host.c build/libsbx.a " .. lua)
      local out = w:sh(
        [[echo old >f; echo n | host-shared sh -c 'echo lost >f' | tail -n 2; cat f
      echo y | PATH=/usr/bin:/bin $(command -v host-static) sh -c 'echo new >f' >/dev/null; cat f]]
      )
      assert.equal("+lost\nApply? [y/N] old\nnew\n", out)
      assert.equal("No file in the project differs.\n", (w:sh("host-shared touch ~/outside")))
      w:fails(1, "which SBX_PROGRAM says is /bin/true", "SBX_PROGRAM=/bin/true host-shared true")
      w:fails(127, "sbx: cannot run absent", "host-shared absent")
      w:fails(1, "host: cannot run /absent: No such file", "SBX_PROGRAM=/absent host-shared true")
    end
  )

  local function churn(program, count, megabytes)
    w.seconds = 3600
    local out = w:sh(("%s %d %d; ls -A . ~/.local/state/sbx"):format(program, count, megabytes))
    local held, heap, held_later, heap_later, left =
      out:match("^(.-) heap (%d+)\n(.-) heap (%d+)\n(.*)")
    assert.equal(held, held_later)
    assert.equal((".:\n\n%s/.local/state/sbx:\n"):format(w.home), left)
    -- Each thread has an arena, and the allocator caches freed blocks.
    assert.is_true(heap_later - heap < 32768, out)
  end

  it(
    ("opens %d sandboxes from threads under signals, and holds no more for it"):format(BOXES),
    function()
      churn(compile("churn", "tests/embedding/churn.c build/libsbx.a"), BOXES, 256)
    end
  )

  for _, sanitizers in ipairs({ "address,undefined", "thread" }) do
    it("does so under -fsanitize=" .. sanitizers, function()
      local words =
        "-fsanitize=%s -fno-sanitize-recover=all tests/embedding/churn.c build/engine/image.o "
      local program = compile("churn-" .. sanitizers, words:format(sanitizers) .. SOURCES)
      churn("setarch -R " .. program, BOXES, 1) -- TSan cannot cope with a new kernel's random layout
    end)
  end
end)
