local sbx = require("sbx")

return sbx.agent({
  summary = "OpenAI Codex",
  program = "codex",
  -- Its background server installs a copy of itself, which would later run outside.
  arguments = { "-c", "features.daemon_auto_start=false" },
  install = "npm install -g @openai/codex",
  state = { "~/.codex" },
  moved_by = { CODEX_HOME = "~/.codex" },
  protected = {
    "~/.codex/config.toml",
    "~/.codex/hooks.json",
    "~/.codex/.env",
    "~/.codex/rules/",
    "~/.codex/plugins/",
    "~/.codex/packages/",
  },
  fresh = {
    "~/.codex/shell_snapshots/",
    "~/.codex/app-server-control/",
    "~/.codex/app-server-daemon/",
    "~/.codex/tmp/",
  },
  variables = { "OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN" },
  hosts = { "api.openai.com", "auth.openai.com", "chatgpt.com" },
  nesting = true,
})
