local sbx = require("sbx")

return sbx.agent({
  summary = "GitHub Copilot CLI",
  program = "copilot",
  install = "npm install -g @github/copilot",
  state = { "~/.copilot" },
  moved_by = { COPILOT_HOME = "~/.copilot" },
  protected = {
    "~/.copilot/settings.json",
    "~/.copilot/mcp-config.json",
    "~/.copilot/lsp-config.json",
    "~/.copilot/permissions-config.json",
    "~/.copilot/hooks/",
    "~/.copilot/extensions/",
    "~/.copilot/installed-plugins/",
    "~/.copilot/pkg/",
  },
  variables = { "COPILOT_GITHUB_TOKEN" },
  hosts = { "*.githubcopilot.com", "github.com", "api.github.com" },
})
