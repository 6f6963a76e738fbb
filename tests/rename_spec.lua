local World = require("tests.support.world")
local fuse = require("tests.support.fuse")

local TREE = [[
  mkdir -p dir/sub/deep dir/locked empty full/x other sealed/in readonly
  echo a >dir/a; echo b >dir/sub/deep/b; echo c >dir/locked/c; echo f >file; echo o >other/o
  ln -s a dir/link; ln -s dir link; mkfifo dir/fifo; echo x >dir/program; chmod 4755 dir/program
  python3 -c 'import os; os.setxattr("dir/sub", "user.k", b"v")'
  find . ! -type d -exec touch -hd @9 {} +
  chmod 0 dir/locked; chmod 555 sealed readonly; chmod 2750 dir/sub
]]

-- Each changes a fresh tree, bare and in a sandbox. The first word is what the call must say.
local CALLS = {
  { "ok", "mover plain dir new" },
  { "ok", "echo more >>dir/sub/deep/b; touch -d @7 dir/sub/deep/b; rm dir/a; mover at dir empty" },
  { "ok", "mover noreplace dir/ $PWD/other/../other/new/" },
  { "ok", "mover exchange dir other" },
  { "ok", "mover exchange file dir" },
  { "ok", "mover 32 link/sub other/sub" },
  { "ok", "mover edge readonly new" },
  { "ok", "mover private dir new" },
  { "ok", "mover plain /proc/self/fd/7/sub /dev/fd/7/new 7<dir" },
  { "ok", "cd dir/sub; mover plain ../../dir ../../new" },
  { "ok", "mover plain dir new >/dev/null; mover plain new dir" },
  { "ok", "ln -s /dir up; touch -hd @7 up; as_owner mover chroot ../up/sub /new" },
  { "ok", "mover plain dir dir" },
  { "ENOTEMPTY", "mover plain dir full" },
  { "ENOTEMPTY", "mover plain dir/sub/deep dir" },
  { "EEXIST", "mover noreplace dir empty" },
  { "ENOTDIR", "mover plain dir file" },
  { "ENOTDIR", "mover plain link/ new" },
  { "EISDIR", "mover plain file dir" },
  { "EINVAL", "mover plain dir dir/sub/new" },
  { "EINVAL", "mover exchange dir/sub dir" },
  { "EINVAL", "mover both dir other" },
  { "ENOENT", "mover exchange dir absent" },
  { "ENOENT", "mover plain dir absent/new" },
  { "EBUSY", "mover plain dir/. new" },
  { "EFAULT", "mover fault dir new" },
  { "ENAMETOOLONG", "mover plain dir $(printf %0300d 1)" },
  { "EXDEV", "mover plain dir /dev/shm/new" },
  { "EACCES", "mover landlock dir new", rebuilds = true },
  { "EACCES", "mover plain sealed/in new", unless_root = true },
  { "EACCES", "mover plain dir sealed/new", unless_root = true },
  { "EACCES", "mover plain readonly other/new", unless_root = true },
}

