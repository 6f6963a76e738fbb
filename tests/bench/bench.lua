-- Times commands beside each other, as an ordinary user, and prints a row for each.
local World = require("tests.support.world")

local M = {}

M.BWRAP = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /run --tmpfs /tmp"
  .. " --overlay-src ~ --tmp-overlay ~ --unshare-pid --unshare-ipc --unshare-uts"

function M.world()
  local world = World.new(World.tester)
  world.seconds = 3000
  return world
end

-- Makes a git project, four caches and five secret directories. Returns bubblewrap's command line.
function M.confined(w)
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

  return bwrap
end

-- Each contestant is { label, command, prepare = script }. The first is the peer that ratios are to.
-- With `options.less`, that command's time is taken off every figure.
function M.race(world, title, rounds, contestants, options)
  options = options or {}
  local commands = {}
  for index, entry in ipairs(contestants) do
    commands[index] = (entry.prepare and "--prepare " .. World.quote(entry.prepare) .. " " or "")
      .. entry[2]
  end
  commands[#commands + 1] = options.less
  local times = {}
  for time in
    world
      :sh(("race %d %s"):format(rounds, table.concat(commands, " :: ")), options.setup)
      :gmatch("%S+")
  do
    times[#times + 1] = tonumber(time)
  end
  local base = options.less and times[#times] or 0
  print(("\n%s (median of %d)"):format(title, rounds))
  for index, entry in ipairs(contestants) do
    local time = times[index] - base
    print(("  %-34s %10.2f ms %7.2f x"):format(entry[1], time, time / (times[1] - base)))
  end
  io.stdout:flush()
end

return M
