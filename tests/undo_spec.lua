-- Undo while newer changes to the same paths are pending.
local World = require("tests.support.world")
local hosted = require("tests.support.hosted")

local SEEDS = tonumber(os.getenv("SBX_TEST_SEEDS")) or World.in_vm and 2 or 25

World.each_user("an undo under newer changes", function(w)
  local FIRST = "echo 1 | tee edit gone; mkdir -p new remade; echo 1 | tee new/f remade/f kept/f"
  local SECOND = "echo 2 >edit; rm -r gone new remade kept; mkdir remade; echo 2 >remade/g"
  local BEFORE = "mkdir kept; echo 0 | tee edit kept/f >/dev/null\n"
  local SHOW = "grep -r . | sort | xargs; find . -type d | sort | xargs"
  local RESULT = "edit:0 kept/f:0\n. ./kept\nedit:2 remade/g:2\n. ./remade\n"

  it("restores the host, and leaves a resumed run's files, deletions and directories", function()
    local script = "sbx run --name c --apply sh -c '%s' >/dev/null; sbx run --name c sh -c '%s'\n"
      .. "sbx undo c; %s; sbx apply c; %s"
    assert.equal(RESULT, (w:sh(BEFORE .. script:format(FIRST, SECOND, SHOW, SHOW))))
  end)

  it("does so in a live sandbox", function()
    local code = [[local box <close> = assert(sbx.open("run", { name = "c" }))
      sh(box, %q); assert(box:apply()); sh(box, %q); assert(box:undo()); host(%q)
      assert(box:apply()); host(%q)]]
    assert.equal(RESULT, (w:sh(BEFORE .. hosted(w, code:format(FIRST, SECOND, SHOW, SHOW)))))
  end)

  it("takes back two commits, one after the other, and can apply both again", function()
    local script = [[git init -q; echo 0 >f; git add f; git commit -qm 0
      for n in 1 2; do sbx run --name c --apply sh -c "echo $n >f; git commit -qam $n"; done
      show() { git fsck --no-dangling; git status -s; git log --format=%s | xargs; }
      sbx undo c; GIT_OPTIONAL_LOCKS=0 show; sbx undo c; GIT_OPTIONAL_LOCKS=0 show; sbx apply c; show]]
    assert.equal("1 0\n0\n2 1 0\n", (w:sh(script)))
  end)

  it("is refused where the host has later work too", function()
    w:sh(
      "sbx run --name c --apply sh -c 'echo 1 >f'; sbx run --name c sh -c 'echo 2 >f'; echo 3 >f"
    )
    w:fails(1, "A newer change to it is pending", "sbx undo c --force")
    assert.equal("3\n", (w:sh("cat f")))
  end)

  it(("matches the bare command for %d pairs of random scripts"):format(SEEDS), function()
    w.seconds = 600
    local script = [[exec 2>~/errors; state() { as_owner snapshot $1; }
      expect() { [ "$(state tree)" = "$2" ] || { echo "$seed $1"; diff -a <(echo "$2") <(state tree) || :; }; }
      for seed in $(seq %d); do
        as_owner rm -rf bare tree ~/.local; mkdir bare tree
        for tree in bare tree; do (cd $tree; fileops $seed 60); done; first=$(state tree)
        (cd bare; fileops 1$seed 30; fileops 2$seed 30)
        (cd tree; sbx run --name c --apply fileops 1$seed 30; sbx run --name c fileops 2$seed 30)
        [ "$(state tree)" != "$first" ] || continue
        sbx undo c || tail -n 2 ~/errors; expect undo "$first"
        sbx apply c || tail -n 2 ~/errors; expect apply "$(state bare)"
      done]]
    assert.equal("", (w:sh(script:format(SEEDS))))
  end)
end)
