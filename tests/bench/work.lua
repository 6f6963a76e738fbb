-- Work inside, with start-up included.
local World = require("tests.support.world")
local bench = require("tests.bench.bench")

local w = bench.world()
w:sh([[cp -r /usr/include tree; find tree -type l -delete; tar -cf ~/tree.tar tree
  git init -q .; git add .; git -c gc.auto=0 commit -qm tree; sleep 1; git status >/dev/null
  for i in $(seq 12); do printf '#include <%s.h>\n' stdio stdlib pthread >~/unit$i.c; done]])
w:as_root("install -d -o 4242 -g 4242 $BASE/layer")
local files = w:sh("git ls-files | wc -l"):match("%d+")

for _, job in ipairs({
  { "git status, " .. files .. " files", "git status --short", 31 },
  { "Unpack those files", "mkdir ~/out && tar -C ~/out -xf ~/tree.tar", 11 },
  { "Compile 12 files", "cd ~ && cc -O2 -c unit*.c", 11 },
  { "Append to each file", "find tree -type f | while read -r f; do echo >>$f; done", 11 },
}) do
  local command = " sh -c " .. World.quote(job[2])
  bench.race(w, job[1], job[3], {
    { "bubblewrap, home overlaid", bench.BWRAP .. command },
    { "sbx exec", "sbx exec" .. command },
  })
  -- The peer too keeps its layer on the disk. sbx also compares it with the host at the end.
  local kept = bench.BWRAP:gsub("%-%-tmp%-overlay", "--overlay $BASE/layer/upper $BASE/layer/work")
  local clean = "chmod -R u+rwx $BASE/layer; rm -rf $BASE/layer/* ~/.local/state/sbx;"
    .. " mkdir $BASE/layer/upper $BASE/layer/work; sync"
  bench.race(w, job[1] .. ", on disk", job[3] // 2, {
    { "bubblewrap, home overlaid", kept .. command, prepare = clean },
    { "sbx run", "sbx run" .. command, prepare = clean },
  })
end
w:remove()
