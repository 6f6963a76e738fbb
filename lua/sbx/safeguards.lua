---What holds under every recipe: no sandbox sees the store, or changes sbx's configuration or the
---policy that it runs under.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local user = require("sbx.user")

local M = {}

---Whether writes at `path` reach the host.
---@param box sbx.Box
---@param path string
---@return boolean
local function writes_through(box, path)
  local own = box.rules[path]
  local rule = own and own.kind == "bind" and own or box:rule_above(path)
  return rule ~= nil and rule.kind == "bind" and not rule.read_only
end
M.writes_through = writes_through

---@param box sbx.Box
---@param shown table<string, sbx.Rule> the rules that do not hide
---@param path string
---@param rule sbx.Rule
---@param is_ours? boolean a directory of sbx's, which must exist before it can be protected
---@return string real
local function guard(box, shown, path, rule, is_ours)
  local real, links = paths.resolve(path)
  box.protected[#box.protected + 1] = real
  for link in pairs(links) do
    box.protected[#box.protected + 1] = link
    if writes_through(box, link) then
      box.rules[link] = { kind = "pin" }
    end
  end
  for other, given in pairs(shown) do
    local exposes = rule.kind == "hide" or given.kind == "bind" and not given.read_only
    if exposes and paths.within(other, real) then
      local verb = rule.kind == "hide" and "see" or "change"
      problem.raise("no sandbox may %s %s, which belongs to sbx itself", verb, other)
    end
  end
  local through = writes_through(box, real)
  if through and is_ours then
    box:prepare(function()
      paths.make_private(real)
    end)
  end
  if through or rule.kind == "hide" then
    box.rules[real] = rule
  end
  return real
end

---@param box sbx.Box
---@param recipe sbx.Recipe
function M.add(box, recipe)
  local shown = {}
  for path, rule in pairs(box.rules) do
    if rule.kind ~= "hide" then
      shown[path] = rule
    end
  end
  guard(box, shown, user.store, { kind = "hide" }, true)
  if fs.stat(user.spare_store) then
    guard(box, shown, user.spare_store, { kind = "hide" })
  end
  guard(box, shown, user.config, { kind = "pin", read_only = true }, true)
  for _, ancestor in ipairs(recipe:lineage()) do
    if ancestor.file then
      guard(box, shown, ancestor.file, { kind = "pin", read_only = true })
    end
  end
  local rule, at = paths.nearest(box.rules, box.cwd)
  if rule and rule.kind == "hide" then
    problem.raise(
      "the working directory is in %s, which is hidden; start elsewhere, or add --show .",
      at
    )
  end
end

return M
