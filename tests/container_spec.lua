-- sbx in a container, in itself, and with a store that cannot hold an upper layer.
local World = require("tests.support.world")
local fuse = require("tests.support.fuse")
local hosted = require("tests.support.hosted")

local function in_container(w, kind, script)
  World.write(w.base .. "/inner", script)
  World.write(w.base .. "/container", World.read("tests/support/container.sh"))
  local root = setmetatable({ user = World.root }, { __index = w })
  return root:sh(("bash $BASE/container %s %d $BASE/inner"):format(kind, w.user.uid), "")
end

local RECIPES = [[
  sbx exec sh -ec 'rm -r old; echo new >file; cat /etc/hosts file; test -d /proc/self/fd'; cat file
  sbx run --name c sh -ec 'mv old moved; echo 2 >>file; mkdir old; ln file twin'
  sbx run --name c sh -ec 'ls -A old; cat moved/file twin'
  sbx status --json c | grep -o '"relative.*"kind": "[a-z]*' | cut -d'"' -f4,8 | xargs -d'\n'
  sbx apply c; find . | sort | xargs; sbx undo c; find . | sort | xargs
  sbx run --name d rm -r old; sbx apply d; ls
  sbx isolate sh -ec 'touch made ~/.cache/f; ! touch ~/outside' 2>/dev/null; ls -d made
  sbx isolate --no-network bash -c ': </dev/tcp/127.0.0.1/9' 2>&1 | grep -om1 refused]]
local RESULT = [[
# hosts
new
image
image
image
2
file"modified moved"added moved/file"added old/file"deleted twin"added
. ./file ./moved ./moved/file ./old ./twin
. ./file ./old ./old/file
file
made
refused
]]

World.each_user("in a container", function(w)
  for _, kind in ipairs({ "privileged", "admin", "fuse" }) do
    it(("exec, run and isolate work (%s)"):format(kind), function()
      -- Before Linux 6.6 an ordinary user needs /dev/fuse or a disk, and this one has neither.
      if kind == "admin" and not w.is_root and not require("sbx").overlay.fits(nil, true) then
        local _, err = in_container(w, kind, "! sbx exec true")
        return assert.matches("no place for a layer.*%-%-device /dev/fuse", err)
      end
      assert.equal(RESULT, (in_container(w, kind, RECIPES)))
    end)
  end

  it("keeps the container's processes and masks when it has to keep its /proc", function()
    local script = [[export ASAN_OPTIONS=detect_leaks=0 # it cannot work with such a /proc
      sleep 99 & export outer=$!
      sbx isolate sh -c 'wc -c </proc/keys; cat /proc/$outer/environ; ls /proc/$outer/root/
        touch /proc/$outer/cwd/escaped; kill $outer; echo 1 >/proc/sys/vm/drop_caches' 2>/dev/null || true
      sbx exec sh -c 'touch /proc/$outer/cwd/escaped' 2>/dev/null || true
      kill $outer; test ! -e escaped; sbx exec sbx exec cat file]]
    assert.equal("0\nimage\n", (in_container(w, "fuse", script)))
  end)

  if w.is_root then
    it("applies a change to /etc/hosts, which is a mount", function()
      local script = "sbx run --apply=all sh -c 'echo more >>/etc/hosts'"
      for _, kind in ipairs({ "admin", "fuse" }) do
        in_container(w, kind, script)
        assert.equal("# hosts\nmore\n", World.read(w.base .. "/files/hosts"))
      end
    end)
  end
end)

