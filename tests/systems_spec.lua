-- Whole systems, built from the tables in tests/tables with real mounts, and run in. The tables are
-- put together after each system's usual mounts, not recorded. The kernel's own filesystems, btrfs,
-- XFS, ext4 and squashfs are real; a tmpfs stands in for any other.
local World = require("tests.support.world")
local sbx = require("sbx")

local FILES = { ["/init"] = true, ["/etc/machine-id"] = true, ["/mnt/wslg/versions.txt"] = true }
local KERNEL = { ["/proc"] = true, ["/sys"] = true, ["/dev"] = true }
local MAKE = {
  btrfs = "truncate -s 200M $1.image; mkfs.btrfs -q $1.image >/dev/null; mount -o loop $1.image $1",
  xfs = "truncate -s 300M $1.image; mkfs.xfs -q $1.image; mount -o loop $1.image $1",
  ext4 = "truncate -s 64M $1.image; mkfs.ext4 -qF $1.image; mount -o loop $1.image $1",
  squashfs = "mount --bind $BASE/snap $1",
}

local BEGIN = [[cd $BASE; mkdir -p disks new snap/bin usr/upper usr/work; R=$BASE/new
  cp /bin/echo snap/bin; mksquashfs snap snap.image -quiet -no-progress; mount -o loop snap.image snap
]]
-- Every system borrows this machine's programs.
local PROGRAMS =
  [[mkdir -p $R/usr $R/etc $R/tmp $R/var $R/run $R/$SCRATCH; cp -P /bin /sbin /lib /lib64 $R 2>/dev/null || :
  mount -t overlay -o lowerdir=/usr,upperdir=usr/upper,workdir=usr/work none $R/usr
]]
local ENTER = [[cp -a /etc/alternatives /etc/ld.so.cache /etc/passwd $R/etc; chmod 1777 $R/tmp
  mkdir -p $R/$SCRATCH; mount --bind $SCRATCH $R/$SCRATCH; mkdir -p $R/home/me/project $R/home/me/.ssh
  echo key >$R/home/me/.ssh/id_rsa; chown -R $OWNER $R/home/me
  for path in $READ_ONLY; do mount -o remount,bind,ro $R$path; done
  cd $R; pivot_root . .; umount -l .; export HOME=/home/me; cd ~/project
]]

