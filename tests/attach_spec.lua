local World = require("tests.support.world")

-- Starts a sandbox in the background, and returns once it is listed.
local START = [[
start() {
  local count=$(sbx list 2>&1 | grep -c ' running ')
  sbx "$@" sleep 4712 >/dev/null 2>&1 &
  pids="$pids $!"
  until [ $(sbx list 2>&1 | grep -c ' running ') -gt $count ]; do sleep 0.01; done
}
trap 'kill $pids 2>/dev/null || :; wait' EXIT
]]

World.each_user("attach", function(w)
  it("runs a command in the sandbox that list shows", function()
    local out = w:sh(
      START
        .. [[mkdir sub; start run --name work; sbx list | awk '{ print $1, $2 }'
      cd sub; echo typed | sbx attach work -- sh -c 'cat >note; pgrep -x sleep | wc -l'
      sbx attach -- cat note; ls; sbx status --json work | grep -o 'sub/note"' | uniq
      sbx attach work sh -c 'exit 7' || echo $?; sbx attach work absent || echo $?
      sbx list --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["running"][0]["recipe"])']]
    )
    assert.equal('NAME STATE\nwork running\n1\ntyped\nsub/note"\n7\n127\nrun\n', out)
    w:fails(125, "no sandbox named 'work' is running; see `sbx list`", "sbx attach work true")
  end)

  it("keeps the sandbox's confinement, environment and limits", function()
    local out = w:sh(START .. [[git init -q; mkdir ~/.ssh; echo key >~/.ssh/id_rsa
      start isolate --pids 8 --env MODE=a
      GITHUB_TOKEN=hunter2 sbx attach sleep -- sh -c 'echo $MODE$GITHUB_TOKEN; cat ~/.ssh/id_rsa; touch ~/f
        grep -E "^(NoNewPrivs|Seccomp):" /proc/self/status | xargs
        (for i in $(seq 9); do sleep 5 & done; echo unlimited)' 2>/dev/null >~/out || :
      cat ~/out; ls ~]])
    assert.equal("a\nNoNewPrivs: 1 Seccomp: 2\nout\nproject\n", out)
  end)

  it("asks which one is meant, and takes a process id", function()
    local out = w:sh(START .. [[start exec --env N=1; start exec --env N=2
      sbx attach sleep true 2>&1 | sed 's/[0-9]* *#.*//'; sbx attach ${pids##* } printenv N]])
    local question = "sbx: 2 sandboxes named 'sleep' are running; choose one:\n"
    assert.equal(question .. "  sbx attach \n  sbx attach \n2\n", out)
  end)

  it("cannot be used by one sandbox to enter another, nor by another user", function()
    local out = w:sh(
      START
        .. [[git init -q; start run --name target
      for recipe in exec 'isolate --allow-nesting'; do
        sbx $recipe sh -c "sbx attach target true || sbx attach $pids true || ls /proc/${pids# }/fd || echo refused" 2>/dev/null
      done
      if [ $UID = 0 ]; then setpriv --reuid 4242 --regid 4242 --clear-groups sbx attach $pids true 2>/dev/null || echo $?; fi]]
    )
    assert.equal("refused\nrefused\n" .. (w.is_root and "125\n" or ""), out)
  end)

  it("ends its command when it is killed, and ends with the sandbox", function()
    local out = w:sh(START .. [[start exec
      sbx attach sleep sh -c 'echo; sleep 4713; :' >~/a & await ~/a; until [ -s ~/a ]; do sleep 0.01; done
      kill -9 $!; gone 'slee[p] 4713'
      sbx attach sleep sh -c 'echo; sleep 4714' >~/b 2>&1 & until [ -s ~/b ]; do sleep 0.01; done
      kill $pids; wait $! || echo $?; cat ~/b]])
    assert.equal("137\n\nsbx: the command was killed, or sleep has ended\n", out)
  end)

  it("opens a shell with job control on a terminal", function()
    local terminal <close> = w:terminal()
    terminal:run(
      "sbx exec sleep 4712 >/dev/null & until sbx list 2>&1 | grep -q ' running '; do sleep 0.01; done"
    )
    terminal:enter(
      "sbx attach sleep env PS1='in''side> ' bash --norc --noediting +o history",
      "inside> "
    )
    terminal:resize(33, 77)
    terminal:enter(
      "until [ \"$(stty size)\" = '33 77' ]; do sleep 0.01; done; tty",
      "/dev/pts/0\ninside> "
    )
    terminal:enter("sh -c 'echo started; exec sleep 100'", "started\n")
    terminal:press("\26")
    assert.matches("Stopped", terminal:expect("inside> "))
    terminal:enter("kill -9 %1; while kill -0 %1; do sleep 0.01; done; exit 5", "outside> ")
    assert.matches("^5\n.* icanon ", terminal:run("echo $?; stty -a; kill %1; wait"))
  end)
end)