World.each_user("renaming the host's directories", function(w)
  it("gives the bare call's result, inside and after apply", function()
    w.seconds = 600
    w:sh("mkdir ~/first; cd ~/first\n" .. TREE)
    for index, call in ipairs(CALLS) do
      -- The VM is slow, so it takes a sample.
      local sampled = not World.in_vm or index % (w.is_root and 100 or 6) == 1
      if sampled and not (w.is_root and call.unless_root) then
        -- A refused call must not take the directory from those who stand in it.
        local watch = call[1] ~= "ok" and not call.rebuilds and "cat /dev/fd/8/a" or "echo a"
        local out = w:sh(
          ([[
          export -f as_owner; as_owner rm -rf bare tree ~/.local
          as_owner cp -a ~/first bare; as_owner cp -a ~/first tree
          script='exec 8<dir; (%s); %s; as_owner snapshot .'
          (cd bare; bash -c "$script") >~/bare; (cd tree; sbx run --apply bash -c "$script") >~/inside
          head -n 1 ~/bare; diff ~/bare ~/inside || true
          diff <(as_owner snapshot bare) <(as_owner snapshot tree) || true]]):format(
            call[2],
            watch
          )
        )
        assert.equal(call[1] .. "\n", out, call[2])
      end
    end
  end)

  it("lets git mv work, and is reviewed as what was deleted and added", function()
    local out =
      w:sh([[mkdir -p src/lib; echo 1 >src/lib/a; git init -q; git add .; git commit -qm one
      sbx run --name c git mv src code; sbx status --json c src code; test -d src
      sbx apply c; git status --short; sbx undo c; git status --short; find src -type f]])
    local json, rest = out:match("^(.*})\n(.*)$")
    local seen = {}
    for _, change in ipairs(require("dkjson").decode(json).changes) do
      seen[#seen + 1] = change.kind .. " " .. change.relative
    end
    table.sort(seen)
    assert.equal(
      "added code,added code/lib,added code/lib/a,deleted src,deleted src/lib,deleted src/lib/a",
      table.concat(seen, ",")
    )
    assert.equal("R  src/lib/a -> code/lib/a\nsrc/lib/a\n", rest)
  end)

  for _, mode in ipairs({ "lower", "whole" }) do
    it("works where fuse-overlayfs serves the " .. mode .. " layer", function()
      local out = w:sh("export SBX_FUSE=" .. mode .. [[

        mkdir -p d/e x; echo 1 >d/e/f; echo 2 >x/y; ln -s e d/link
        sbx run --apply sh -c 'pgrep -c fuse-overlayfs | grep -qv ^0 || exit 9
          mover plain d x; mover plain d n; mkdir new; mover plain new newer; mover noreplace x n/x'
        find . -mindepth 1 | sort | xargs; cat n/link/f n/x/y]], fuse.DEVICE)
      assert.equal(
        "ENOTEMPTY\nok\nok\nok\n./n ./n/e ./n/e/f ./n/link ./n/x ./n/x/y ./newer\n1\n2\n",
        out
      )
    end)
  end

  it("keeps the times of directories, and a file that is open for writing", function()
    local out = w:sh(
      [[mkdir -p d/e; echo 1 >d/e/log; touch -d @5 d/e d
      sbx exec sh -c 'exec 3>>d/e/log; mover plain d n; echo 2 >&3; cat n/e/log; stat -c %Y n/e']]
    )
    assert.equal("ok\n1\n2\n5\n", out)
  end)
end)

-- A directory whose swap is long enough to be caught in, and a way to wait for that.
local WIDE = ("mkdir wide; (cd wide; seq %d | xargs touch)\n"):format(World.in_vm and 500 or 5000)
  .. [[
  count=$(ls wide | wc -l)
  swapping() { until compgen -G '.sbx-moving-*/*0' >/dev/null || [ -e moved ]; do :; done; }
  whole() { [ "$(ls -A | wc -l) $(ls -A */ | wc -l)" = "1 $count" ] && echo whole; }
  export count; export -f swapping whole await
]]

World.each_user("the renamer", function(w)
  it("is no process until something is renamed, and lends a command no capability", function()
    local out = w:sh([[touch a; sbx exec sh -c 'pgrep -c renamer; mv a b; pgrep -c renamer
      grep -c "^Cap[PEIA].*	0*$" /proc/self/status
      cat /proc/$(pgrep renamer)/environ /proc/1/environ 2>&1 | grep -c denied']])
    assert.equal("0\n1\n4\n2\n", out)
  end)

  it("serves a sandbox in the sandbox, and a command's own mount namespace", function()
    local out = w:sh([[mkdir -p d/e; echo 1 >d/e/f; mkdir ~/layers
      sbx exec --writable ~/layers sbx exec --on-disk=$HOME/layers sh -c 'mover plain d n; cat n/e/f'
      sbx exec unshare -rm sh -c 'mount --bind . /mnt; mover plain /mnt/d /mnt/n; cat n/e/f']])
    assert.equal("ok\n1\nok\n1\n", out)
  end)

  it("tells a new directory from the host's, also one made during the run", function()
    for _, recipe in ipairs({ "exec", "run" }) do
      local out = w:sh([[rm -rf ~/go ~/shared *; mkfifo ~/go; mkdir ~/shared early hidden
        sbx ]] .. recipe .. [[ --hide hidden --writable ~/shared bash -c '
          mover plain early c; mkdir a; mover plain a b; mover plain b a
          touch ~/shared/ready; read; mover plain late moved; ls moved' <~/go &
        exec 3>~/go; await ~/shared/ready; mkdir late; touch late/file; echo >&3; wait $!]])
      assert.equal("ok\nok\nok\nok\nfile\n", out, recipe)
    end
  end)

  it("serves any thread, also with a container's /proc", function()
    local script = "mkdir -p d; sbx exec sh -c 'mover thread d n; mover plain n m'"
    assert.equal("ok\nok\n", (w:sh(script)))
    assert.equal("ok\nok\n", (w:sh(script, "mount --bind /dev/null /proc/uptime")))
  end)

  it("leaves mounts, hidden paths and other users' files alone", function()
    w:sh("mkdir -p d/secret mixed; echo 1 >d/secret/key; echo 2 >d/open; touch mixed/mine")
    w:as_root("touch mixed/theirs")
    local out = w:sh([[
      sbx exec unshare -rm sh -c 'mount -t tmpfs none d/secret; mover plain d n; ls d/secret
        mount --rbind . /mnt; mount -o remount,bind,ro /mnt; mover plain /mnt/mixed /mnt/n' || true
      sbx exec sh -c 'mover plain mixed n; ls -A . mixed | xargs'
      sbx run --apply --hide d/secret mover plain d n; find . -type f | sort | xargs]])
    assert.equal(
      "EXDEV\nEROFS\nEXDEV\n.: d mixed mixed: mine theirs\nok\n"
        .. "./d/secret/key ./mixed/mine ./mixed/theirs ./n/open\n",
      out
    )
  end)

  it("changes nothing when the layer is full", function()
    local out = w:sh(
      [[mkdir -p d/e; echo 1 >d/e/f; head -c 70M /dev/zero >d/large
      sbx exec --on-disk=$BASE/disk sh -c 'snapshot . >/dev/shm/1; mover plain d n
        snapshot . | diff /dev/shm/1 -']],
      World.SECOND_DISK
    )
    assert.equal("ENOSPC\n", out)
  end)

  it("is replaced when it is killed or stopped, and its swap is taken back", function()
    local script = [[sbx exec bash -c '
      mover plain wide moved >/dev/null & swapping; kill -KILL $(pgrep renamer); wait; whole
      mover plain */ again; touch a; mv a b; pkill -STOP -P 1 renamer; mover plain b a']]
    assert.equal("whole\nok\nok\n", (w:sh(WIDE .. script)))
    local in_fuse = WIDE:gsub("^[^\n]*", "export SBX_FUSE=whole") .. script
    assert.equal("whole\nok\nok\n", (w:sh(in_fuse, fuse.DEVICE)))
  end)

  it("leaves a whole tree when the sandbox ends in the middle of a swap", function()
    local out = w:sh(WIDE .. [[
      for ending in true 'kill -KILL -1'; do
        sbx run --apply bash -c "mover plain wide moved >/dev/null & swapping; $ending"
        whole; [ -e wide ] || mv moved wide
      done]])
    assert.equal("whole\nwhole\n", out)
  end)

  it("renames for a command in fuse-overlayfs only what the command may", function()
    local out = w:sh(
      [[export SBX_FUSE=whole; mkdir -p d/e sealed/in; chmod 555 sealed
      sbx exec sh -c 'mover plain sealed/in n; mover landlock d n; ls -A . sealed | xargs']],
      fuse.DEVICE
    )
    assert.equal("EACCES\nEACCES\n.: d sealed sealed: in\n", out)
  end)

  it("loses nothing that is written meanwhile, and takes turns with another", function()
    local out = w:sh(WIDE .. [[sbx exec bash -c '
      mover plain wide moved >/dev/shm/1 & mover plain wide moved >/dev/shm/2 &
      swapping; written=0
      while [ -e wide ] && [ $written -lt 300 ]; do echo >>wide/$written && ((++written)); done
      wait; sort /dev/shm/?; ls -A; [ $(cat moved/* | wc -l) = $written ] && echo all']])
    assert.equal("ENOENT\nok\nmoved\nall\n", out)
  end)

  it("does not let one call that hangs hold up other renames, or the timeout", function()
    -- A FUSE mount that nobody serves.
    local result = w:try(
      [[mkdir d hung; sbx exec --device /dev/fuse --timeout ]]
        .. (World.in_vm and 8 or 1)
        .. [[ \
        unshare -rm sh -c 'exec 9<>/dev/fuse
        mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 none hung
        mover plain hung/a hung/b &
        until pgrep -r S,D renamer >/dev/null; do :; done; mover plain d n; wait']],
      fuse.DEVICE
    )
    assert.same({ 124, "ok\n" }, { result.code, result.out }, result.err)
  end)
end, { World.tester })
