-- Applies only what is under src/, and only if the tests pass afterwards. The rest is left to you.
-- To hold an agent to it, change `extends` to its name.
--
--     sbx recipe tested.lua --tests 'make check' -- ./refactor.sh
local sbx = require("sbx")

local tests

return sbx.recipe({
  extends = "isolate",
  summary = "Apply changes under src/ if the tests pass",
  options = { { name = "tests", value = "SCRIPT", help = "What must pass (default: make test)" } },
  configure = function(box, args)
    tests = args.tests or "make test"
    box:open_project({ review = true })
    box:changeset({ name = args.name, directory = args.upper })
  end,
  after = function(sandbox, result)
    result.made = {} -- by the command, and not by the tests
    -- A change to anything else, such as the tests, could be what makes them pass.
    for _, change in ipairs(assert(sandbox:changes())) do
      if not (change.relative .. "/"):find("^src/") and not change.relative:find("^%.git/") then
        io.stderr:write("not applied: there are changes outside src/\n")
        result.code = math.max(result.code or 0, 1)
        return
      end
      result.made[change.path] = true
    end
    if result.code == 0 then
      result.code = assert(sandbox:run({ "sh", "-c", tests }, { cwd = sandbox.project })).code
      result.passed = result.code == 0
    end
  end,
  review = function(change, result)
    local is_work = result.passed and result.made[change.path]
    return is_work and (change.relative .. "/"):find("^src/") and "apply" or nil
  end,
})
