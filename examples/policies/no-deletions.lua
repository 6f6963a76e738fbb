-- Applies what a command adds to the project or edits there, and leaves deletions for you to see.
--
--     sbx recipe no-deletions.lua -- npx some-codemod
local sbx = require("sbx")

return sbx.recipe({
  extends = "run",
  summary = "Apply additions and edits, and ask about the rest",
  review = function(change, result)
    local is_work = change.relative and not change.path:find("/%.git$")
    return is_work and change.kind ~= "deleted" and result.code == 0 and "apply" or nil
  end,
})
