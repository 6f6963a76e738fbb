-- Compiles a C program into the scratch directory's bin, and returns its path.
local World = require("tests.support.world")

return function(name, words)
  local program = ("%s/bin/%s"):format(World.scratch, name)
  local line = "cc -D_GNU_SOURCE -O1 -g -Wall -Wextra -Werror -Iinclude -pthread -o %s %s"
  assert(World.read(program) or os.execute(line:format(program, words)), "cannot compile " .. name)
  return program
end
