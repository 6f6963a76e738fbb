local World = require("tests.support.world")

World.each_user("on a terminal", function(w)
  -- sbx is a whole job in the first, and part of one in the second.
  for way, form in pairs({ alone = "%s", ["in a pipeline"] = "%s | cat" }) do
    it("Ctrl-C ends the command, " .. way, function()
      local t <close> = w:terminal()
      t:enter(form:format("sbx exec sh -c 'echo ready; exec sleep 100'"), "ready\n")
      t:press("\3")
      t:expect("outside> ")
      assert.equal("130\n", t:run("echo $?"))
    end)

    it("Ctrl-Z stops it and fg resumes it, " .. way, function()
      local t <close> = w:terminal()
      t:enter(form:format("sbx exec sh -c 'echo ready; read x; echo got $x'"), "ready\n")
      t:press("\26")
      t:expect("Stopped")
      t:expect("outside> ")
      t:enter("fg", "got $x'")
      t:enter("word", "got word\n")
    end)

    it("a resize reaches it, " .. way, function()
      local t <close> = w:terminal()
      local command =
        [[sbx exec sh -c 'trap "stty size; exit" WINCH; echo ready; sleep 100 & wait']]
      t:enter(form:format(command), "ready\n")
      t:resize(31, 77)
      t:expect("31 77\n")
    end)
  end

  it("Ctrl-C leaves a loop of commands", function()
    local t <close> = w:terminal()
    t:enter("for i in 1 2; do sbx exec sh -c 'echo ready; exec sleep 100'; done", "ready\n")
    t:press("\3")
    assert.not_matches("ready", t:expect("outside> "))
  end)

  it("a program that stops itself is a stopped job", function()
    local t <close> = w:terminal()
    assert.matches("Stopped", t:run("sbx exec sh -c 'kill -TSTP $$; echo resumed'"))
    assert.matches("\nresumed\n$", t:run("fg"))
  end)

  it("a job in the background stops to read, and reads after fg", function()
    local t <close> = w:terminal()
    t:run("sbx exec sh -c 'read x; echo got $x' & wait")
    assert.matches("Stopped", t:run("jobs"))
    t:enter("fg", "got $x'")
    t:enter("word", "got word\n")
  end)

  for _, launch in ipairs({
    "sbx exec --env 'PS1=inside> ' dash",
    "sh -c \"sbx exec --env 'PS1=inside> ' dash; exit \\$?\"",
  }) do
    it("a shell has job control and exits cleanly: " .. launch, function()
      local t <close> = w:terminal()
      t:enter(launch, "inside> ")
      t:enter("sh -c 'echo ready; exec sleep 100'", "ready\n")
      t:press("\26")
      t:expect("Stopped")
      t:expect("inside> ")
      t:enter("kill -KILL %1; wait %1; fg", "inside> ")
      assert.equal("outside> ", t:enter("exit 6", "outside> "))
      assert.equal("6\n", t:run("echo $?"))
    end)
  end

  it("a pager after it in a pipeline keeps the keyboard", function()
    local t <close> = w:terminal()
    t:enter(
      "sbx exec sh -c 'echo ready; exec yes' | (head -1; read x </dev/tty; echo got $x)",
      "ready\n"
    )
    t:enter("word", "got word\n")
  end)

  it("tty names the terminal, and /dev/tty opens it", function()
    local t <close> = w:terminal()
    assert.equal("a\nb\n", t:run([[sbx exec sh -c 'echo a >$(tty); echo b >/dev/tty']]))
  end)

  it("nothing can be typed into the caller's shell", function()
    local t <close> = w:terminal()
    local probes = "sbx exec sh -c 'for p in type type-high type-32 paste; do probe $p; done'"
    assert.equal(("EPERM\n"):rep(4), t:run(probes))
  end)
end)
