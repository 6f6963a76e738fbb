local sbx = require("sbx")

return sbx.agent({
  summary = "Cursor's agent",
  program = "cursor-agent",
  install = "see cursor.com/cli",
  state = { "~/.cursor", "~/.config/cursor" },
  moved_by = { CURSOR_CONFIG_DIR = "~/.cursor" },
  protected = {
    "~/.cursor/mcp.json",
    "~/.cursor/hooks.json",
    "~/.cursor/cli-config.json",
    "~/.cursor/extensions/",
  },
  variables = { "CURSOR_API_KEY", "CURSOR_AUTH_TOKEN" },
  hosts = { "*.cursor.sh", "cursor.com" },
})
