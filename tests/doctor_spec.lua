local World = require("tests.support.world")
local json = require("dkjson")

-- Returns the checks by name, and the whole report with its exit status.
local function examine(w, script, setup)
  w.env.ASAN_OPTIONS = "detect_leaks=0" -- which takes a process, where --pids allows none
  local result = w:try(script or "sbx doctor --json", setup)
  local report = assert(json.decode(result.out), result.out .. result.err)
  local checks = {}
  for _, check in ipairs(report.checks) do
    checks[check.name] = check
  end
  report.code = result.code
  return checks, report
end

World.each_user("sbx doctor", function(w)
  it("agrees with what this host does, and leaves nothing behind", function()
    local before = w:sh("find ~")
    local checks, report = examine(w, "sbx doctor --json & wait $! && ! ls -d /var/tmp/sbx-$!-*")
    assert.same({ 0, true, w.user.uid }, { report.code, report.ok, report.uid })
    assert.equal(before, (w:sh("find ~")))

    local landlock = require("sbx").namespace.landlock()
    local expected = {
      exec = true,
      run = true,
      isolate = true,
      rename = true,
      proc = true,
      network = true,
      pids = true,
      git = true,
      memory = w:try("sbx exec --memory 1g true").code == 0,
      cpus = w:try("sbx exec --cpus 1 true").code == 0,
      ["abstract-sockets"] = landlock >= 6,
      ["later-sockets"] = landlock >= 9,
    }
    for name, works in pairs(expected) do
      local check = checks[name]
      assert.equal(
        works and "ok" or "lacking",
        check.status,
        name .. ": " .. tostring(check.detail)
      )
      assert.equal(not works, check.fix ~= nil, name)
    end
  end)
end)

