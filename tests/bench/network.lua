-- The relay beside tinyproxy's CONNECT, on loopback. The contestants take turns.
local Site = require("tests.network.site")
local World = require("tests.support.world")
local bench = require("tests.bench.bench")
local memory = require("tests.network.memory")

local ROUNDS = 7
local SERVERS = [[
echo '127.0.0.1 localhost server.test' >hosts
mount --bind hosts /etc/hosts
%s/bin/traffic serve 7100
printf 'Port 3128\nListen 127.0.0.1\nMaxClients 2000\nLogLevel Critical\n' >tinyproxy.conf
ulimit -n 4096
tinyproxy -c tinyproxy.conf
]]
local SBX = "sbx exec --allow-host server.test:7100 "
local CONTESTANTS = {
  { "tinyproxy", "", "server.test 7100 3128" },
  { "sbx --allow-host", SBX, "server.test 7100" },
  { "no relay", "", "server.test 7100" },
}
-- The slowest of a job's clients gives the time for all.
local JOBS = {
  { "Download 1 GiB", "download 1024", "MiB/s", clients = 1 },
  { "Connect 2,000 times, one client", "connect 2000", "/s", clients = 1 },
  { "Connect 500 times, each of eight clients", "connect 500", "/s", clients = 8 },
}

local function command_of(job, contestant)
  local clients = ("traffic %s %s & "):format(job[2], contestant[3]):rep(job.clients) .. "wait"
  return contestant[2] .. "sh -c " .. World.quote(clients)
end

local site, w = Site.open(SERVERS:format(World.scratch)), bench.world()
bench.race(w, "Start /bin/true", 300, {
  { "sbx exec", "sbx exec /bin/true" },
  { "sbx exec --no-network", "sbx exec --no-network /bin/true" },
  { "sbx exec --allow-host", "sbx exec --allow-host server.test /bin/true" },
})
site:admit(w)

for _, job in ipairs(JOBS) do
  local rates = { {}, {}, {} }
  for round = 1, ROUNDS do
    for index, contestant in ipairs(CONTESTANTS) do
      local each = {}
      for rate in w:sh(command_of(job, contestant)):gmatch("%d+") do
        each[#each + 1] = tonumber(rate)
      end
      assert(#each == job.clients, "a client failed")
      rates[index][round] = math.min(table.unpack(each)) * job.clients
    end
  end
  print(("\n%s (median of %d)"):format(job[1], ROUNDS))
  for index, contestant in ipairs(CONTESTANTS) do
    table.sort(rates[index])
    local rate, peer = rates[index][ROUNDS // 2 + 1], rates[1][ROUNDS // 2 + 1]
    print(("  %-34s %7d %-5s %7.2f x"):format(contestant[1], rate, job[3], rate / peer))
  end
end

local opened, kilobytes = w:sh(memory(SBX .. "traffic hold 1000 server.test 7100"))
  :match("(%d+) (%d+)")
print(
  ("\nsbx's processes hold %d connections in %.1f MB resident"):format(
    opened,
    kilobytes * 1024 / 1e6
  )
)
w:remove()
site:close()
