-- `make bench` runs all of these, and `make bench BENCH=start` one.
local ALL =
  { "start", "isolate", "work", "rename", "team", "changes", "commands", "embedding", "network" }
for _, name in ipairs(#arg > 0 and arg or ALL) do
  require("tests.bench." .. name)
end
