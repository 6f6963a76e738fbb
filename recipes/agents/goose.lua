local sbx = require("sbx")

return sbx.agent({
  summary = "goose",
  program = "goose",
  install = "see the releases of block/goose on GitHub",
  state = { "~/.config/goose", "~/.local/share/goose", "~/.local/state/goose" },
  protected = { "~/.config/goose/config.yaml" },
  variables = { "providers" },
  env = { GOOSE_DISABLE_KEYRING = "1" },
  hosts = { "providers" },
})
