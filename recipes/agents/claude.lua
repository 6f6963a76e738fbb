local sbx = require("sbx")

return sbx.agent({
  summary = "Claude Code",
  program = "claude",
  install = "npm install -g @anthropic-ai/claude-code",
  state = { "~/.claude" },
  moved_by = { CLAUDE_CONFIG_DIR = "~/.claude" },
  protected = {
    "~/.claude/settings.json",
    "~/.claude/settings.local.json",
    "~/.claude/plugins/",
    "~/.claude/hooks/",
    "~/.claude/skills/",
    "~/.claude/commands/",
    "~/.claude/agents/",
    "~/.claude/local/",
    "~/.local/share/claude/",
  },
  fresh = {
    "~/.claude/shell-snapshots/",
    "~/.claude/session-env/",
    "~/.claude/remote/",
    "~/.claude/ide/",
  },
  variables = { "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN" },
  env = { DISABLE_AUTOUPDATER = "1" },
  hosts = {
    "api.anthropic.com",
    "mcp-proxy.anthropic.com",
    "platform.claude.com",
    "claude.com",
    "claude.ai",
  },
  -- ~/.claude.json mixes state with MCP commands, and is saved by renaming in the home. So
  -- sandboxes get one of their own inside ~/.claude, which Claude outside does not read.
  configure = function(box)
    local chosen = os.getenv("CLAUDE_CONFIG_DIR")
    if chosen then
      box:protect(chosen .. "/.claude.json")
    else
      box:env("CLAUDE_CONFIG_DIR", box.home .. "/.claude")
      box:seed("~/.claude/.claude.json", "~/.claude.json")
    end
  end,
})
