local bench = require("tests.bench.bench")

local w = bench.world()
w:sh([[git init -q .; touch a; git add a; git commit -qm first
  cd; mkdir -p .config .cache .local .npm .bun .ssh .aws .kube .gnupg .docker]])

-- bubblewrap gets the same binds, masks and lasting cache overlays.
local bwrap = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /run --bind /tmp /tmp"
  .. " --bind /var/tmp /var/tmp --ro-bind ~ ~ --bind $PWD $PWD --bind $PWD/.git $PWD/.git"
  .. " --ro-bind $PWD/.git/hooks $PWD/.git/hooks --ro-bind $PWD/.git/config $PWD/.git/config"
  .. " --unshare-pid --unshare-ipc --unshare-uts"
for cache in ("cache local npm bun"):gmatch("%S+") do
  w:sh(("mkdir -p ~/layer/%s/{upper,work}"):format(cache))
  bwrap = bwrap
    .. (" --overlay-src ~/.X --overlay ~/layer/X/upper ~/layer/X/work ~/.X"):gsub("X", cache)
end
for secret in ("ssh aws kube gnupg docker"):gmatch("%S+") do
  bwrap = bwrap .. " --tmpfs ~/." .. secret
end

local contestants = {
  { "bubblewrap, same mounts", bwrap .. " /bin/true" },
  { "sbx isolate", "sbx isolate /bin/true" },
}
bench.race(w, "Time added to /bin/true, confined", 300, contestants, { less = "/bin/true" })
w:sh("sbx isolate cp -r /usr/include ~/.cache; sync")
bench.race(w, "The same with a large cache layer", 300, contestants, { less = "/bin/true" })
w:remove()
