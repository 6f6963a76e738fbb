local brokers = require("sbx.brokers.options")

return require("sbx").recipe({
  extends = "exec",
  options = brokers,
  configure = function(box, args)
    box:writable(".")
    box:hide("~/.aws")
    box:hide("~/.kube")
    brokers.configure(box, args)
  end,
})
