local World = require("tests.support.world")
local hosted = require("tests.support.hosted")

World.each_user("a live sandbox", function(w)
  local function lua(code)
    return (w:sh(hosted(w, code)))
  end

  it("runs one command after another, with files and processes shared", function()
    local out = lua([[
      local box <close> = assert(sbx.open("exec", { env = { A = "1" }, hide = { "~/x" } }))
      sh(box, "echo shared >f; mkdir d; (while :; do echo chatter; touch tick; sleep 0.01; done) & echo $! >pid")
      print(sh(box, "cat f; for i in 1 2 3; do rm -f tick; until [ -e tick ]; do sleep 0.01; done; done"))
      local result = box:run({ "sh", "-c", "cat; echo $A$B$HOME ${PWD##*/}; echo oops >&2; exit 3" },
        { capture = true, input = "in ", cwd = "d", env = { B = 2, HOME = false } })
      print(result.code, result.signal, result.stdout, result.stderr)
      print(box:run({ "echo", "passed on" }).code, box:run({ "sh", "-c", "kill $$" }).signal)
      result = box:run({ "absent" }, { capture = true })
      print(result.code, result.stderr)
      print(box:run({ "ls" }, { cwd = "/absent" }))
      print(box:read("f"), box:read("d"))
      print(select(3, box:changes()))]])
    local expected = "shared\n\n3\tnil\tin 12 d\n\toops\n\npassed on\n0\t15\n"
      .. "127\tsbx: cannot run absent: No such file or directory\n\n"
      .. "nil\tcannot enter /absent in the sandbox: No such file or directory\tENOENT\n"
      .. ("shared\n\tnil\tcannot read %s/d: Is a directory\tEISDIR\nEOPNOTSUPP\n"):format(w.project)
    assert.equal(expected, out)
    assert.equal("", (w:sh("ls")))
  end)

  it("passes much input and output at once", function()
    assert.equal(
      "true\n",
      lua([[
      local box <close> = assert(sbx.open("exec"))
      local data = ("\0\1\255 sixteen bytes"):rep(1 << 17)
      assert(box:run({ "true" }, { input = data }).code == 0)
      print(box:run({ "cat" }, { input = data, capture = true }).stdout == data)]])
    )
  end)

  it("streams a job, with input, signals and a pollable descriptor", function()
    local out = lua([[
      local wait = require("sbx.core.process").wait
      local box <close> = assert(sbx.open("exec"))
      local job <close> = assert(box:spawn({ "sh", "-c", "read a; echo got $a; cat >&2; sleep 100; :" }))
      print(job:next(0), wait(0, job:fd()))
      job:write("one\n")
      print(wait(-1, job:fd()), job:next(0).data)
      job:write("two")
      job:write()
      print(job:next().kind, job:write("late"))
      job:signal("term")
      local result = job:wait()
      print(result.code, result.signal, job:next().kind)]])
    local expected = "false\tfalse\ntrue\tgot one\n\n"
      .. "stderr\tnil\tcannot write after the end of the input: Broken pipe\tEPIPE\n143\t15\texit\n"
    assert.equal(expected, out)
  end)

  it("gives a job a terminal of its own", function()
    local out = lua([[
      local box <close> = assert(sbx.open("exec"))
      local script = "tty; stty size; read a; stty size; echo ready; exec sleep 100"
      local job <close> = assert(box:spawn({ "sh", "-c", script }, { pty = { rows = 10, columns = 20 } }))
      local seen = ""
      local function expect(text)
        while not seen:find(text) do seen = seen .. assert(job:next().data, seen) end
      end
      expect("10 20\r\n")
      job:resize(30, 40)
      job:write("x\r")
      expect("ready\r\n")
      job:write("\3")
      print(seen:gsub("\r", ""), job:wait().signal)]])
    assert.equal("/dev/pts/0\n10 20\nx\n30 40\nready\n\t2\n", out)
  end)

  it("ends a command at its timeout or with its job, and all at the sandbox's", function()
    local out = lua([[
      local box <close> = assert(sbx.open("exec"))
      local result = box:run({ "sh", "-c", "sleep 101; :" }, { timeout = 0.1 })
      print(result.timed_out, result.signal)
      local job = box:spawn({ "sh", "-c", "echo; sleep 102; :" })
      job:next()
      job:close()
      sh(box, "while pgrep -f 'slee[p] 10' >/dev/null; do sleep 0.01; done")
      local brief <close> = assert(sbx.open("exec", { timeout = 0.3 }))
      result = brief:run({ "sleep", "100" })
      print(not result or result.timed_out, select(3, brief:run({ "true" })))]])
    assert.equal("true\t15\ntrue\tECANCELED\n", out)
  end)

  it("ends with closing, collection or the host's death", function()
    local start =
      'local box = assert(sbx.open("run")); sh(box, "touch f; sleep 4711 >/dev/null 2>&1 &");'
    local check = "print(os.execute(\"pgrep -f 'slee[p] 4711|sbx --launche[r]'\"))"
    local closed =
      'local job = box:spawn({ "sleep", "9" }); print(box:close().pending, job:wait().signal);'
    assert.equal("1\t9\nnil\texit\t1\n", lua(start .. closed .. check))
    assert.equal("nil\texit\t1\n", lua(start .. "box = nil; collectgarbage();" .. check))
    local killed = hosted(w, start .. 'os.execute("kill -9 $PPID")')
    local out = w:sh(killed .. " || true; gone 'slee[p] 4711'; gone 'sbx --launche[r]'; sbx list")
    assert.equal(3, select(2, out:gsub(" pending  +1 ", "")), out)
  end)

  it("names the line of a caller's mistake, and returns the world's failures", function()
    local open = 'local box = assert(sbx.open("exec"))\n'
    for code, words in pairs({
      ['\nsbx.open("exec", { no_netwrok = true })'] = "unknown option '--no-netwrok'; did you mean",
      [open .. "box:runs()"] = "a live sandbox has no method 'runs'",
      [open .. 'return box:run("ls")'] = "a command, such as",
      [open .. 'box:run({ "ls" }, { captur = true })'] = "unknown key 'captur'",
      [open .. 'box:close(); box:run({ "ls" })'] = "the sandbox is closed",
    }) do
      w:fails(1, "test.lua:2: " .. words, hosted(w, code))
    end
    assert.equal(
      "ENOENT\tENOENT\tEINVAL\n",
      lua([[
      print(select(3, sbx.open("nothing")), select(3, sbx.open("exec", { cwd = "/absent" })),
        (select(3, sbx.open("exec", { memory = "lots" }))))]])
    )
  end)

  it("copes with closed streams, and gives way to Ctrl-C", function()
    local code = 'local box = sbx.open("run"); io.stderr:write("noise\\n"); print(#box:changes())'
    assert.equal("0\n", (w:sh(hosted(w, code) .. " 2>&- <&-")))
    code = [[local box = sbx.open("exec", { writable = "." })
      box:run({ "sh", "-c", "touch started; sleep 100" })]]
    local script = "set -m; %s & await started; while kill -INT $! 2>/dev/null; do sleep 1; done"
    assert.matches("interrupted!", select(2, w:sh(script:format(hosted(w, code)))))
  end)

  it("keeps the host's memory, descriptors and secrets out", function()
    local out = w:sh(
      "git init -q; AWS_SECRET_ACCESS_KEY=hunter2 "
        .. hosted(
          w,
          [[
      local leaked = io.open("/etc/passwd")
      local box <close> = assert(sbx.open("isolate"))
      print(sh(box, "ls /proc/self/fd | xargs; cat /proc/*/environ /proc/*/cmdline 2>&1 | grep -ac 'hunte[r]2' || :"))]]
        )
    )
    assert.equal("0 1 2 3\n0\n\n", out)
  end)
end)

