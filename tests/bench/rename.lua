-- What the listener adds to a rename. bubblewrap's overlay has none, and refuses the last case.
local World = require("tests.support.world")
local bench = require("tests.bench.bench")

local w = bench.world()
local SANDBOXES = { bench.BWRAP, "sbx exec" }

local function median(script)
  local times = {}
  for index = 1, #SANDBOXES do
    times[index] = {}
  end
  for round = 1, 9 do
    for index, sandbox in ipairs(SANDBOXES) do
      times[index][round] = tonumber((w:sh(sandbox .. " sh -c " .. World.quote(script))))
    end
  end
  table.sort(times[1])
  table.sort(times[2])
  return times[1][5], times[2][5]
end

print("\nOne rename, in microseconds (median of 9 medians of 10,000)")
print(("  %-34s %10s %10s %10s"):format("", "bubblewrap", "sbx exec", "added"))
for _, case in ipairs({
  { "A file", "touch a; mover time a b" },
  { "A file, by its absolute path", "touch a; mover time $PWD/a $PWD/b" },
  { "A new directory", "mkdir a; mover time a b" },
}) do
  local peer, ours = median(case[2])
  print(("  %-34s %10.1f %10.1f %10.1f"):format(case[1], peer, ours, ours - peer))
end

w:sh("cp -r /usr/include tree; mkdir small; touch small/file")
local files = w:sh("find tree ! -type d | wc -l"):match("%d+")
for _, case in ipairs({ { "small", "1 file", 101 }, { "tree", files .. " files", 7 } }) do
  bench.race(w, "Start, and move a directory of " .. case[2], case[3], {
    { "bubblewrap, where mv copies", ("%s mv %s moved"):format(bench.BWRAP, case[1]) },
    { "sbx exec", ("sbx exec mover plain %s moved"):format(case[1]) },
  })
end
w:remove()
