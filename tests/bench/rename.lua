-- What the listener adds to a rename. bubblewrap's overlay has none, and refuses the last case.
local World = require("tests.support.world")
local bench = require("tests.bench.bench")

local w = bench.world()
-- Runs the scripts in turn.
local function medians(...)
  local scripts, times = { ... }, { {}, {} }
  for round = 1, 9 do
    for index, script in ipairs(scripts) do
      times[index][round] = tonumber((w:sh(script)))
    end
  end
  table.sort(times[1])
  table.sort(times[2])
  return times[1][5], times[2][5]
end

for _, pair in ipairs({
  { "exec, beside bubblewrap's overlay", bench.BWRAP, "sbx exec" },
  { "run, beside no sandbox", "", "sbx run" },
  { "isolate, beside no sandbox", "", "sbx isolate" },
}) do
  print(("\nOne rename under %s (microseconds, median)"):format(pair[1]))
  for _, case in ipairs({
    { "A file", "touch a; mover time a b; rm a" },
    { "A file, by its absolute path", "touch a; mover time $PWD/a $PWD/b; rm a" },
    { "A new directory", "mkdir a; mover time a b; rmdir a" },
  }) do
    local command = " sh -c " .. World.quote(case[2])
    local peer, ours = medians(pair[2] .. command, pair[3] .. command)
    print(("  %-34s %6.1f, with sbx %6.1f, added %5.1f"):format(case[1], peer, ours, ours - peer))
  end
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