local function setup_for(mounts, first)
  local lines, made, read_only = { BEGIN }, {}, {}
  for _, mount in ipairs(mounts) do
    local target, disk = "$R" .. mount.target, "disks/" .. mount.device
    if KERNEL[mount.target] then
      lines[#lines + 1] = ("mkdir -p %s; mount --rbind %s %s"):format(target, mount.target, target)
    elseif not KERNEL[mount.target:match("^/[^/]*")] then
      local make = MAKE[mount.type] or "mount -t tmpfs -o mode=755 none $1"
      lines[#lines + 1] = not made[disk] and ("mkdir %s; set %s; %s"):format(disk, disk, make)
        or nil
      made[disk] = true
      local source = disk .. mount.root
      if mount.type == "btrfs" and mount.root:find("^/[^/]+$") then
        lines[#lines + 1] = ("[ -e %s ] || btrfs -q subvolume create %s"):format(source, source)
      end
      local both = source .. " " .. target
      local create = FILES[mount.target] and "mkdir -p $(dirname %s); touch %s" or "mkdir -p %s"
      lines[#lines + 1] = create:format(both, both) .. "; mount --bind " .. both
      lines[#lines + 1] = mount.target == "/" and PROGRAMS .. (first or "") or nil
      read_only[#read_only + 1] = mount.read_only and mount.target or nil
    end
  end
  lines[#lines + 1] = ("READ_ONLY='%s'"):format(table.concat(read_only, " "))
  return table.concat(lines, "\n") .. "\n" .. ENTER
end

local WORK = [[mkdir -p d/e; echo 1 >d/e/f; echo 2 >edit; before=$(snapshot .)
  work='mv d moved; echo 3 >>edit; ln edit twin; touch -d @9 edit; touch /tmp/scratch'
  sbx exec sh -ec "$work; rm -r ~/.ssh"; sbx run --name c sh -ec "$work"
  [ "$(snapshot .)" = "$before" ]; test ! -e /tmp/scratch
  sbx apply c; find . /tmp/scratch | sort | xargs; sbx undo c; [ "$(snapshot .)" = "$before" ]
  sbx isolate sh -c 'touch made ~/.cache/f; cat ~/.ssh/id_rsa $ALIAS/me/.ssh/id_rsa; touch ~/f' 2>/dev/null || ls made
]]
local RESULT = ". ./edit ./moved ./moved/e ./moved/e/f ./twin /tmp/scratch\nmade\n"

local SYSTEMS = {
  { "Ubuntu", "ubuntu", check = "sbx exec /snap/firefox/4173/bin/echo seen" },
  {
    "Fedora Silverblue, on btrfs",
    "silverblue",
    first = "ln -s var/home $R/home",
    check = "sbx exec sh -c 'touch /new 2>/dev/null || echo seen'",
  },
  {
    "NixOS, on XFS",
    "nixos",
    alias = "/persist/home",
    check = [[test -e $ALIAS/me/.ssh/id_rsa
      sbx exec sh -c 'cat /etc/machine-id; touch /nix/store/x 2>/dev/null || echo seen']],
  },
  {
    "WSL 2",
    "wsl2",
    alias = "/mnt/wslg/distro/home",
    check = "test -e $ALIAS/me/.ssh/id_rsa; sbx exec sh -ec 'cat /init; ls /usr/lib/wsl/lib; echo seen'",
  },
}

World.each_user("a system", function(w)
  local function run(mounts, script, first)
    if World.in_vm then
      return nil,
        pending("the VM's kernel is given no btrfs or XFS, and hundreds of mounts are slow")
    end
    w.env.SCRATCH = World.scratch
    return (w:sh(script, setup_for(mounts, first)))
  end

  for _, system in ipairs(SYSTEMS) do
    it("laid out like " .. system[1] .. " runs, applies and confines", function()
      w.env.ALIAS = system.alias or "/home"
      local mounts = assert(sbx.mount.table(("tests/tables/%s.mountinfo"):format(system[2])))
      assert.equal(RESULT .. "seen\n", run(mounts, WORK .. system.check, system.first))
    end)
  end

  it("with a btrfs root takes changes in subvolumes that are not mounts", function()
    local mounts = { { target = "/", root = "/@", type = "btrfs", device = 1 } }
    mounts[2] = { target = "/home", root = "/@home", type = "btrfs", device = 1 }
    for target in pairs(KERNEL) do
      mounts[#mounts + 1] = { target = target, device = 0 }
    end
    -- The tops of all subvolumes have the same inode number, and so have their first files.
    local script = [[for name in a b; do btrfs -q subvolume create $name; echo $name >$name/f; done
      sbx run --name v sh -ec 'cat a/f b/f; echo 1 >>a/f; echo 2 >>b/f; ln a/f a/g; ln b/f b/g; mkdir b/d'
      sbx apply v; cat a/g b/g; sbx undo v; cat a/* b/*; rm -r a b
    ]]
    assert.equal("a\nb\na\n1\nb\n2\na\nb\n" .. RESULT, run(mounts, script .. WORK))
  end)

  it("with 300 snaps shows them all", function()
    local mounts = assert(sbx.mount.table("tests/tables/ubuntu.mountinfo"))
    local snaps =
      [[for i in $(seq 300); do echo "$BASE/snap $R/snap/app$i/1 none bind,X-mount.mkdir"; done >fstab
      mount -a -T fstab]]
    local script =
      "ulimit -n 256; sbx exec sh -c 'ls /snap/app*/1/bin/echo | wc -l; /snap/app300/1/bin/echo ran'"
    assert.equal(RESULT .. "300\nran\n", run(mounts, WORK .. script, snaps))
  end)
end)
