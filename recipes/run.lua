-- Like exec, but the layer is a changeset, which outlives the command for review.
local sbx = require("sbx")

return sbx.recipe({
  extends = "exec",
  summary = "Run a command, then review and apply its changes",
  options = sbx.changeset_options,
  configure = function(box, args)
    box:changeset({ name = args.name, directory = args.upper, apply = args.apply })
  end,
})
