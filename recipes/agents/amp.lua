local sbx = require("sbx")

return sbx.agent({
  summary = "Amp",
  program = "amp",
  install = "npm install -g @ampcode/cli",
  state = { "~/.local/share/amp", "~/.local/state/amp" },
  layered = { "~/.config/amp", "~/.amp" },
  variables = { "AMP_API_KEY" },
  env = { AMP_SKIP_UPDATE_CHECK = "1" },
  hosts = { "ampcode.com", "*.ampcode.com", "production.ampworkers.com" },
})
