local World = require("tests.support.world")
local fixture = require("tests.packages.fixture")

local VERSION = require("sbx").version

World.each_user("the static program", function(w)
  it("is under 2 MB, and runs in a chroot that has nothing else", function()
    local out = w:sh(
      [[test $(stat -c %s $BASE/root/sbx) -lt 2000000
      chroot $BASE/root /sbx --version; chroot $BASE/root /sbx recipes | grep -c '^run '
      mkdir $BASE/root/{proc,dev,sys,run,tmp,work}; mount --bind $BASE/root $BASE/root
      mount -t proc proc $BASE/root/proc; mount --rbind /dev $BASE/root/dev
      HOME=/work chroot $BASE/root /sbx exec /sbx --version]],
      ("mkdir $BASE/root; cp %s/build/sbx-static $BASE/root/sbx"):format(fixture.checkout)
    )
    assert.equal(("sbx %s\n1\nsbx %s\n"):format(VERSION, VERSION), out)
  end)

  it("says so if /proc is not mounted", function()
    local setup = ("mkdir $BASE/root; cp %s/build/sbx-static $BASE/root/sbx"):format(
      fixture.checkout
    )
    w:fails(1, "mount -t proc proc /proc", "chroot $BASE/root /sbx doctor", setup)
    local script =
      "mkdir -p $BASE/new/{sys,dev,run}; cp $BASE/root/sbx $BASE/new; mount --bind $BASE/new $BASE/new; chroot $BASE/new /sbx exec /sbx"
    w:fails(125, "mount -t proc proc /proc", script, "true")
  end)

  it("gives recipes the functions that it links in their small form", function()
    World.write(
      w.project .. "/math.lua",
      [[print(("%.12f %.12f %.12f %.12f"):format(math.asin(0.5), math.acos(0.5), math.tan(1), math.atan(1, -2))) os.exit(0)]]
    )
    assert.equal(
      w:sh("lua5.4 math.lua"),
      (w:sh(fixture.checkout .. "/build/sbx-static recipe math.lua"))
    )
  end)
end, { World.root })

World.each_user("the .deb", function(w)
  -- dpkg works on overlays that only this world sees. /etc is one already.
  local SYSTEM = [[for place in usr var/lib var/log var/cache; do
      mkdir -p $BASE/upper/$place $BASE/work/$place
      mount -t overlay -o lowerdir=/$place,upperdir=$BASE/upper/$place,workdir=$BASE/work/$place overlay /$place
    done
    rm -f /var/lib/man-db/auto-update]]
  local INSTALL = ("dpkg -i %s/build/sbx_%s_$(dpkg --print-architecture).deb"):format(
    fixture.checkout,
    VERSION
  )

  local function as_root(script)
    return (setmetatable({ user = World.root }, { __index = w }):sh(script, SYSTEM))
  end

  before_each(function()
    fixture.forget_build(w)
    w.env.PATH = fixture.apparmor_4(w) .. ":" .. w.env.PATH
    w:as_root("ln -s /bin/false $BASE/apparmor/aa-enabled")
  end)

  it("installs a program that does its job, and a profile for it; and goes again", function()
    as_root(INSTALL .. "; dpkg --verify sbx")
    fixture.assert_main_job(w, "sbx", SYSTEM)
    fixture.assert_embeddable(w, SYSTEM)
    assert.equal("/usr/share/man/man1/sbx.1.gz\n", (w:sh("man -w sbx", SYSTEM)))
    assert.equal("usr.bin.sbx\n", as_root("apparmor_parser --names /etc/apparmor.d/usr.bin.sbx"))
    local out =
      as_root("dpkg --purge sbx >/dev/null; find /etc/apparmor.d $BASE/upper/usr -name '*sbx*'")
    assert.equal("", out)
  end)

  it("keeps the profile from an AppArmor that cannot read it", function()
    w:as_root("ln -sf /bin/false $BASE/apparmor/apparmor_parser")
    as_root(INSTALL .. "; test ! -L /etc/apparmor.d/usr.bin.sbx; dpkg --purge sbx")
  end)
end, { World.tester })

