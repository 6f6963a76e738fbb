local bench = require("tests.bench.bench")

local w = bench.world()
local confined = bench.confined(w)
local contestants = {
  { "bubblewrap, home overlaid", bench.BWRAP .. " /bin/true" },
  { "sbx exec, all overlaid", "sbx exec /bin/true" },
  { "no sandbox", "/bin/true" },
}
bench.race(w, "Start /bin/true", 500, contestants)
bench.race(w, "Start and finish with no changes", 200, {
  { "sbx exec", "sbx exec /bin/true" },
  { "sbx run", "sbx run /bin/true" },
})

local MOUNTS = "for i in $(seq %d); do mkdir -p $BASE/m/$i; mount -t tmpfs none $BASE/m/$i; done"
local SNAPS = "mkdir -p $BASE/s; mksquashfs /etc/ssh $BASE/image -quiet -noappend >/dev/null;"
  .. " mount -o loop $BASE/image $BASE/s;"
  .. " for i in $(seq 300); do mkdir -p $BASE/m/$i; mount --bind $BASE/s $BASE/m/$i; done"
local CROWDED = "cd $HOME; mkdir -p mnt $(seq -f d%g 50); touch $(seq -f f%g 50); chown $OWNER *;"
  .. " mount -t tmpfs none mnt; cd project"
for _, host in ipairs({
  { "300 read-only images, as snaps are", SNAPS },
  { "300 writable mounts", MOUNTS:format(300) },
  { "900 writable mounts", MOUNTS:format(900) },
  { "100 entries and a mount in the home", CROWDED },
}) do
  -- bubblewrap cannot overlay a home that has a mount in it.
  local peer = host[2] == CROWDED and bench.BWRAP:gsub("~", "~/project") or bench.BWRAP
  bench.race(w, "Start with " .. host[1], 21, {
    { "bubblewrap, one overlay", peer .. " /bin/true" },
    contestants[2],
    { "bubblewrap, confined", confined .. " /bin/true" },
    { "sbx isolate", "sbx isolate /bin/true" },
  }, { setup = host[2] })
end

print("\nMemory of the launcher and init together, in MB")
for _, recipe in ipairs({ "exec", "run", "isolate" }) do
  local resident, own =
    w:sh([[coproc BOX { exec sbx ]] .. recipe .. [[ sh -c 'echo; read x' 2>/dev/null; }
    read -r <&"${BOX[0]}"; sleep 0.1
    cat /proc/{$BOX_PID,$(pgrep -P $BOX_PID -x init)}/status |
      awk '/^VmRSS/ { all += $2 } /^RssAnon/ { own += $2 } END { print all, own }'
    echo >&"${BOX[1]}"; wait]]):match("(%d+) (%d+)")
  print(
    ("  %-34s %10.2f resident, of which %.2f is not the program's shared file"):format(
      recipe,
      resident * 1024 / 1e6,
      own * 1024 / 1e6
    )
  )
end
w:remove()
