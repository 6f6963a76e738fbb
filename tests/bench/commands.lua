-- The other commands, on an input of the usual size and on ten times that.
local bench = require("tests.bench.bench")

local w = bench.world()
bench.race(w, "Commands with no input", 51, {
  { "no sandbox", "/bin/true" },
  { "sbx --help", "sbx --help" },
  { "sbx claude --help", "sbx claude --help" },
  { "sbx recipes", "sbx recipes" },
  { "completing an option", "sbx --complete exec --" },
  { "sbx doctor", "sbx doctor" },
})

for _, count in ipairs({ 30, 300 }) do
  w:sh(("rm -rf ~/.local; for i in $(seq %d); do sbx run --name c$i touch f; done"):format(count))
  bench.race(w, count .. " changesets in the store", 21, {
    { "sbx status NAME", "sbx status c1" },
    { "sbx status", "sbx status" },
    { "sbx list", "sbx list" },
  })
end

for _, count in ipairs({ 1000, 10000 }) do
  w:sh(("rm -rf ~/.local ~/tree; mkdir ~/tree; cd ~/tree; seq %d | split -l 1 -a 4"):format(count))
  bench.race(w, count .. " new files: discard", 5, {
    { "rm -r", "rm -r copy", prepare = "cp -r ~/tree copy; sync" },
    { "sbx discard", "sbx discard c", prepare = "sbx run --name c cp -r ~/tree copy; sync" },
  })
  w:sh("sbx run --name c cp -r ~/tree copy; mkdir -p ~/empty")
  bench.race(w, count .. " new files: diff and resume", 5, {
    { "git diff --no-index", "git diff --no-index ~/empty ~/tree" },
    { "sbx diff", "sbx diff c" },
    { "sbx run --name", "sbx run --name c /bin/true" },
  })
end

for _, count in ipairs({ 40, 400 }) do
  w:sh(("git init -q .; mkdir -p $(seq -f d%%g/e %d)"):format(count // 2))
  bench.race(w, ("A project with %d directories near its top"):format(count), 51, {
    { "sbx exec", "sbx exec /bin/true" },
    { "sbx isolate", "sbx isolate /bin/true" },
  })
end
w:remove()
