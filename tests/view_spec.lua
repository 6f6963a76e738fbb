local World = require("tests.support.world")
local fuse = require("tests.support.fuse")

World.each_user("the view under exec", function(w)
  it("lets a command wreck the home, and leaves no trace", function()
    w:sh(
      [[mkdir -p ~/.local/state/sbx ~/docs; echo keep >~/docs/a; echo 'all:;@echo built' >Makefile]]
    )
    local before = w:snapshot()
    local out, err = w:sh([[sbx recipe exec -- sh -c 'make && rm -rf ~/* ~/.local && ls -A ~']])
    assert.same({ "built\n", "" }, { out, err })
    assert.equal(before, w:snapshot())
  end)

  it("keeps the user, the host name, the directory, the umask and the environment", function()
    local show = [[sh -c 'id -u; id -g; uname -n; pwd; umask; ulimit -n; echo "$X"']]
    local prefix = "umask 027; ulimit -Sn 300; export X='a b'; "
    assert.equal(w:sh(prefix .. show), (w:sh(prefix .. "sbx exec " .. show)))
    assert.equal("1 2\n", (w:sh([[sbx exec --env A=2 sh -c 'echo $IS_SANDBOX $A']])))
  end)

  local MOUNTS = [[
    mkdir -p ~/mnt ~/deep/er/disk ~/ro $BASE/source
    echo loose >~/.bashrc; echo bound >$BASE/file; touch ~/deep/target
    head -c 2000000 /dev/zero >~/big
    mount -t tmpfs none ~/mnt; echo mounted >~/mnt/a
    mount --bind $BASE/source ~/deep/er/disk; echo deep >$BASE/source/b
    mount -t tmpfs -o ro none ~/ro
    chown -R $OWNER ~/mnt ~/deep ~/.bashrc ~/big $BASE/file
    mount --bind $BASE/file ~/deep/target]]

  it("shows mounts below the home and bound files, and keeps writes from them", function()
    local out = w:sh(
      [[files="$HOME/.bashrc $HOME/mnt/a $HOME/deep/er/disk/b $HOME/deep/target"
      sbx exec sh -ec "for f in $files; do echo more >>\$f; done; touch ~/new; cat $files; wc -c <~/big"
      cat $files; test ! -e ~/new]],
      MOUNTS
    )
    local inside = "loose\nmore\nmounted\nmore\ndeep\nmore\nbound\nmore\n2000000\n"
    assert.equal(inside .. "loose\nmounted\ndeep\nbound\n", out)
  end)

  it("keeps a read-only mount read-only", function()
    w:fails(1, "Read-only", "sbx exec touch ~/ro/x", MOUNTS)
  end)

  it("works in a home that is a mount of its own", function()
    local setup = "mount -t tmpfs none ~; mkdir ~/p; echo old >~/p/f; chown -R $OWNER ~"
    local script = "cd ~/p; sbx exec sh -c 'echo new >f; cat f'; cat f"
    assert.equal("new\nold\n", (w:sh(script, setup)))
  end)

  it("does not wait for a mount that hangs, and says that it is read-only", function()
    -- A FUSE mount whose server never answers.
    local setup = [[mkdir ~/hung; exec 9<>/dev/fuse
      mount -i -t fuse.silent -o fd=9,rootmode=40000,user_id=0,group_id=0,allow_other none ~/hung]]
    local out, err = w:sh("sbx exec -v sh -c 'echo started; touch ~/x' 9>&-", setup)
    assert.equal("started\n", out)
    assert.matches("hung is read%-only: it is on fuse", err)
  end)

  it("falls back to fuse-overlayfs, or read-only, where the kernel refuses an overlay", function()
    -- Two overlays deep is the kernel's limit.
    local setup = [[cd $BASE; mkdir -p l u1 w1 m u2 w2 ~/stack; echo seen >l/f; chown -R $OWNER l u2
      mount -t overlay -o lowerdir=l,upperdir=u1,workdir=w1 none m
      mount -t overlay -o lowerdir=m,upperdir=u2,workdir=w2 none ~/stack; cd ~/project]]
    setup = fuse.DEVICE .. setup
    local script = "sbx exec -v sh -c 'cat ~/stack/f; echo more >>~/stack/f' && cat ~/stack/f"
    local out, err = w:sh(script .. "; sbx exec --hide ~/stack/f ls ~/stack", setup)
    assert.equal("seen\nseen\n", out)
    w:sh(
      "sbx run --name c sh -c 'echo more >>~/stack/f'; sbx apply c; grep -q more ~/stack/f; sbx undo c",
      setup
    )
    assert.matches("stack is served through fuse%-overlayfs", err)
    assert.equal(1, select(2, err:gsub("served through", "")))

    w.env.SBX_FUSE = "off"
    local result = w:fails(2, "Read-only", script, setup)
    assert.equal("seen\n", result.out)
    assert.matches("stack: Invalid argument; it is read%-only", result.err)
    w:fails(125, "cannot mount an overlay", "sbx exec --hide ~/stack/f true", setup)
  end)

  it("serves a filesystem that has no ACLs through fuse-overlayfs", function()
    local setup = "mount -t ramfs -o mode=755 none .; cd $PWD; echo seen >f; chmod 644 f"
    assert.equal("seen\n", (w:sh("SBX_FUSE=lower sbx exec cat f", fuse.DEVICE .. setup)))
  end)

  it("overlays vfat through fuse-overlayfs, and does not wait for an automount point", function()
    if not World.in_vm then
      return pending("the VM's kernel is the one that is known to have both: make test-vm")
    end
    local setup = [[mkdir ~/fat ~/auto; mkfs.vfat -C $BASE/image 512 >/dev/null
      mount -o loop,uid=${OWNER%:*},gid=${OWNER#*:} $BASE/image ~/fat; echo seen >~/fat/f
      mkfifo $BASE/pipe; exec 9<>$BASE/pipe
      mount -i -t autofs -o fd=9,pgrp=1,minproto=5,maxproto=5,direct none ~/auto]]
    local script = "sbx exec -v sh -c 'ls ~/auto; cat ~/fat/f; echo more >>~/fat/f' 9>&-"
    local out, err = w:sh(script .. "; cat ~/fat/f", setup)
    assert.equal("seen\nseen\n", out)
    assert.matches("fat is served through fuse%-overlayfs", err)
  end)

  it("starts while mounts come and go", function()
    local setup = [[(while [ ! -e ~/stop ]; do
        mkdir ~/m; mount -t tmpfs none ~/m; umount -l ~/m; rmdir ~/m; done) >/dev/null 2>&1 &]]
    local script = "trap 'touch ~/stop' EXIT; for i in $(seq 20); do sbx exec echo -n x; done"
    assert.equal(("x"):rep(20), (w:sh(script, setup)))
  end)

  it("writes in /var/tmp and below root's directories, but not where the host refuses", function()
    w:as_root("mkdir -p $BASE/a/b/mine; chown $OWNER $BASE/a/b/mine")
    local script = [[cd $BASE/a/b/mine
      sbx exec sh -c 'touch here /var/tmp/sbx-spec /tmp/sbx-spec && echo wrote; touch ../x; echo $?'
      ls -A; test ! -e /var/tmp/sbx-spec]]
    assert.equal(w.is_root and "wrote\n0\n" or "wrote\n1\n", (w:sh(script)))
  end)

  it("finds a project under /tmp, with or without --private-tmp", function()
    local setup =
      "mount -t tmpfs none /tmp; mkdir /tmp/p; touch /tmp/other /tmp/p/f; chown -R $OWNER /tmp/p"
    local script = [[cd /tmp/p
      sbx exec sh -c 'touch g; echo * /tmp/*'
      sbx exec --private-tmp sh -c 'touch g /tmp/new; echo * /tmp/*'; echo *]]
    assert.equal("f g /tmp/other /tmp/p\nf g /tmp/new /tmp/p\nf\n", (w:sh(script, setup)))
  end)

  it("empties /run, but for resolv.conf's links, PATH and removable drives", function()
    local setup = [[mount -t tmpfs none /run; cd /run
      mkdir -p resolve conf wrappers/real media/disk $BASE/system/bin; touch secret
      echo nameserver 127.0.0.53 >resolve/stub; ln -s ../resolve/stub conf/link
      ln -s real wrappers/bin; ln -s $BASE/system current-system; echo photo >media/disk/f
      cp /bin/echo wrappers/real/one; cp /bin/echo $BASE/system/bin/two
      mkdir $BASE/etc; cp /etc/ld.so.cache $BASE/etc; ln -s ../run/conf/link $BASE/etc/resolv.conf
      mount --bind $BASE/etc /etc; cd ~/project]]
    local script = [[PATH=/run/wrappers/bin:/run/current-system/sw:/run/current-system/bin:$PATH
      sbx exec sh -c 'cat /etc/resolv.conf /run/media/disk/f; one 1; two 2; test ! -e /run/secret']]
    assert.equal("nameserver 127.0.0.53\nphoto\n1\n2\n", (w:sh(script, setup)))
  end)

  it("has a /dev that shells and make can use", function()
    World.write(
      w.project .. "/Makefile",
      "all:;+@sbx exec $(MAKE) -s inner\ninner:;@echo $(findstring jobserver,$(MAKEFLAGS))\n"
    )
    local out, err = w:sh([[
      echo piped | sbx exec bash -ec 'cat /dev/stdin; cat <(echo inner); echo shm >/dev/shm/f; cat /dev/shm/f
        script -qc tty /dev/null </dev/null | tr -d "\r"; ls /dev | grep -vx fuse | xargs'
      sbx exec cat <(echo outer); make -j2]])
    local devices = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero\n"
    assert.equal("piped\ninner\nshm\n/dev/pts/0\n" .. devices .. "outer\njobserver\n", out)
    assert.equal("", err)
  end)

  it("lets ssh read its system configuration", function()
    local setup = [[mkdir -p $BASE/ssh/ssh_config.d; cd $BASE/ssh
      echo 'Include /etc/ssh/ssh_config.d/*.conf' >ssh_config
      echo "Include $BASE/policy" >ssh_config.d/a.conf; echo 'Port 2201' >$BASE/policy
      mount --bind $BASE/ssh /etc/ssh; cd ~/project]]
    assert.equal(
      "port 2201\n",
      (w:sh("sbx exec ssh -G somewhere 2>&1 | grep '^port\\|Bad'", setup))
    )
  end)

  it("keeps the host's sockets out of reach, but for the SSH agent and allowed ones", function()
    local out = w:sh([[
      for name in agent other; do read -r _ < <(exec probe listen ~/$name); pids="$pids $!"; done
      trap "kill $pids" EXIT
      ln -s agent ~/link; export SSH_AUTH_SOCK=~/link
      try='probe connect ~/link; probe connect ~/other; true'
      sbx exec sh -c "$try"
      sbx exec --no-ssh-agent --allow-socket ~/other sh -c "$try"]])
    assert.equal("ok\nECONNREFUSED\nECONNREFUSED\nok\n", out)
  end)

  it("keeps abstract sockets out of reach where the kernel has Landlock 6", function()
    local out = w:sh(
      [[read -r _ < <(exec probe listen @host); trap "kill $!" EXIT
      sbx exec bash -c 'probe connect @host; read _ < <(probe listen @own); probe connect @own']]
    )
    local scoped = require("sbx").namespace.landlock() >= 6
    assert.equal(scoped and "EPERM\nok\n" or "ok\nok\n", out)
  end)

  it("hides a path however it is reached, and shows a part on request", function()
    local setup = [[mkdir -p ~/dots/keys ~/alias; echo s >~/dots/keys/id; echo c >~/dots/keys/config
      ln -s dots/keys ~/.keys; echo t >~/token; chown -Rh $OWNER ~; mount --bind ~/dots ~/alias]]
    local out = w:sh(
      [[try='cat ~/.keys/id ~/dots/keys/id ~/alias/keys/id ~/token ~/.keys/config 2>/dev/null; echo .'
      sbx exec --hide='~/.keys/' --hide ../token --hide ~/absent/too sh -c "$try"
      sbx exec --hide ~/.keys --hide ~/token --show ~/.keys/config --show ~/token sh -c "$try"]],
      setup
    )
    assert.equal(".\nt\nc\n.\n", out)
  end)

  it("writes through to a --writable path, and nowhere else", function()
    local script =
      [[mkdir 'a,b:c\ d'; sbx exec --writable 'a,b:c\ d/' touch 'a,b:c\ d/real' dropped; find . -type f]]
    assert.equal("./a,b:c\\ d/real\n", (w:sh(script)))
  end)

  it("takes mount points with odd names as text", function()
    local setup = [[d=~/'x,upperdir=y:z\ "q'; mkdir "$d"; mount -t tmpfs none "$d"]]
    assert.equal("1\n", (w:sh("sbx exec sh -c 'cd ~/x,*; echo 1 >f; cat f'", setup)))
  end)

  it("keeps the store hidden and sbx's own files unchanged, even in a --writable home", function()
    w:sh([[mkdir -p ~/.local/state/sbx/secret
      echo 'return require("sbx").recipe({ extends = "exec" })' >policy.lua]])
    local before = World.read(w.project .. "/policy.lua")
    local out = w:sh([[sbx recipe policy.lua --writable ~ sh -c '
      exec 2>/dev/null; ls -A ~/.local/state/sbx
      touch ~/.config/sbx/config.lua || echo 1; mv ~/.config ~/moved || echo 2
      echo x >>policy.lua || echo 3; mv ~/project ~/other || echo 4; touch ~/fine']])
    assert.equal("1\n2\n3\n4\n", out)
    assert.equal(before, World.read(w.project .. "/policy.lua"))
    w:fails(125, "no sandbox may see", "sbx exec --show ~/.local/state/sbx true")
  end)

  it("passes a device only on request", function()
    local setup = "mount -t tmpfs none ~/project; mknod -m 666 ~/project/zero c 1 5; cd ~/project"
    local script = "! sbx exec head -c1 zero; sbx exec --device zero head -c3 zero | wc -c"
    assert.equal("3\n", (w:sh(script, setup)))
  end)

  it("passes the GPUs that exist with --gpu, and no other device", function()
    local setup = [[mkdir -p $BASE/dev; mount -t tmpfs -o mode=755 none $BASE/dev; cd $BASE/dev
      cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty .; mkdir dri nvidia-caps
      for name in $GPUS sda; do mknod -m 666 $name c 1 5; done
      mount --move $BASE/dev /dev; cd ~/project]]
    w.env.GPUS = "nvidia0 nvidiactl nvidia-uvm nvidia-caps/nvidia-cap1 dri/renderD128 kfd dxg"
    local script = [[for recipe in exec isolate; do
        sbx $recipe --gpu sh -ec 'cd /dev; test ! -e sda; head -qc1 $GPUS' | wc -c
        sbx $recipe test ! -e /dev/nvidia0; done]]
    assert.same({ "7\n7\n", "" }, { w:sh(script, setup) })
    w.env.GPUS = ""
    local _, err = w:sh("sbx exec --gpu true", (setup:gsub("mkdir dri nvidia%-caps", "")))
    assert.matches("there is no GPU to pass", err)
  end)

  it("shares the network, or leaves only a loopback", function()
    local out = w:sh(
      [[socat TCP-LISTEN:4711,bind=127.0.0.1,reuseaddr,fork SYSTEM:'echo host' & trap "kill $!" EXIT
      socat -u TCP:127.0.0.1:4711,retry=500,interval=0.02 /dev/null
      sbx exec bash -c 'cat </dev/tcp/127.0.0.1/4711'
      sbx exec --no-network bash -c 'cat </dev/tcp/127.0.0.1/4711' 2>&1 | grep -om1 'Connection refused']]
    )
    assert.equal("host\nConnection refused\n", out)
  end)

  it("puts the layer on disk on request, and removes it even after a kill", function()
    local out = w:sh([[mkdir ~/layers
      sbx exec --on-disk=~/layers sh -c 'mkdir -p a/b; chmod 0 a/b a; ls -A ~/layers'; ls -A ~/layers
      read -r _ < <(exec sbx exec --on-disk=~/layers sh -c 'touch f; echo; exec sleep 100')
      find ~/layers -name f -printf 'on disk\n' 2>/dev/null || true
      kill -KILL $!; while [ -n "$(ls -A ~/layers)" ]; do sleep 0.01; done]])
    assert.equal("on disk\n", out)
  end)

  it("runs git as outside", function()
    w:sh("git init -q .; echo a >f; git add f; git commit -qm first")
    local before = w:snapshot()
    local script =
      [[sbx exec sh -ec 'git status --short; echo b >f; git commit -qam second; git log --format=%s']]
    assert.equal("second\nfirst\n", (w:sh(script)))
    assert.equal(before, w:snapshot())
  end)
end)

World.each_user("a host that refuses sandboxes", function(w)
  it("is told apart when user namespaces are off", function()
    local script = [[unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; sbx exec true']]
    w:fails(125, "sysctl user.max_user_namespaces", script)
  end)

  it("is told apart when a seccomp filter forbids mounts", function()
    local script = "setpriv --reuid 4242 --regid 4242 --clear-groups sbx exec true"
    local root = setmetatable({ user = World.root }, { __index = w })
    root:fails(125, "seccomp=unconfined", "sbx exec --writable ~ " .. script)
  end)

  it("is told apart when AppArmor restricts user namespaces", function()
    -- This kernel has no such setting, so a file stands in for it.
    local setup = [[mount -t tmpfs none /proc/sys/kernel
      echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns]]
    local advice =
      [[lua5.4 -e 'require("sbx") print(require("sbx.advice").on_start("cannot map", "EPERM"))']]
    local out = w:sh(("LUA_CPATH=%s/bin/?.so %s"):format(World.scratch, advice), setup)
    assert.matches("userns, }' | sudo tee /etc/apparmor.d/sbx", out, 1, true)
  end)
end, { World.tester })

World.each_user("a directory beside a mount", function(w)
  it("is no change of the run's if the host changes or removes it meanwhile", function()
    local out = w:sh(
      [[mkdir ~/closed ~/removed; mkfifo ~/step
      sbx run --name c sh -c 'echo; read x; touch f' <>~/step >~/out 2>/dev/null &
      until [ -s ~/out ]; do sleep 0.01; done
      chmod 700 ~/closed; rmdir ~/removed; echo >~/step; wait
      sbx status --json c | grep -o '"path": "[^"]*' | sed 's#.*/##']],
      "mkdir $HOME/m; mount -t tmpfs none $HOME/m"
    )
    assert.equal("f\n", out)
  end)
end)
