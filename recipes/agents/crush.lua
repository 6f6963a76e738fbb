local sbx = require("sbx")

return sbx.agent({
  summary = "Crush",
  program = "crush",
  install = "npm install -g @charmland/crush",
  layered = { "~/.config/crush", "~/.local/share/crush" },
  variables = { "providers", "HYPER_API_KEY" },
  hosts = { "providers", "*.charm.land" },
})
