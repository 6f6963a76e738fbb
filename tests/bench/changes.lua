local World = require("tests.support.world")
local bench = require("tests.bench.bench")

local w = bench.world()
-- tree DIRECTORY COUNT [edit]: 100 files of 40 lines in each directory.
World.write(
  w.base .. "/tree",
  [[
local root, count, edit = arg[1], tonumber(arg[2]), arg[3]
os.execute(("mkdir -p %s; cd %s; seq 0 %d | xargs mkdir -p"):format(root, root, (count - 1) // 100))
for index = 0, count - 1 do
  local file <close> = assert(io.open(("%s/%d/%d"):format(root, index // 100, index), edit and "a" or "w"))
  file:write(edit and "edited\n" or count > 1e5 and "" or ("line of file " .. index .. "\n"):rep(40))
end]]
)
local TREE = "lua5.4 $BASE/tree "
local CLEAN = "rm -rf new copy ~/.local/state/sbx; "

w:sh(TREE .. "~/new 10000; sbx run --name c cp -r ~/new .")
bench.race(w, "A new tree of 10,000 files: status", 31, {
  { "find -printf", "find ~/new -printf '%y %m %s %p\\n'" },
  { "sbx status", "sbx status c" },
  { "sbx status --json", "sbx status --json c" },
})
bench.race(w, "A new tree of 10,000 files: apply", 7, {
  { "cp -r", "cp -r ~/new copy", prepare = CLEAN .. "sync" },
  { "sbx apply", "sbx apply c", prepare = CLEAN .. "sbx run --name c cp -r ~/new .; sync" },
  { "sbx undo", "sbx undo c", prepare = "sync" },
})

w:sh("cp -a ~/new ~/edited; " .. TREE .. "~/edited 10000 edit")
local FRESH = CLEAN .. "cp -a ~/new .; "
bench.race(w, "10,000 scattered edits: apply", 5, {
  { "rsync -a", "rsync -a ~/edited/ new", prepare = FRESH .. "sync" },
  {
    "sbx apply",
    "sbx apply c",
    prepare = FRESH .. "sbx run --name c " .. TREE .. "new 10000 edit; sync",
  },
})

w:sh(CLEAN .. TREE .. "new 1000; cp -a new ~/after; " .. TREE .. "~/after 1000 edit")
w:sh("sbx run --name c " .. TREE .. "new 1000 edit")
bench.race(w, "1,000 edited files: diff", 21, {
  { "git diff --no-index", "git diff --no-index new ~/after" },
  { "sbx diff", "sbx diff c" },
})

print("\nGrowth, with new empty files (one run; seconds and peak MB)")
for _, count in ipairs({ 100001, 1000000 }) do
  w:sh(CLEAN .. "sbx run --name c " .. TREE .. "new " .. count)
  local row = ("  %-10d"):format(count)
  for _, command in ipairs({ "status", "status --json", "apply", "undo" }) do
    local _, err = w:sh("/usr/bin/time -f '%e %M' sbx " .. command .. " c >/dev/null")
    local seconds, kilobytes = err:match("([%d.]+) (%d+)\n$")
    row = row .. ("  %s %s s %d MB"):format(command, seconds, kilobytes // 1024)
  end
  print(row)
end
w:remove()
