local World = require("tests.support.world")

World.each_user("processes", function(w)
  it("gives the command's status, or 128 plus its signal", function()
    assert.equal(7, w:try("sbx exec sh -c 'exit 7'").code)
    assert.equal("139\n", w:try("sbx exec sh -c 'kill -SEGV $$'; echo $?").out)
  end)

  it("gives 127 and 126 as a shell does, and runs a script that has no #!", function()
    w:fails(127, "nowhere: command not found", "sbx exec nowhere")
    w:fails(126, "cannot run ./data: Permission denied", "touch data; sbx exec ./data")
    local script = "echo 'echo $1' >plain; chmod +x plain; sbx exec --env PATH=:/none plain hello"
    assert.equal("hello\n", (w:sh(script)))
  end)

  for _, signal in ipairs({ "TERM", "HUP", "USR1" }) do
    it("passes " .. signal .. " on to the command", function()
      local out = w:sh(([[
        coproc { exec sbx exec sh -c 'trap "echo got; exit 3" %s; echo; sleep 100 & wait'; }
        exec 5<&${COPROC[0]}; pid=$!; read -r _ <&5
        kill -%s $pid; cat <&5; wait $pid || echo $?]]):format(signal, signal))
      assert.equal("got\n3\n", out)
    end)
  end

  it("delivers a signal to the whole job once", function()
    local out = w:sh([[
      coproc { exec setsid sbx exec bash -c 'trap "echo one" USR1; trap "echo two; exit" USR2
        echo; while :; do read -r _; done'; }
      exec 5<&${COPROC[0]}; pid=$!; read -r _ <&5
      kill -USR1 -- -$pid; echo >&${COPROC[1]}; read -r first <&5; echo $first
      kill -USR2 $pid; exec {COPROC[1]}>&-; cat <&5]])
    assert.equal("one\ntwo\n", out)
  end)

  it("leaves no process when it ends, or when it is killed", function()
    local out =
      w:sh([[sbx exec sh -c 'setsid sleep 4242.1 & echo started'; ! pgrep -f 'sleep 4242.1'
      read -r _ < <(exec sbx exec sh -c 'setsid sleep 4242.2 & echo; wait')
      kill -KILL $!; gone 'sleep 4242.2']])
    assert.equal("started\n", out)
  end)

  it("ends at --timeout, with KILL for a child that ignores TERM", function()
    w:fails(124, "longer than --timeout 0.2s", "sbx exec --timeout 0.2 sleep 100")
    local script = [[sbx exec --timeout=1.5 sh -c 'trap "echo term" TERM
      (trap "" TERM; exec sleep 100) & wait; wait']]
    assert.equal("term\n", w:fails(124, "--timeout", script).out)
  end)

  it("reaps orphans", function()
    local script =
      [[sbx exec sh -c 'pid=$(sh -c "true & echo \$!"); while [ -e /proc/$pid ]; do :; done; exit 5']]
    assert.equal(5, w:try(script).code)
  end)

  it("hands on ignored and blocked signals, SIGCHLD too", function()
    local prefix = "env --ignore-signal=CHLD,HUP --block-signal=USR2 "
    local show = "grep '^Sig[IB]' /proc/self/status"
    assert.equal(w:sh(prefix .. show), (w:sh(prefix .. "sbx exec " .. show)))
    assert.equal(4, w:try(prefix .. "sbx exec sh -c 'exit 4'").code)
  end)

  it("leaves the command every CPU, however init's threads are delayed", function()
    local delayed = "strace -f -o /dev/null -e trace=sched_setaffinity"
      .. " -e inject=sched_setaffinity:delay_enter=50000 -E ASAN_OPTIONS=detect_leaks=0 "
    assert.equal(w:sh("nproc"), (w:sh(delayed .. "sbx exec nproc")))
  end)

  it("goes on when a command that stopped itself is continued from inside", function()
    local script = [[sbx exec sh -c '(until grep -q "^State:.T" /proc/$$/status; do :; done
      sleep 0.1; kill -CONT $$) & kill -STOP $$; echo on']]
    assert.equal("on\n", (w:sh(script)))
  end)

  it("lets no write reach the host through an inherited descriptor", function()
    w:sh("mkdir dir; echo one >file; echo two >hidden")
    local before = w:snapshot()
    local out = w:sh([[sbx exec --hide hidden sh -c '
      cat; cat <&4; echo x >/proc/self/fd/0; chmod 0 /proc/self/fd/0
      touch /proc/self/fd/3/new /proc/self/fd/3/../up; ls dir; echo x >/proc/self/fd/4 || true
      ' <file 3<dir 4<hidden 2>/dev/null || true]])
    assert.equal("one\ntwo\nnew\n", out)
    assert.equal(before, w:snapshot())
  end)

  it(
    "shares the place in a redirected input, writes a redirected output, keeps one closed",
    function()
      local out = w:sh([[printf '1\n2\n3\n' >lines
      { read -r _; sbx exec sh -c 'read x; echo $x'; cat; } <lines >out; cat out
      sbx exec sh -c 'test -e /proc/$$/fd/0 || echo closed' <&-]])
      assert.equal("2\n3\nclosed\n", out)
    end
  )

  it("keeps init's command line, environment and descriptors from the command", function()
    local out = w:try(
      [[SECRET=1 sbx exec --env X=y sh -c '
      tr -d "\0" </proc/1/cmdline; echo; cat /proc/1/environ /proc/1/mem; readlink /proc/1/fd/* /proc/1/exe']]
    )
    assert.equal("init\n", out.out)
  end)

  it("has namespaces of its own, no_new_privs, and no kernel keyring", function()
    local show = "readlink /proc/self/ns/{mnt,pid,uts,ipc}"
    local outside = w:sh(show)
    for name in w:sh("sbx exec " .. show):gmatch("%S+") do
      assert.is_nil(outside:find(name, 1, true))
    end
    local status = w:sh("sbx exec cat /proc/self/status")
    assert.matches("NoNewPrivs:\t1", status)
    assert.equal(w.is_root and "00000000a00425fb" or ("0"):rep(16), status:match("CapEff:\t(%x+)"))
    assert.equal("ENOSYS\n", w:try("sbx exec probe keyring").out)
  end)

  it("lets a debugger and a browser's own sandbox work", function()
    assert.matches("exit_group", (w:sh("sbx exec strace -e exit_group true 2>&1")))
    assert.equal("in\n", (w:sh("sbx exec unshare --user --pid --net --fork echo in")))
  end)

  it("leaves nothing after many runs at once, some of them killed", function()
    local runs = os.getenv("SBX_TEST_RUNS") or (World.in_vm and 30 or 200)
    w.seconds = 600
    local count =
      [[{ find /sys/fs/cgroup /var/tmp /tmp -name 'sbx-[0-9]*' -prune -print -o -name 'sbx-test*' -prune
      cat /proc/self/mountinfo; ls -A ~/layers; pgrep -f '^sleep 0.0[0-9]42'; pgrep -x janitor -r S,R,D
      pgrep -x init -r S,R,D,T; } 2>/dev/null || true]]
    local before = w:sh("mkdir ~/layers; " .. count)
    local tree = w:snapshot()
    local out = w:sh(
      ([[
      one() {
        options=("" "--pids 99" "--on-disk=$HOME/layers")
        sbx exec ${options[RANDOM %% 3]} sh -c "touch ~/x; sleep 0.0$((RANDOM %% 10))42 & wait" &
        if ((RANDOM %% 2)); then sleep 0.0$((RANDOM %% 10))$((RANDOM %% 10)); kill -KILL $!; fi
        wait $!; echo $?
      }
      export -f one; seq %d | xargs -P 50 -n 1 bash -c one 2>/dev/null | sort -u
      while pgrep -x janitor -r S,R,D >/dev/null; do sleep 0.01; done; gone '^sleep 0.0[0-9]42']]):format(
        runs
      )
    )
    assert.equal("0\n137\n", out)
    assert.equal(
      before,
      (w:sh("while pgrep -x 'init|janitor' -r R,D >/dev/null; do :; done; " .. count))
    )
    assert.equal(tree, w:snapshot())
  end)
end)

World.each_user("root's powers", function(w)
  it("include chown and setuid", function()
    local script = [[sbx exec sh -ec 'touch f; chown 7:8 f; chmod 4755 f; stat -c %u:%g:%a f
      setpriv --reuid 7 --regid 8 --clear-groups id -u']]
    assert.equal("7:8:4755\n7\n", (w:sh(script)))
  end)

  it("give no way to the host", function()
    -- Each of these would be harmless if it did succeed.
    local out = w:sh(
      [[sbx exec sh -c 'exec 2>/dev/null
      try() { "$@" && echo "could: $*"; }
      try mount -t tmpfs none .; try mount -o remount,rw /sys; try umount /proc/sys
      try unshare -UrmC mount -t cgroup2 none .; try mknod null c 1 3
      for file in /proc/sys/kernel/core_pattern /proc/sysrq-trigger /sys/kernel/uevent_helper /sys/fs/cgroup; do
        try test -w $file
      done
      try chmod 444 /proc/cpuinfo; try chmod 666 /dev/null; try chmod 666 /proc/self/fd/0; echo done']]
    )
    assert.equal("done\n", out)
  end)
end, { World.root })