World.each_user("sbx in sbx", function(w)
  local sbx = w.is_root and "sbx exec --allow-nesting " or "sbx exec "

  it("goes two deep with the kernel alone", function()
    w.env.SBX_FUSE = "off"
    local script = [[mkdir d; echo 0 >d/f; %s sh -ec 'sbx run --name c sh -c "rm -r d; echo 1 >g"
      ls; sbx apply c; ls'; ls]]
    assert.equal("d\ng\nd\n", (w:sh(script:format(sbx))))
  end)

  it("gives no way to the host's cgroups or settings", function()
    local script =
      [[%s sh -c 'unshare -UrmC sh -c "mount -t cgroup2 none /mnt && : >>/mnt/cgroup.procs" && echo cgroups
      unshare -Urmpf --mount-proc sh -c ": >>/proc/sys/vm/swappiness" && echo proc
      unshare -Urmn sh -c "mount -t sysfs none /mnt && : >>/mnt/kernel/mm/ksm/run" && echo sys
      unshare -Urm mount -t tmpfs none /mnt && echo tmpfs']]
    assert.equal("tmpfs\n", (w:sh(script:format(sbx))))
  end)

  it("goes deeper through fuse-overlayfs", function()
    w.env.ASAN_OPTIONS = w.is_root and "detect_leaks=0" or nil -- root's have the first one's /proc
    local script =
      [[echo 0 >f; echo 'echo $1 >>f; [ $1 = 4 ] || %s sh down $(($1 + 1)); xargs <f' >down
      %s sh down 1; cat f]]
    assert.equal(
      "0 1 2 3 4\n0 1 2 3\n0 1 2\n0 1\n0\n",
      (w:sh(script:format(sbx, sbx), fuse.DEVICE))
    )
  end)
end)

-- The home is on a filesystem that takes no upper layer, and /var/tmp is one of our own.
local OWN_VAR_TMP = [[inner=$BASE/var${SCRATCH#/var/tmp}; mkdir -p $inner; chmod 1777 $BASE/var
  mount --rbind $SCRATCH $inner
  mount --rbind $BASE/var /var/tmp; cd ~/project
]]
local LAYERS =
  [[mkdir -p $BASE/lower/project $BASE/upper $BASE/work; chown -R $OWNER $BASE/lower $BASE/upper
]]
local HOMES = {
  overlayfs = "mount -t overlay -o lowerdir=$BASE/lower,upperdir=$BASE/upper,workdir=$BASE/work none ~\n",
  -- Like NFS 3, it has neither whiteouts nor xattrs.
  FUSE = [[fuse-overlayfs -o noxattrs=1,lowerdir=$BASE/lower,upperdir=$BASE/upper,workdir=$BASE/work ~ 2>/dev/null
]],
}

local LIVE = [[host("mkdir -p d/e; echo 1 | tee edit gone d/e/f >/dev/null")
  local box <close> = assert(sbx.open("run", { name = "c", root = os.getenv("AS_ROOT") ~= nil }))
  sh(box, "echo 2 >>edit; rm gone; mkdir new; echo 3 >new/f"); show(box)
  assert(box:apply({ paths = { "edit", "new" } })); assert(box:discard()); show(box)
  sh(box, "cat gone; rm -r d new/f; mkdir d; echo 4 >>edit"); show(box)
  sh(box, "touch late"); box:close(); host("sbx apply c; find . | sort | xargs; xargs <edit")]]
local LIVED = [[
modified edit, deleted gone, added new, added new/f

deleted d/e, deleted d/e/f, modified edit, deleted new/f
. ./d ./edit ./gone ./late ./new
1 2 4
]]

World.each_user("a live sandbox over fuse-overlayfs", function(w)
  it("is looked at, applied and discarded from", function()
    local team = fuse.DEVICE .. "chown 77:77 .; chmod 777 ."
    for _, way in ipairs({ { "SBX_FUSE=lower " }, { "AS_ROOT=1 " }, { "", team } }) do
      local script = "rm -rf * ~/.local; " .. way[1] .. hosted(w, LIVE)
      assert.equal(LIVED, (w:sh(script, way[2] or fuse.DEVICE)))
    end
  end)
end)

World.each_user("a home that cannot hold an upper layer", function(w)
  for name, mount in pairs(HOMES) do
    local setup = fuse.DEVICE .. LAYERS .. mount .. OWN_VAR_TMP
    local function sh(script)
      w.env.SCRATCH = World.scratch
      return (w:sh(script, setup))
    end

    it("has changesets that are resumed, applied and undone, on " .. name, function()
      local script = [[mkdir -p d/e; echo 1 >d/e/f; echo 2 >gone
        sbx run --name c sh -c 'rm -r d gone; mkdir d; echo 3 >d/new'
        sbx run --name c sh -c 'find . | sort | xargs; ls -A /var/tmp/sbx-layers-* 2>/dev/null || true'
        cat ~/.local/state/sbx/c/.sbx/format; ls -A /var/tmp/sbx-layers-*
        sbx apply c; find . | sort | xargs; sbx undo c; find . | sort | xargs]]
      assert.equal(". ./d ./d/new\n2\n. ./d ./d/new\n. ./d ./d/e ./d/e/f ./gone\n", sh(script))
    end)

    it("has live sandboxes that are looked at, applied and discarded from, on " .. name, function()
      assert.equal(LIVED, sh(hosted(w, LIVE)))
    end)

    it("keeps the work of an sbx that is killed, and lasting caches, on " .. name, function()
      local script = [[read -r _ < <(exec sbx run --name c sh -c 'echo 1 >f; echo; exec sleep 99')
        kill -KILL $!; wait $! || true; sbx apply c; cat f
        sbx isolate sh -c 'echo 2 >~/.cache/f'; sbx isolate cat ~/.cache/f; test ! -e ~/.cache/f]]
      assert.equal("1\n2\n", sh(script))
    end)
  end
end)

World.each_user("a layer that fuse-overlayfs writes in memory", function(w)
  it("gives the changeset that the kernel does", function()
    local script =
      [[mkdir -p d/e remade kept; echo 1 | tee edit gone d/e/f remade/old kept/f swap >/dev/null
      work='echo 2 >>edit; rm -r gone d remade swap; mkdir -p remade swap/in; echo 3 >remade/new
        ln edit twin; ln -s edit link; mv kept/f moved; chmod 700 kept; mkfifo pipe
        touch -hd @9 edit remade/new link pipe moved'
      sbx run --name kernel sh -ec "$work"; SBX_FUSE=whole sbx run --name fuse sh -ec "$work
        grep -q fuse-overlayfs /proc/mounts"
      diff <(sbx status --json kernel) <(sbx status --json fuse)
      sbx apply kernel; first=$(snapshot .); sbx undo kernel; sbx apply fuse
      diff <(echo "$first") <(snapshot .); find . | sort | xargs]]
    local tree =
      ". ./edit ./kept ./link ./moved ./pipe ./remade ./remade/new ./swap ./swap/in ./twin\n"
    assert.equal(tree, (w:sh(script, fuse.DEVICE)))
  end)

  it("is reviewed only when the run has ended", function()
    local script =
      [[read -r _ < <(SBX_FUSE=whole exec sbx run --name c sh -c 'touch f; echo; exec sleep 99')
      sbx status c || true; kill $!; wait $! || true; sbx apply c; ls]]
    local out, err = w:sh(script, fuse.DEVICE)
    assert.equal("f\n", out)
    assert.matches("can be reviewed only when its sandbox has ended", err)
  end)

  it("is said to be lost if sbx is killed, and what was pending before is kept", function()
    local script = [[export SBX_FUSE=whole; sbx run --name c touch before
      read -r _ < <(exec sbx run --name c sh -c 'touch during; echo; exec sleep 99')
      kill -KILL $!; wait $! || true; sbx apply c; ls]]
    local out, err = w:sh(script, fuse.DEVICE)
    assert.equal("before\n", out)
    assert.matches("changes are lost: they were in memory", err)
  end)
end)