World.each_user("AppArmor 4", function(w)
  it("compiles the shipped profile, and that of the advice for an odd path", function()
    w.env.PATH = fixture.apparmor_4(w) .. ":" .. w.env.PATH
    local compile = "apparmor_parser --Werror --kernel-features $BASE/features --stdout %s | wc -c"
    -- As Ubuntu's kernel would announce them.
    w:as_root(
      ("cat %s/build/apparmor/etc/apparmor.d/abi/4.0 /etc/apparmor.d/abi/4.0 >$BASE/features || true"):format(
        fixture.checkout
      )
    )
    local function size(file)
      return tonumber((w:as_root("set -o pipefail; " .. compile:format(file))))
    end
    assert.is_true(size(fixture.checkout .. "/build/deb/usr/share/sbx/apparmor/usr.bin.sbx") > 0)

    -- This kernel has no such setting, so a file stands in for it.
    local advice = w:sh(
      ([[odd=~/'a "b'\''[c]*'; mkdir "$odd"; cp /usr/bin/lua5.4 "$odd"
      LUA_CPATH=%s/bin/?.so "$odd/lua5.4" -l sbx -e 'print(require("sbx.advice").on_start("", "EPERM"))']]):format(
        World.scratch
      ),
      "mount -t tmpfs none /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
    )
    w:sh(advice:match("\n(.-) | sudo tee") .. " >~/profile")
    assert.is_true(size("~/profile") > 0)
    assert.matches([[/a \"b'\[c\]\*/lua5.4"]], World.read(w.home .. "/profile"), 1, true)
  end)
end, { World.tester })

-- Each builds sbx anew, unoptimised to save time.
World.each_user("a build from a git URL", function(w)
  before_each(function()
    fixture.forget_build(w)
    fixture.publish(w)
    w.seconds, w.env.CFLAGS = 600, "-O0"
  end)

  it("by LuaRocks gives the program and the module", function()
    -- No rocks server is asked: the two that the build needs are made from the system's files.
    w:sh([[luarocks() { command luarocks --lua-version 5.4 --tree ~/rocks "$@"; }
      mkdir ~/needed; cd ~/needed
      for rock in argparse-0.7.1 dkjson-2.6; do
        name=${rock%-*}
        cp $(lua5.4 -e "print((package.searchpath('$name', package.path)))") $name.lua
        echo "package = '$name'; version = '${rock#*-}-1'; source = { url = '' }
          build = { type = 'builtin', modules = { $name = '$name.lua' } }" >$rock-1.rockspec
        luarocks make $rock-1.rockspec
      done
      cp ~/source/$(make -s --no-print-directory -C ~/source rockspec) ~
      cd ~; luarocks lint sbx-*.rockspec; luarocks install ./sbx-*.rockspec; rm -rf ~/source]])
    w.env.PATH = w.home .. "/rocks/bin:" .. w.env.PATH
    fixture.assert_main_job(w, "sbx")
    local out = w:sh(
      [[eval "$(luarocks --lua-version 5.4 --tree ~/rocks path)"; lua5.4 -e 'print(require("sbx").open("exec"):run({ "false" }).code)']]
    )
    assert.equal("1\n", out)
  end)

  it("by makepkg, under another name, gives a program that goes by that name", function()
    local out = w:sh(
      [[cp /etc/makepkg.conf ~/conf; echo "CFLAGS=-O0 PKGEXT=.pkg.tar" >>~/conf
      cd ~/source/packaging; SBX_NAME=sandbox SBX_LINKS=poof makepkg --config ~/conf --nodeps >&2
      ls sandbox-*.pkg.tar; mkdir ~/root; tar -xf sandbox-*.pkg.tar -C ~/root; cd; rm -rf ~/source]]
    )
    assert.matches("sandbox-" .. VERSION .. "-1-", out, 1, true)
    w.env.PATH = w.home .. "/root/usr/bin:" .. w.env.PATH
    fixture.assert_main_job(w, "sandbox")
    out = w:sh([[ls ~/root/usr/bin; poof exec echo ran
      XDG_DATA_DIRS=~/root/usr/share fish -c 'complete -C "sandbox doc"' | cut -f1]])
    assert.equal("poof\nsandbox\nran\ndoctor\n", out)
    out = w:sh(
      [[LUA_PATH="$HOME/root/usr/share/lua/5.1/?.lua;;" luajit -e 'print(require("sbx_client").program)']]
    )
    assert.equal("sandbox\n", out)
    out = w:sh("sandbox -h; sandbox run -h; sandbox apply -h; MANWIDTH=200 man sandbox sandbox-run")
    assert.matches("sandbox exec [options]", out, 1, true)
    for word in out:gmatch("sbx (%l+)") do
      assert.equal(2, w:try("sandbox " .. word .. " -h").code, "it still says: sbx " .. word)
    end
  end)
end, { World.tester })