World.each_user("the changes of a live sandbox", function(w)
  local function lua(code)
    return (
      w:sh(hosted(w, 'local box <close> = assert(sbx.open("run", { name = "live" }))\n' .. code))
    )
  end

  it("are listed, diffed, applied in part and undone", function()
    w:sh("echo old >edited; echo x >gone")
    local out = lua([[
      sh(box, "echo new >edited; rm gone; mkdir d; echo a >d/a")
      show(box)
      print(box:diff({ paths = { "edited" } }):match("@@.*"))
      print(box:apply({ paths = { "d", "gone" } }))
      host("ls; cat edited")
      show(box)
      print(box:undo())
      show(box)
      print(box:apply(), box:close().pending)
      host("cat edited d/a")]])
    local all = "added d, added d/a, modified edited, deleted gone\n"
    assert.equal(
      all
        .. "@@ -1 +1 @@\n-old\n+new\n\n3\nd\nedited\nold\nmodified edited\n3\n"
        .. all
        .. "4\t0\nnew\na\n",
      out
    )
  end)

  it("are copied, so that a process still writing never reaches the host", function()
    local out = lua([[
      sh(box, "(while :; do echo line; mkdir -p t/a/b; rm -r t; done >log 2>&1 &); until [ -s log ]; do :; done")
      local size
      for _ = 1, 5 do
        assert(box:apply({ paths = { "log" } }))
        size = #io.open("log"):read("a")
        sh(box, "until [ $(wc -c <log) -gt " .. size .. " ]; do :; done")
      end
      local change = box:changes({ paths = { "log" } })[1]
      print(size > 0, #io.open("log"):read("a") == size, change.kind, change.conflict)]])
    assert.equal("true\ttrue\tmodified\tnil\n", out)
  end)

  it("stay applied when the host edits them, and conflict if the sandbox does too", function()
    local out = lua([[
      sh(box, "mkdir d; echo 1 | tee d/a d/b d/c d/e")
      assert(box:apply())
      host("echo mine | tee d/a d/b d/new >/dev/null")
      show(box)
      sh(box, "echo 2 | tee d/b d/c; rm d/e")
      show(box)
      print(select(3, box:apply()))
      box:close()
      host("sbx apply live d/c d/e; cat d/*")]])
    assert.equal("\nmodified d/b!, modified d/c, deleted d/e\nESTALE\nmine\nmine\n2\nmine\n", out)
  end)

  it("are discarded inside the sandbox too, without showing what is hidden", function()
    w:sh(
      "mkdir -p tree/sub; echo old | tee edited tree/sub/f kept; chmod 750 tree; echo key >../key"
    )
    local before = w:snapshot(w.project)
    local out = w:sh(hosted(
      w,
      [[
      local box <close> = assert(sbx.open("run", { hide = "~/key" }))
      sh(box, "echo new | tee edited kept added ~/key; rm -r tree; ln -s x tree")
      print(box:discard({ paths = { "edited", "added", "tree", "~/key" } }))
      print(sh(box, "cat edited kept tree/sub/f; stat -c %a tree; ls . ~ | xargs"))
      host("echo later >>edited; sed -i '$d' edited")
      show(box)
      print(box:discard(), box:close().pending)]]
    ))
    local listing = ".: edited kept tree " .. w.home .. ": project\n"
    assert.equal("6\nold\nnew\nold\n750\n" .. listing .. "\nmodified kept\n1\t0\n", out)
    assert.equal(before:match("[^\n]*tree.*"), w:snapshot(w.project):match("[^\n]*tree.*"))
  end)

  it("are discarded around hidden paths, and never through a writable one", function()
    w:sh("mkdir -p src a/w; echo 1 | tee src/a src/.env a/w/x")
    local out = w:sh(hosted(
      w,
      [[
      local box <close> = assert(sbx.open("run", { hide = "src/.env", writable = "a/w" }))
      sh(box, "rm -r src")
      print(box:discard(), sh(box, "ls -A src"), select(3, box:discard({ paths = { "" } })))
      box:run({ "python3", "-c", "import os; os.rename('a', 'b')" }, { capture = true })
      box:discard()
      host("cat a/w/x")]]
    ))
    assert.equal("1\ta\n\tEINVAL\n1\n", out)
  end)

  it("do not come back for a directory, or for a file that is merely open", function()
    local out = lua([[
      sh(box, "mkdir d; echo 1 >d/a; echo 1 >log; sleep 100 >>log 2>&1 &")
      assert(box:apply())
      host("rm -r d; echo mine >log")
      print(#box:changes(), #box:changes({ paths = { "." } }), box:close().pending)]])
    assert.equal("0\t0\t0\n", out)
  end)

  it("are not applied at the close while a command may still be at work", function()
    local out = w:sh(hosted(
      w,
      [[
      for _, waits in ipairs({ false, true }) do
        local box = assert(sbx.open("run", { apply = true }))
        sh(box, "true")
        local job = box:spawn({ "sh", "-c", "touch f; echo; cat" }, { pty = true })
        job:next()
        local _ = waits and job:write("half a line") and job:write() and job:wait()
        print(box:close().pending, io.open("f") ~= nil)
      end]]
    ))
    assert.equal("1\tfalse\n0\ttrue\n", out)
  end)

  it("include what is written through a mapping after a look", function()
    local out = lua([[
      local job = box:spawn({ "python3", "-uc", "import mmap; f = open('m', 'w+b'); f.truncate(2); "
        .. "m = mmap.mmap(f.fileno(), 2); m[0] = 65; print(); input(); m[1] = 66" })
      job:next()
      assert(box:apply({ paths = { "m" } }))
      job:write("\n")
      job:wait()
      box:close()
      host("sbx apply live m; cat m")]])
    assert.equal("AB", out)
  end)

  it("hold a commit, and a later one after that was applied", function()
    w:sh("git init -qb main; touch a; git add a; git commit -qm first")
    local out = w:sh(hosted(
      w,
      [[
      local box <close> = assert(sbx.open("isolate", { review = true }))
      for _, word in ipairs({ "second", "third" }) do
        sh(box, "echo " .. word .. " >a; git commit -qam " .. word)
        assert(box:apply())
        host("git status --short; git log --format=%s | xargs")
        show(box)
      end
      host("git fsck")]]
    ))
    assert.equal("second first\n\nthird second first\n\n", out)
  end)

  it("are shown by status and diff from outside, which leave the result exact", function()
    local out = w:sh([[echo old >a; mkfifo $BASE/home/step
      sbx run --name r sh -c 'echo new >a; touch brief; mkdir d; echo; read x; rm brief; chmod 700 d' \
        <>~/step >~/out 2>&1 &
      until [ -s ~/out ]; do sleep 0.01; done
      sbx status --json r | grep -o 'relative[^,]*'; sbx diff | grep '^[-+][no]'
      sbx apply r 2>&1 | grep -o 'in use' || :
      echo >~/step; wait
      sbx apply r . 2>/dev/null; ls; stat -c %a d]])
    local listed = 'relative": "a"\nrelative": "brief"\nrelative": "d"\n'
    assert.equal(listed .. "-old\n+new\nin use\na\nd\n700\n", out)
  end)
end)

local SEEDS = tonumber(os.getenv("SBX_TEST_SEEDS")) or World.in_vm and 2 or 40
local FIRST = tonumber(os.getenv("SBX_TEST_FIRST_SEED")) or 1

-- The same random changes are made bare and in a sandbox that is looked at, applied and discarded
-- from as it goes. A discard copies files back, which parts their links, so it is tried without any.
local PROPERTY = [=[
  local owner = os.getenv("OWNER") == "0:0" and "" or "unshare --map-current-user --keep-caps "
  local function state(tree)
    local pipe <close> = io.popen(owner .. "snapshot " .. tree)
    local text, names, numbers, count = pipe:read("a"), {}, {}, 0
    for group in text:gmatch(" links=%%d+") do
      names[group] = (names[group] or 0) + 1
    end
    -- A file's only other name may be in an undo record.
    return (text:gsub(" links=%%d+", function(group)
      if names[group] > 1 and not numbers[group] then
        count = count + 1
        numbers[group] = " links=" .. count
      end
      return numbers[group] or ""
    end))
  end
  for seed = %d, %d do
    math.randomseed(seed)
    host(owner .. "rm -rf bare tree ~/.local/state/sbx; mkdir bare tree")
    host(("cd bare; fileops %%d 60; cd ../tree; fileops %%d 60"):format(seed, seed))
    local box <close> = assert(sbx.open("run", { cwd = "tree", name = "c" }))
    local links, story, applied = seed %% 2 == 0 and " links" or "", "seed " .. seed, true
    local function expect(what)
      local got, wanted = state("tree"), state("bare")
      if got ~= wanted then
        error(("%%s: %%s\n%%s\n%%s"):format(story, what, got, wanted))
      end
    end
    for round = 1, 6 do
      local script = ("fileops %%d 15%%s"):format(seed * 100 + round, links)
      local act = ({ "changes", "apply", "discard" })[math.random(applied and links == "" and 3 or 2)]
      story = story .. " " .. act
      sh(box, script)
      if act ~= "discard" then
        host("cd bare; " .. script)
      end
      local done, message = box[act](box)
      assert(done, story .. ": " .. tostring(message))
      applied = act ~= "changes"
      if applied then
        expect("the host differs")
        assert(#box:changes() == 0, story .. ": changes are left")
      end
    end
    sh(box, "fileops " .. seed .. " 15" .. links)
    host("cd bare; fileops " .. seed .. " 15" .. links)
    if box:close().pending > 0 then
      assert(os.execute("sbx apply c 2>/dev/null"), story .. ": the last apply")
    end
    expect("the end differs")
  end
  print("done")]=]

World.each_user("review while a sandbox runs", function(w)
  it(("matches the bare command for %d random scripts"):format(SEEDS), function()
    w.seconds = 3600
    assert.equal("done\n", (w:sh(hosted(w, PROPERTY:format(FIRST, FIRST + SEEDS - 1)))))
  end)
end)
