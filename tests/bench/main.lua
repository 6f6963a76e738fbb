-- `make bench` runs all of these, and `make bench BENCH=start` one.
for _, name in
  ipairs(
    #arg > 0 and arg or { "start", "isolate", "work", "rename", "changes", "embedding", "network" }
  )
do
  require("tests.bench." .. name)
end
