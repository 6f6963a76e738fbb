local sbx = require("sbx")

return sbx.agent({
  summary = "Qwen Code",
  program = "qwen",
  install = "npm install -g @qwen-code/qwen-code",
  state = { "~/.qwen" },
  moved_by = { QWEN_HOME = "~/.qwen" },
  protected = {
    "~/.qwen/settings.json",
    "~/.qwen/.env",
    "~/.qwen/extensions/",
    "~/.qwen/commands/",
  },
  variables = {
    "providers",
    "DASHSCOPE_API_KEY",
    "BAILIAN_CODING_PLAN_API_KEY",
    "BAILIAN_TOKEN_PLAN_API_KEY",
  },
  hosts = { "providers", "*.dashscope.aliyuncs.com", "*.maas.aliyuncs.com" },
})
