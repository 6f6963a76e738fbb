---The files and variables that `box:hide_secrets` keeps from a sandbox.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local process = require("sbx.core.process")
local user = require("sbx.user")

local M = {}

local FILES = [[
  .gnupg .pki .cert .minisign .local/share/pki .config/sops .config/age
  .aws .kube .azure .oci .pulumi .terraform.d .terraformrc .vault-token .boto .s3cmd .passwd-s3fs
  .config/gcloud .config/doctl .config/rclone .config/helm
  .git-credentials .git-credential-cache .netrc .docker .config/gh .config/hub .config/glab-cli
  .config/git/credentials .config/containers/auth.json
  .npmrc .yarnrc.yml .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials
  .m2/settings.xml .gradle/gradle.properties .cache/huggingface/token
  .password-store .1password .config/op .config/Bitwarden .local/share/keyrings
  .local/share/kwalletd
  .mozilla .thunderbird .var snap Mail .mutt .msmtprc .config/mozilla .config/google-chrome
  .config/chromium .config/BraveSoftware .config/microsoft-edge .config/vivaldi .config/opera
  .config/Slack .config/discord .config/Signal
  .bash_history .zsh_history .python_history .psql_history .mysql_history .node_repl_history
  .local/share/fish/fish_history .viminfo .env .envrc .pgpass .my.cnf .Xauthority
  .mcp-auth .claude .claude.json .codex .copilot .gemini .qwen .pi/agent/auth.json .aider.conf.yml
  .aider/oauth-keys.env .config/cursor .config/goose .config/crush .local/share/opencode
  .local/share/amp .local/share/crush
]]

---Wherever these point is hidden too.
local POINTERS =
  [[KUBECONFIG AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE
  GNUPGHOME DOCKER_CONFIG GH_CONFIG_DIR CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS
  PASSWORD_STORE_DIR SOPS_AGE_KEY_FILE NPM_CONFIG_USERCONFIG XAUTHORITY CLAUDE_CONFIG_DIR CODEX_HOME
  COPILOT_HOME QWEN_HOME]]

local set_of = paths.set_of

---A variable is a secret if one of the words between its underscores is one of these.
local SECRET_WORDS = set_of([[TOKEN SECRET PASSWORD PASSWD PASS PASSPHRASE CREDENTIAL CREDENTIALS
  CREDS APIKEY AUTHTOKEN PAT WEBHOOK DSN PGPASSWORD]])
local SECRET_NAMES = set_of("AWS_ACCESS_KEY_ID BW_SESSION MYSQL_PWD DOCKER_AUTH_CONFIG")

---These lead to programs outside. They hold no secret, so they go without a word.
local WAYS_OUT =
  set_of([[DBUS_SESSION_BUS_ADDRESS DISPLAY WAYLAND_DISPLAY XAUTHORITY SESSION_MANAGER
  TMUX TMUX_PANE STY ZELLIJ NVIM NVIM_LISTEN_ADDRESS VSCODE_IPC_HOOK_CLI VSCODE_GIT_IPC_HANDLE
  KITTY_LISTEN_ON WEZTERM_UNIX_SOCKET SWAYSOCK I3SOCK HYPRLAND_INSTANCE_SIGNATURE DOCKER_HOST
  CONTAINER_HOST GPG_AGENT_INFO WSL_INTEROP NOTIFY_SOCKET]])

local MAX_NAMED = 4
local HIDDEN = { kind = "hide", by_default = true }

---@param name string
---@param value string
---@return boolean
function M.is_secret(name, value)
  name = name:upper()
  for word in name:gmatch("[^_]+") do
    if SECRET_WORDS[word] then
      return true
    end
  end
  return SECRET_NAMES[name]
    or name:sub(-4) == "_KEY"
    or name:sub(1, 11) == "OP_SESSION_"
    or name:sub(-17) == "CONNECTION_STRING"
    -- Without its proxy a command has no network at all.
    or value:find("://[^/@:]*:[^/@]+@") ~= nil and name:sub(-6) ~= "_PROXY"
end

---@param box sbx.Box
local function withhold_variables(box)
  local secrets = {}
  for _, entry in ipairs(process.environ()) do
    local name, value = entry:match("^([^=]+)=(.*)$")
    local is_secret = name and value ~= "" and M.is_secret(name, value)
    if (is_secret or WAYS_OUT[name]) and box.variables[name] == nil then
      box:env(name, false)
      secrets[#secrets + 1] = is_secret and name or nil
    end
  end
  box:announce(function()
    local names = {}
    for _, name in ipairs(secrets) do
      names[#names + 1] = box.variables[name] == false and name or nil
    end
    table.sort(names)
    local shown = table.concat(names, ", ", 1, math.min(#names, MAX_NAMED))
    local more = #names > MAX_NAMED and (" and %d more"):format(#names - MAX_NAMED) or ""
    return names[1] and ("withheld %s%s; pass one with --env NAME"):format(shown, more)
  end)
end

---Hides a path, and the files that a dotfile manager has linked into it.
---@param box sbx.Box
---@param path string
local function hide_with_links(box, path)
  local real = box:resolve(path)
  if paths.within(box.home, real) or real == "/dev/null" then
    return
  end
  box.rules[real] = HIDDEN
  for name, type in pairs(fs.stat(real) and fs.list(real) or {}) do
    local target = type == "symlink" and fs.stat(real .. "/" .. name, true)
    if target and target.type == "file" and target.uid == user.uid then
      box.rules[box:resolve(real .. "/" .. name)] = HIDDEN
    end
  end
end

---ssh gets a directory of its own, with what it needs to use the agent and to know its hosts.
---@param box sbx.Box
local function replace_ssh_directory(box)
  local ssh = box:resolve("~/.ssh")
  local function share(file)
    local source = paths.resolve(file)
    local stat = fs.stat(source)
    if stat and stat.type == "file" and paths.within(file, ssh) then
      box.rules[file] = { kind = "file", source = source }
    end
  end
  hide_with_links(box, ssh)
  for name, type in pairs(fs.list(ssh) or {}) do
    local path = ssh .. "/" .. name
    box.rules[ssh] = { kind = "hide", by_default = true, mode = 448 }
    if type == "directory" then
      box.rules[path] = { kind = "directory", mode = 448 } -- as for a ControlPath
    elseif
      name == "config"
      or name == "allowed_signers"
      or name:find("^known_hosts")
      or name:find("%.pub$")
    then
      share(path)
    end
  end
  for _, included in ipairs(box:ssh_includes(ssh .. "/config", ssh)) do
    share(included)
  end
end

---@param box sbx.Box
function M.hide(box)
  -- Most of these are absent, which one look at each directory shows.
  local listings, is_moved = {}, user.has_moved_directories
  for file in FILES:gmatch("%S+") do
    local folder, name = file:match("^(.-)/?([^/]+)$")
    local listing = listings[folder]
    if not listing then
      local real = box:resolve("~/" .. folder)
      listing = { real = real, names = fs.list(real) or {} }
      listings[folder] = listing
    end
    if listing.names[name] then
      hide_with_links(box, paths.join(listing.real, name))
    else
      box.rules[paths.join(listing.real, name)] = HIDDEN
    end
    local moved = is_moved and user.relocate("~/" .. file)
    if moved and moved:sub(1, 1) == "/" then
      hide_with_links(box, moved)
    end
  end
  for variable in POINTERS:gmatch("%S+") do
    for path in (os.getenv(variable) or ""):gmatch("[^:]+") do
      hide_with_links(box, path)
    end
  end
  replace_ssh_directory(box)
  withhold_variables(box)
end

return M