World.each_user("sbx doctor on a host that lacks something", function(w)
  local OFF = "unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; %s'"

  it("gives the fix that a start gives, once, and exits with 1", function()
    local message, fix = w:try(OFF:format("sbx exec true")).err:match("^sbx: ([^\n]*)\n(.*)\n$")
    local checks, report = examine(w, OFF:format("sbx doctor --json"))
    assert.same({ 1, false }, { report.code, report.ok })
    assert.same(
      { "lacking", message, fix },
      { checks.exec.status, checks.exec.detail, checks.exec.fix }
    )
    assert.same({ "untried", "ok" }, { checks.memory.status, checks.git.status })
    local out = w:try(OFF:format("sbx doctor")).out
    assert.equal(1, select(2, out:gsub("sudo sysctl user.max_user_namespaces=15000", "")))
  end)

  if World.in_vm then
    return -- the rest depends on no kernel
  end

  it("still exits with 0 without git, and runs none of the user's Lua", function()
    local checks, report = examine(
      w,
      [[mkdir -p ~/.config/sbx/recipes; echo 'error("loaded")' | tee ~/.config/sbx/{config,recipes/exec}.lua >&2
      PATH=/nowhere $(command -v sbx) doctor --json]]
    )
    assert.same({ 0, "ok", "lacking" }, { report.code, checks.exec.status, checks.git.status })
    assert.matches("install git$", checks.git.fix)
  end)

  it("tries fuse-overlayfs and --root, or says what keeps it from them", function()
    local checks = examine(w, nil, require("tests.support.fuse").DEVICE)
    assert.same({ "ok", "ok" }, { checks.fuse.status, checks.root.status }, checks.root.detail)
    local closed = require("tests.support.fuse").DEVICE .. "\nchmod 600 /dev/fuse"
    checks = examine(w, nil, closed)
    assert.same({ "lacking", "lacking" }, { checks.fuse.status, checks.root.status })
    assert.matches("sudo chmod 666 /dev/fuse", checks.root.fix)
    local absent = require("tests.support.fuse").DEVICE
      .. "\nmount --bind /dev/null /usr/bin/fuse-overlayfs"
    assert.matches("install fuse%-overlayfs$", examine(w, nil, absent).fuse.fix)
  end)

  it("opens the GPU's nodes, or names the group that may", function()
    -- Nodes with /dev/null's numbers stand in for a GPU.
    local function gpu(mode)
      local setup = ([[mount -t tmpfs -o mode=755 none $BASE/dev; cp -a /dev/null /dev/zero /dev/full /dev/*random /dev/tty $BASE/dev
        mkdir $BASE/dev/dri; mknod -m %s $BASE/dev/dri/renderD128 c 1 3; chgrp video $BASE/dev/dri/*
        mount --move $BASE/dev /dev]]):format(mode)
      return examine(w, nil, "mkdir -p $BASE/dev; " .. setup).gpu
    end
    assert.equal("/dev/dri/renderD128", gpu("666").detail)
    assert.matches("usermod -aG video", gpu("660").fix, 1, true)
  end)

  it("names overlays that are too deep", function()
    assert.matches(
      "only two deep",
      examine(w, "SBX_FUSE=off sbx exec sbx doctor --json").nesting.fix
    )
  end)

  it("names a masked /proc", function()
    local checks, report = examine(w, nil, "mount --bind /dev/null /proc/uptime")
    assert.same({ 0, "lacking" }, { report.code, checks.proc.status })
    assert.matches("systempaths=unconfined", checks.proc.fix)
  end)

  it("names a store that cannot be written", function()
    local checks, report = examine(w, "XDG_STATE_HOME=/usr/none sbx doctor --json")
    assert.same({ 1, "lacking", "ok" }, { report.code, checks.run.status, checks.pids.status })
    assert.matches("XDG_STATE_HOME", checks.run.fix)
  end)

  it("leaves nothing when it is killed", function()
    local out = w:sh(
      [[mkdir ~/bin; printf '#!/bin/sh\ntouch ~/reached; exec sleep 100' >~/bin/git; chmod +x ~/bin/git
      PATH=~/bin:$PATH setsid sbx doctor >/dev/null &
      await ~/reached; ls -d /var/tmp/sbx-$!-* | wc -l; kill -KILL -- -$!
      while ls -d /var/tmp/sbx-$!-* &>/dev/null; do sleep 0.01; done]]
    )
    assert.equal("1\n", out)
  end)
end, { World.tester })

World.each_user("the advice", function(w)
  it("names a chroot", function()
    local script = "chroot --userspec 4242:4242 $BASE/root sbx exec true"
    w:fails(125, "in a chroot", script, "mkdir $BASE/root; mount --rbind / $BASE/root")
  end)

  it("names a root that has no capabilities", function()
    w:fails(125, "--cap-add SETFCAP", "setpriv --bounding-set -all --inh-caps -all sbx exec true")
  end)
end, { World.root })

World.each_user("the advice on limits", function(w)
  local function refusal(setup)
    w.env.XDG_RUNTIME_DIR = nil
    return w:fails(125, "cannot enforce --memory", "sbx exec --memory 1g true", setup).err
  end

  it("names cgroups that are absent", function()
    assert.matches("docker run --memory", refusal("mount -t tmpfs none /sys/fs/cgroup"), 1, true)
  end)

  if not World.in_vm then
    return it("names systemd's part", function()
      pending("systemd and cgroup v2 are only in the VM: make test-vm")
    end)
  end

  it("names a user manager that is out of reach", function()
    assert.matches("export XDG_RUNTIME_DIR=/run/user/4242", refusal(), 1, true)
  end)

  it("without systemd, gives commands that work", function()
    local setup = "mount -t tmpfs none /run/systemd"
    local commands = refusal(setup):match("give this shell one:\n(.*)"):gsub("sudo ", "")
    w.cleanup = "until find /sys/fs/cgroup/user-4242 -depth -type d -delete; do sleep 0.05; done"
    local out =
      w:sh("sbx exec --memory 1g echo ran", ("%s\n{ %s } >/dev/null"):format(setup, commands))
    assert.equal("ran\n", out)
  end)
end, { World.tester })
