-- What fuse-overlayfs costs, in a project that is another user's and that the group may write.
local bench = require("tests.bench.bench")
local fuse = require("tests.support.fuse")

local w = bench.world()
w:sh("for d in $(seq 40); do mkdir $d; head -c 200k /dev/urandom | split -b 4k - $d/; done")
w:as_root("cp -r $HOME/project $BASE/team; chown -R 77:4242 $BASE/team; chmod -R g+w $BASE/team")
for _, job in ipairs({ { "Start", "/bin/true" }, { "Read 2,000 files", "sh -c 'cat */*'" } }) do
  bench.race(w, job[1], 21, {
    { "your own project", "env -C . sbx exec " .. job[2] },
    { "a team's", "env -C $BASE/team sbx exec " .. job[2] },
    { "a team's, SBX_FUSE=off", "env -C $BASE/team SBX_FUSE=off sbx exec " .. job[2] },
    { "your own, with --root", "env -C . sbx exec --root " .. job[2] },
  }, { setup = fuse.DEVICE })
end
w:remove()
