local sbx = require("sbx")

return sbx.agent({
  summary = "Aider",
  program = "aider",
  install = "pipx install aider-chat",
  state = { "~/.aider" },
  protected = { "~/.aider/oauth-keys.env" },
  show = { "~/.aider.conf.yml" },
  variables = { "providers" },
  hosts = { "providers" },
})
