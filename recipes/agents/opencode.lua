local sbx = require("sbx")

return sbx.agent({
  summary = "opencode",
  program = "opencode",
  install = "npm install -g opencode-ai",
  state = { "~/.local/share/opencode", "~/.local/state/opencode" },
  layered = { "~/.config/opencode" },
  protected = { "~/.local/share/opencode/bin/" },
  variables = { "providers", "OPENCODE_API_KEY" },
  env = { OPENCODE_DISABLE_AUTOUPDATE = "1" },
  hosts = { "providers", "opencode.ai", "*.opencode.ai", "models.dev" },
})
