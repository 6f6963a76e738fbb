---What a recipe's `review` says of each change.
local problem = require("sbx.problem")

local M = {}

---@param changes sbx.Changes
---@param recipe sbx.Recipe
---@param result sbx.Outcome
---@return table<string, "apply"|"discard"> verdicts by path
---@return table<string, true> given the kinds among them
function M.ask(changes, recipe, result)
  local lineage, verdicts, given, skip_until = recipe:lineage(), {}, {}, 0
  for node, path in changes:walk(0, not recipe:has("review")) do
    local name, after, _, type = changes.diff:node(node)
    local change = node >= skip_until and changes:change(node)
    if node >= skip_until and name == ".git" and type == "directory" then
      skip_until = after
      change = change
        or { path = path, relative = changes:relative(path), kind = "modified", type = type }
    end
    for index = change and #lineage or 0, 1, -1 do
      local ancestor, ok, verdict = lineage[index], true, nil ---@type sbx.Recipe, boolean, any
      if ancestor.review and not verdicts[path] then
        ok, verdict = xpcall(ancestor.review, problem.locate, change, result)
      end
      if not ok then
        problem.throw(verdict)
      elseif verdict and verdict ~= "apply" and verdict ~= "discard" then
        problem.raise(
          '%s:%d: review must return "apply", "discard" or nil, not %s',
          ancestor.file,
          debug.getinfo(ancestor.review, "S").linedefined,
          verdict
        )
      elseif verdict then
        verdicts[path], given[verdict] = verdict, true
      end
    end
  end
  return verdicts, given
end

---Selects the changes that have one verdict, or with `on` false leaves them out.
---@param changes sbx.Changes
---@param verdicts table<string, string>
---@param wanted string
---@param on boolean
function M.mark(changes, verdicts, wanted, on)
  for node, path in changes:walk(0, not next(verdicts)) do
    if verdicts[path] == wanted then
      changes.diff:select(node, on, not path:find("/%.git$"))
    end
  end
end

---@param changes sbx.Changes
---@param recipe sbx.Recipe
---@param result sbx.Outcome
function M.leave_out_discarded(changes, recipe, result)
  M.mark(changes, M.ask(changes, recipe, result), "discard", false)
end

return M
