local bench = require("tests.bench.bench")

local w = bench.world()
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
bench.race(w, "Start with 300 more mounts", 30, contestants, {
  setup = "for i in $(seq 300); do mkdir -p $BASE/m/$i; mount -t tmpfs none $BASE/m/$i; done",
})
w:remove()
