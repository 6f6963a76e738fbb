local World = require("tests.support.world")

-- Puts the script in a group of the user's own, as an administrator or systemd would.
local DELEGATE = [[
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    echo +memory +pids +cpu >/sys/fs/cgroup/cgroup.subtree_control
    groups=/sys/fs/cgroup/spec-${BASE##*.}; leaf=/shell
  else
    for c in memory pids cpu; do
      own=$(sed -nE "s/^[0-9]+:([^:]*,)?$c(,[^:]*)?://p" /proc/self/cgroup)
      groups="$groups /sys/fs/cgroup/$c$own/spec-${BASE##*.}"
    done
  fi
  for group in $groups; do
    mkdir -p $group$leaf; chown -R $OWNER $group; echo $$ >$group$leaf/cgroup.procs
  done
  export GROUPS_OF_SPEC="$groups"]]

local LEFT = "find $GROUPS_OF_SPEC -name 'sbx-*'"
local is_v2 = World.read("/sys/fs/cgroup/cgroup.controllers") ~= nil

local function limits_hold(w, setup)
  it("--memory ends the whole tree, with no way round through swap", function()
    assert.equal("ok\n", (w:sh("sbx exec --memory 64m probe fill 8", setup)))
    local script = "sbx exec --memory 32MiB sh -c 'probe fill 64; sleep 1; echo survived'"
    assert.equal("", w:fails(137, "more than --memory 32 MiB", script, setup).out)
  end)

  if not (w.is_root or World.in_vm) then -- root copies nothing, and the VM's layer is on disk
    it("--memory counts what renaming a directory copies", function()
      w:sh("mkdir d; head -c 64M /dev/urandom >d/large")
      w:fails(137, "more than --memory 32 MiB", "sbx exec --memory 32MiB mover plain d n", setup)
    end)
  end

  it("--pids allows that many processes", function()
    local result = w:fails(1, "at --pids 5", "sbx exec --pids 5 probe fork 20", setup)
    assert.equal("4 EAGAIN\n", result.out)
  end)

  it("--cpus slows a busy command", function()
    local script =
      [[sbx exec --cpus 0.1 bash -c 'TIMEFORMAT=%P; time { while ((SECONDS < 3)); do :; done; }' 2>&1]]
    assert.is_true(tonumber((w:sh(script, setup))) < 20)
  end)
end

World.each_user("limits in a delegated cgroup", function(w)
  before_each(function()
    w.cleanup = [[until find /sys/fs/cgroup -depth -type d -path "*/spec-${BASE##*.}*" -delete
      do sleep 0.05; done]]
  end)

  limits_hold(w, DELEGATE)

  it("leave no cgroup, even after a kill", function()
    local out = w:sh(
      [[sbx exec --memory 1g --pids 9 --cpus 1 true; ]]
        .. LEFT
        .. [[; read -r _ < <(exec sbx exec --memory 1g sh -c 'echo; exec sleep 100')
        ]]
        .. LEFT
        .. [[ | wc -l; kill -KILL $!; while [ -n "$(]]
        .. LEFT
        .. [[ 2>/dev/null)" ]; do sleep 0.01; done]],
      DELEGATE
    )
    assert.equal("1\n", out)
  end)

  it("do not lift the caller's own", function()
    local own = is_v2
        and "echo +pids >$groups/cgroup.subtree_control; echo 12 >$groups/shell/pids.max"
      or "for group in $groups; do [ ! -e $group/pids.max ] || echo 12 >$group/pids.max; done"
    local out = w:try("sbx exec --pids 100 probe fork 50", DELEGATE .. "\n" .. own).out
    assert.is_true(tonumber(out:match("^%d+")) < 12)
  end)
end)

World.each_user("limits in a login session", function(w)
  if not World.in_vm then
    return it("hold", function()
      pending("systemd and logind run only in the VM: make test-vm")
    end)
  end

  -- As at an ssh login, PAM has logind put the shell in a session's scope, which root owns.
  before_each(function()
    function w.command(_, script, setup)
      local file = w.base .. "/login"
      World.write(
        file,
        ("cd %s; PATH=%s HOME=%s\n%s"):format(w.project, w.env.PATH, w.home, script)
      )
      local root = setmetatable({ user = World.root }, { __index = getmetatable(w).__index })
      return root:command("runuser --login --shell /bin/bash tester " .. file, setup)
    end
  end)

  it("start from a group that the user cannot write", function()
    local out = w:sh([[loginctl show-session $XDG_SESSION_ID --property Name --value
      group=$(cut -d: -f3 /proc/self/cgroup); echo $group
      test ! -w /sys/fs/cgroup$group/cgroup.procs -a ! -w /sys/fs/cgroup$group/../cgroup.procs
      sbx exec --memory 1g cut -d: -f3 /proc/self/cgroup]])
    assert.matches("^tester\n/user.slice/user%-4242.slice/session%-%w+.scope\n", out)
    assert.matches("/user@4242.service/.*sbx%-[%x-]+.scope/limits/commands\n$", out)
  end)

  limits_hold(w)

  it("leave no scope, even after a kill", function()
    local out =
      w:sh([[scopes() { find /sys/fs/cgroup/user.slice -name 'sbx-*' 2>/dev/null | wc -l; }
      until [ $(scopes) = 0 ]; do sleep 0.05; done
      read -r _ < <(exec sbx exec --memory 1g sh -c 'echo; exec sleep 100')
      scopes; kill -KILL $!; until [ $(scopes) = 0 ]; do sleep 0.05; done]])
    assert.equal("1\n", out)
  end)

  it("do not lift the session's own", function()
    local unit = "/run/systemd/transient/session-.scope.d"
    finally(function()
      os.execute("rm -rf " .. unit)
    end)
    local setup = ("mkdir %s; printf '[Scope]\\nTasksMax=12\\n' >%s/few.conf"):format(unit, unit)
    local out = w:try("sbx exec --pids 100 probe fork 50", setup .. "; systemctl daemon-reload").out
    assert.equal("11 EAGAIN\n", out)
  end)
end, { World.tester })

World.each_user("limits without a cgroup", function(w)
  it("refuse to start for --memory and --cpus", function()
    w.env.XDG_RUNTIME_DIR = nil
    assert.equal("", w:fails(125, "cannot enforce --memory", "sbx exec --memory 1g echo ran").out)
    assert.equal("", w:fails(125, "cannot enforce --cpus", "sbx exec --cpus 1 echo ran").out)
  end)

  it("still hold --pids", function()
    w.env.XDG_RUNTIME_DIR = nil
    assert.equal("4 EAGAIN\n", w:try("sbx exec --pids 5 probe fork 20").out)
  end)
end, { World.tester })
