-- The command line that runs Lua code in a plain interpreter, with the module as `sbx`.
local World = require("tests.support.world")

local PRELUDE = [[local sbx = require("sbx"); io.stdout:setvbuf("no"); ]]
  .. [[local function host(script) assert(os.execute(script)) end; ]]
  .. [[local function sh(box, script) local r = assert(box:run({ "sh", "-ec", script }, ]]
  .. [[{ capture = true })); assert(r.code == 0, r.stderr); return r.stdout end; ]]
  .. [[local function show(box) local list = {}; for _, it in ipairs(assert(box:changes())) do ]]
  .. [[list[#list + 1] = it.kind .. " " .. (it.relative or it.path) .. (it.conflict and "!" or "") ]]
  .. [[end; print(table.concat(list, ", ")) end; ]]

return function(w, code)
  World.write(w.base .. "/test.lua", PRELUDE .. code)
  return ("LUA_CPATH=%s/bin/?.so lua5.4 $BASE/test.lua"):format(World.scratch)
end
