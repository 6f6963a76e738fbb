local bench = require("tests.bench.bench")

local w = bench.world()
local bwrap = bench.confined(w)
local contestants = {
  { "bubblewrap, same mounts", bwrap .. " /bin/true" },
  { "sbx isolate", "sbx isolate /bin/true" },
}
bench.race(w, "Time added to /bin/true, confined", 300, contestants, { less = "/bin/true" })
w:sh("sbx isolate cp -r /usr/include ~/.cache; sync")
bench.race(w, "The same with a large cache layer", 300, contestants, { less = "/bin/true" })
w:remove()
