local sbx = require("sbx")

return sbx.agent({
  summary = "Gemini CLI",
  program = "gemini",
  install = "npm install -g @google/gemini-cli",
  state = { "~/.gemini" },
  moved_by = { GEMINI_CLI_HOME = "~" },
  protected = {
    "~/.gemini/settings.json",
    "~/.gemini/trustedFolders.json",
    "~/.gemini/.env",
    "~/.gemini/extensions/",
    "~/.gemini/commands/",
    "~/.gemini/policies/",
  },
  fresh = { "~/.gemini/tmp/bin/" },
  variables = { "GEMINI_API_KEY", "GOOGLE_API_KEY" },
  hosts = {
    "generativelanguage.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "oauth2.googleapis.com",
    "www.googleapis.com",
  },
})
