---The public names. Each is loaded when it is first used.
---@class sbx
---@field namespace sbx.namespace
---@field mount sbx.mount
---@field overlay sbx.overlay
---@field cgroup sbx.cgroup
---@field diff sbx.diff
---@field broker_options sbx.BrokerOptions
local sbx = { version = "0.2.0" }

local MODULES = {
  namespace = "sbx.namespace",
  mount = "sbx.mount",
  overlay = "sbx.overlay",
  cgroup = "sbx.cgroup",
  diff = "sbx.diff",
  broker_options = "sbx.brokers.options",
}

---Checks a recipe's definition. A recipe file returns the result.
---@type fun(definition: sbx.RecipeDefinition): sbx.Recipe
sbx.recipe = require("sbx.core.anchor")(require("sbx.recipe").define)

---Starts a live sandbox. `options` are those of the command line, and `cwd`.
---@type fun(recipe: string, options?: table<string, any>): sbx.Live?, string?, string?
sbx.open = require("sbx.core.anchor")(function(recipe, options)
  return require("sbx.live").open(recipe, options)
end)

---Makes the recipe for a coding agent.
---@type fun(definition: sbx.AgentDefinition): sbx.Recipe
sbx.agent = require("sbx.core.anchor")(function(definition)
  return require("sbx.agent").define(definition)
end)

---The options of a recipe that calls `box:changeset`.
sbx.changeset_options = require("sbx.options").changeset

return setmetatable(sbx, {
  __index = function(_, name)
    if not MODULES[name] then
      require("sbx.problem").mistake("there is no sbx.%s", name)
    end
    return (require(MODULES[name]))
  end,
})
