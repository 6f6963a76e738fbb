-- What one more command adds in a live sandbox, through each interface, beside a bubblewrap start.
local World = require("tests.support.world")
local bench = require("tests.bench.bench")
local compile = require("tests.embedding.compile")
local hosted = require("tests.support.hosted")

local ROUNDS = 300
local PEER = bench.BWRAP .. " /bin/true"

-- Like tests/embedding/timing.c, each driver takes turns, and times the second of two runs.
local LUA = [[
  local process = require("sbx.core.process")
  local box <close> = assert(sbx.open("exec"))
  local contestants = {
    function() return process.run({ argv = { "/bin/true" } }) end,
    function() return process.run({ argv = { table.unpack(arg, 2) } }) end,
    function() return box:run({ "/bin/true" }, { capture = true }) end,
  }
  local times = { {}, {}, {} }
  for round = 1, arg[1] do
    for index, run in ipairs(contestants) do
      local _, start = run(), process.now()
      assert(run().code == 0)
      times[index][round] = (process.now() - start) / 1e6
    end
  end
  for _, list in ipairs(times) do table.sort(list); print(list[#list // 2]) end]]

local PYTHON = [[
import json, os, statistics, subprocess, sys, time
server = subprocess.Popen(["sbx", "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=-1)
def ask(method, last, **params):
    server.stdin.write(json.dumps({"id": 1, "method": method, "params": params}).encode() + b"\n")
    server.stdin.flush()
    while last not in (reply := json.loads(server.stdout.readline())): assert "error" not in reply
def spawn(argv): assert os.waitpid(os.posix_spawnp(argv[0], argv, environment), 0)[1] == 0
environment = dict(os.environb)
ask("open", "result", recipe="exec")
contestants = [lambda: spawn(["/bin/true"]), lambda: spawn(sys.argv[2:]),
               lambda: ask("run", "code", box=1, argv=["/bin/true"])]
times = [[], [], [] ]
for _ in range(int(sys.argv[1])):
    for run, taken in zip(contestants, times):
        run(); start = time.perf_counter(); run(); taken.append(time.perf_counter() - start)
for taken in times: print(statistics.median(taken) * 1e3)]]

local REVIEW = [[
  local now = require("sbx.core.process").now
  local box <close> = assert(sbx.open("run"))
  local function time(label, action)
    local start = now()
    assert(action(box))
    print(("  %-34s %10.2f ms"):format(label, (now() - start) / 1e6))
  end
  sh(box, "for d in $(seq " .. arg[1] // 100 .. "); do mkdir $d; (cd $d; seq 100 | split -l 1); done")
  time("changes, the first time", box.changes)
  time("changes again", box.changes)
  time("apply", box.apply)
  time("undo", box.undo)
  time("discard", box.discard)]]

local w = bench.world()
compile("timing", "tests/embedding/timing.c build/libsbx.a")
World.write(w.base .. "/client.py", PYTHON)

print(("\nTime added to /bin/true by one more command (median of %d)"):format(ROUNDS))
for _, driver in ipairs({
  { "C", "timing %d 0 " },
  { "C, with 4 GiB in use", "timing %d 4096 " },
  { "Lua", hosted(w, LUA) .. " %d " },
  { "sbx serve, from Python", "python3 $BASE/client.py %d " },
}) do
  local next_time = w:sh(driver[2]:format(ROUNDS) .. PEER):gmatch("%S+")
  local bare, peer, ours, opening = next_time(), next_time(), next_time(), next_time()
  local format = "  %-24s bubblewrap %5.2f ms, sbx %5.2f ms %6.3f x"
  print(
    format:format(driver[1], peer - bare, ours - bare, (ours - bare) / (peer - bare))
      .. (opening and ("; open and close %.2f ms"):format(opening) or "")
  )
end

w:sh([[sbx exec sleep 600 >/dev/null 2>&1 & echo $! >~/pid
  until sbx list 2>&1 | grep -q ' running '; do sleep 0.01; done]])
bench.race(w, "Time added to /bin/true by attach", ROUNDS, {
  { "bubblewrap, home overlaid", PEER },
  { "sbx attach", "sbx attach sleep -- /bin/true" },
}, { less = "/bin/true" })
w:sh("kill $(cat ~/pid)")

for _, count in ipairs({ 1000, 10000 }) do
  print(("\nReview of %d new files in a live sandbox, from Lua (one run)"):format(count))
  io.write((w:sh(hosted(w, REVIEW) .. " " .. count)))
end
w:remove()
