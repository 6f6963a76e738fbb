local sbx = require("sbx")

return sbx.agent({
  summary = "pi",
  program = "pi",
  install = "npm install -g @earendil-works/pi-coding-agent",
  state = { "~/.pi/agent" },
  moved_by = { PI_CODING_AGENT_DIR = "~/.pi/agent" },
  protected = {
    "~/.pi/agent/settings.json",
    "~/.pi/agent/mcp.json",
    "~/.pi/agent/models.json",
    "~/.pi/agent/extensions/",
    "~/.pi/agent/bin/",
    "~/.pi/agent/npm/",
    "~/.pi/agent/git/",
  },
  variables = { "providers" },
  hosts = { "providers" },
})
