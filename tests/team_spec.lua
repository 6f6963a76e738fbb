-- Work among files that have another owner or group: a team's folder, and the system under --root.
local World = require("tests.support.world")
local fuse = require("tests.support.fuse")

-- Two equal projects of user 77 and group 5000: `tree` for the sandbox, and `bare`.
local TEAM = [[mkdir -p $BASE/team; cd $BASE/team
  for name in tree bare; do
    mkdir -p $name/src/old; echo 1 >$name/edit; echo 2 >$name/src/old/f; echo 3 >$name/src/same
    ln -s edit $name/link
  done
  chown -Rh 77:5000 .; chmod -R g+w .; find . -type d -exec chmod g+s {} +
]]

-- Runs the rest as a member of group 5000, which a world's user is not.
local function as_member(w, script, setup)
  World.write(w.base .. "/member", "set -e; cd $BASE/team/tree; umask 002\n" .. script)
  local become = "setpriv --reuid %d --regid %d --groups 5000 bash $BASE/member"
  local root = setmetatable({ user = World.root }, { __index = w })
  return root:sh(become:format(w.user.uid, w.user.uid), fuse.DEVICE .. TEAM .. (setup or ""))
end

local WORK = [[work='echo more >>edit; rm -r src/old link; mkdir -p new/deep; echo 4 >new/deep/f
    echo 5 >src/added; touch src/same'
  show() { (cd $1; find . -printf '%p %y %m %G\n' | sort; grep -r . | sort; getfacl -cn $(find . ! -type l | sort)); }
  (cd ../bare; sh -ec "$work"); before=$(show .)
  sbx run --name c sh -ec "$work"; [ "$(show .)" = "$before" ]
  sbx status --json c | grep -o '"relative": "[^"]*"' | cut -d'"' -f4 | xargs
  sbx apply c; diff <(show ../bare) <(show .)
  sbx undo c; diff <(echo "$before") <(echo "$(show .)")
  sbx run --name c sh -ec 'echo again >>new/deep/f; echo again >>edit'
  sbx apply c; stat -c %g edit new/deep/f
]]
local CHANGED = "edit link new new/deep new/deep/f src/added src/old src/old/f\n5000\n5000\n"

World.each_user("a project in a team's folder", function(w)
  for _, mode in ipairs({ "on", "off" }) do
    it("is writable, and keeps its group, with fuse-overlayfs " .. mode, function()
      w.env.SBX_FUSE = mode
      assert.equal(CHANGED, (as_member(w, WORK)))
    end)

    it("keeps and hands down its ACLs, with fuse-overlayfs " .. mode, function()
      w.env.SBX_FUSE = mode
      assert.equal(CHANGED, (as_member(w, WORK, "setfacl -Rm g:6000:rwX,d:g:6000:rwX .")))
    end)
  end

  it("keeps its group across filesystems, and with the changeset in the folder", function()
    w.env.XDG_STATE_HOME = w.base .. "/disk"
    assert.equal(CHANGED, (as_member(w, WORK, World.SECOND_DISK)))
    local script =
      [[sbx run --upper ../c sh -c 'mkdir d; echo 6 >d/f'; sbx apply ../c; stat -c %g d/f]]
    assert.equal("5000\n", (as_member(w, script, "rm -rf c")))
  end)

  it("is writable under --review, and git commits in it", function()
    local script = [[git config --global safe.directory '*'
      sbx isolate --name c sh -ec 'echo 2 >edit; git commit -qam second'; sbx apply c
      git log --format=%s; find . ! -gid 5000 | wc -l]]
    local repository = [[cd tree; git -c safe.directory='*' init -q --shared=group; chown 0 . .git
      git add .; git commit -qm first; chown -Rh 77:5000 .]]
    assert.equal("second\nfirst\n0\n", (as_member(w, script, repository)))
  end)

  it("has a file written in place where the folder lets it be edited, not replaced", function()
    local script = [[sbx run --name c sh -c 'echo new >edit'; sbx apply c; cat edit; stat -c %u edit
      sbx undo c; cat edit; stat -c %u edit]]
    assert.equal("new\n77\n1\n77\n", (as_member(w, script, "chmod +t tree")))
  end)
end, World.in_vm and { World.tester } or nil) -- root needs none of this, and the VM is slow

World.each_user("a file that is a mount", function(w)
  it("is applied and undone in place", function()
    local setup = [[echo old >$BASE/file; chown $OWNER $BASE/file; touch bound
      mount --bind $BASE/file bound]]
    local script = [[sbx run --name c sh -c 'echo longer >bound; chmod 600 bound'; cat bound
      sbx apply c; cat $BASE/file; stat -c %a bound; sbx undo c; cat $BASE/file; stat -c %a bound
      sbx apply c; cat bound; ls -A]]
    assert.equal("old\nlonger\n600\nold\n644\nlonger\nbound\n", (w:sh(script, setup)))
  end)

  it("stops an apply that would remove it, before anything has changed", function()
    local setup = "touch $BASE/file bound; mount --bind $BASE/file bound"
    w:fails(1, "busy", "sbx run --name c sh -c 'touch a; rm -f bound'; sbx apply c", setup)
    assert.equal("bound\n", (w:sh("ls -A")))
  end)
end)

-- A system of our own to change: /etc and /opt are covered, and no test writes to the real ones.
local SYSTEM = fuse.DEVICE
  .. [[mkdir -p $BASE/opt/tool; chmod 755 $BASE/opt; mount --bind $BASE/opt /opt
  [ -e /opt/tool/conf ] || echo old >/opt/tool/conf
]]

World.each_user("--root", function(w)
  local INSTALLER = [[echo 'set -e; id -u; stat -c %u /usr /etc/passwd; mkdir /opt/app
      echo "echo installed" >/opt/app/run; chmod 755 /opt/app/run; echo new >>/opt/tool/conf
      echo mine >~/note; chown root:root /opt/app; /opt/app/run' >~/installer
  ]]

  it("lets an installer write to the system, in the overlay alone", function()
    if World.in_vm then
      return pending("the VM's system is read-only")
    end
    local script =
      [[echo 'touch /usr/bin/sbx-spec /etc/sbx-spec /sbx-spec; ls /usr/bin/sbx-spec' >>~/installer
      cat ~/installer | sbx exec --root bash; ls /opt; test ! -e /usr/bin/sbx-spec]]
    local out = w:sh(INSTALLER .. script, SYSTEM)
    assert.equal("0\n0\n0\ninstalled\n/usr/bin/sbx-spec\ntool\n", out)
  end)

  it("is implied by the poof link where fuse-overlayfs can be used", function()
    local script = "poof exec id -u; SBX_FUSE=off poof exec id -u"
    assert.equal(("0\n%d\n"):format(w.user.uid), (w:sh(script, fuse.DEVICE)))
  end)

  it("installs a package with apt-get", function()
    if World.in_vm then
      return pending("apt takes minutes under emulation")
    end
    local script = [[mkdir -p ~/p/{DEBIAN,usr/bin,etc} ~/repository; cd ~/repository
      printf '%s\n' 'Package: sbx-spec' 'Version: 1' 'Architecture: all' 'Maintainer: nobody <a@b.invalid>' \
        'Description: a test' >~/p/DEBIAN/control
      printf '#!/bin/sh\necho configured >/etc/sbx-spec\n' >~/p/DEBIAN/postinst
      printf '#!/bin/sh\ncat /etc/sbx-spec\n' >~/p/usr/bin/sbx-spec; chmod 755 ~/p/*/postinst ~/p/usr/bin/*
      dpkg-deb --root-owner-group -b ~/p p.deb >/dev/null
      { cat ~/p/DEBIAN/control; echo "Filename: ./p.deb"; echo "Size: $(stat -c %s p.deb)"
        echo "SHA256: $(sha256sum <p.deb | cut -d' ' -f1)"; } >Packages
      sbx run --root --no-network --name c sh -ec 'rm -rf /etc/apt/sources.list.d/*
        echo "deb [trusted=yes] copy:$PWD ./" >/etc/apt/sources.list
        { apt-get update; apt-get install -y sbx-spec; } >&2; sbx-spec'
      sbx status --json c | grep -o '"path": "/[eu][^"]*sbx[^"]*"'; test ! -e /usr/bin/sbx-spec]]
    local out, err = w:sh(script, fuse.DEVICE)
    assert.equal('configured\n"path": "/etc/sbx-spec"\n"path": "/usr/bin/sbx-spec"\n', out)
    assert.is_nil(err:match("\n[EW]: [^\n]*"))
  end)

  if w.is_root then
    return
  end

  it("has an apply refused for lack of rights, with a command that does it", function()
    w:sh(INSTALLER .. "sbx run --root --name c bash ~/installer", SYSTEM)
    local before = w:snapshot(w.base .. "/opt")
    local refusal = w:fails(1, "/opt/app: Permission denied", "sbx apply c", SYSTEM)
    assert.equal(before, w:snapshot(w.base .. "/opt"))
    w:sh("test ! -e ~/note")
    assert.matches("/c /opt/app\n", w:fails(1, "sudo", "sbx apply c /opt/app", SYSTEM).err, 1, true)

    local command = refusal.err:match("\n%s*sudo ([^\n]*)")
    local root = setmetatable({ user = World.root }, { __index = w })
    local owners = "; stat -c %u:%g:%a /opt /opt/app /opt/app/run /opt/tool/conf ~/note"
    local out = root:sh("HOME=$BASE/root " .. command .. owners, SYSTEM)
    assert.equal("0:0:755\n0:0:755\n0:0:755\n0:0:644\n4242:4242:644\n", out)
    assert.matches("c ", w:sh("sbx list"), 1, true)
    for _, verb in ipairs({ "undo", "discard" }) do
      command = w:fails(1, "root's rights", "sbx " .. verb .. " c", SYSTEM).err
        :match("sudo ([^\n]*)")
      root:sh("HOME=$BASE/root " .. command, SYSTEM)
      assert.equal(before, w:snapshot(w.base .. "/opt"))
    end
    assert.equal("", (w:sh("sbx list")))
  end)

  it("gives no way to the host through the servers or the user's rights", function()
    local script = [[echo secret >~/hidden; sbx exec --root --hide ~/hidden sh -c '
      for pid in $(pgrep "fuse-overlayfs|init"); do ls /proc/$pid/root/ /proc/$pid/fd/*/; done
      cat /etc/shadow ~/hidden; pgrep -c fuse-overlayfs | grep -qv "^0" && echo served' 2>/dev/null]]
    assert.equal("served\n", (w:sh(script, fuse.DEVICE)))
  end)

  it("says what it lacks", function()
    local closed = fuse.DEVICE .. "chmod 600 /dev/fuse"
    w:fails(125, "sudo chmod 666 /dev/fuse", "sbx exec --root true", closed)
    local absent = fuse.DEVICE
      .. "touch $BASE/none; mount --bind $BASE/none /usr/bin/fuse-overlayfs"
    w:fails(125, "is not installed", "sbx exec --root true", absent)
  end)
end)
