---The files and variables that `box:hide_secrets` keeps from a sandbox.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local process = require("sbx.core.process")
local user = require("sbx.user")

local M = {}

---Names, by their directory in the home.
local FILES = {
  [""] = [[.gnupg .pki .cert .minisign .aws .kube .azure .oci .pulumi .terraform.d
    .terraformrc .vault-token .boto .s3cmd .passwd-s3fs .git-credentials
    .git-credential-cache .netrc .docker .npmrc .yarnrc.yml .pypirc
    .claude.json.backup .password-store .1password .mozilla .thunderbird .var snap
    Mail .mutt .msmtprc .bash_history .zsh_history .python_history .psql_history
    .mysql_history .histfile .zhistory .sh_history .ash_history .sqlite_history
    .irb_history .gdb_history .rediscli_history .yarnrc .node_repl_history
    .viminfo .env .envrc .pgpass .my.cnf
    .Xauthority .mcp-auth .claude .claude.json .codex .copilot .gemini .qwen
    .aider.conf.yml]],
  [".aider"] = "oauth-keys.env",
  [".cache/huggingface"] = "token stored_tokens",
  [".cargo"] = "credentials credentials.toml",
  [".config"] = [[sops age gcloud doctl rclone helm gh hub glab-cli op Bitwarden mozilla
    google-chrome chromium BraveSoftware microsoft-edge vivaldi opera Slack discord
    Signal cursor goose crush github-copilot]],
  [".config/composer"] = "auth.json",
  [".config/containers"] = "auth.json",
  [".config/git"] = "credentials",
  [".config/zsh"] = ".zsh_history",
  [".gem"] = "credentials",
  [".gradle"] = "gradle.properties",
  [".local/share"] = "pki keyrings kwalletd opencode amp crush atuin",
  [".local/share/fish"] = "fish_history",
  [".m2"] = "settings.xml",
  [".pi/agent"] = "auth.json",
}

---Wherever these point is hidden too.
local POINTERS =
  [[KUBECONFIG AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE
  GNUPGHOME DOCKER_CONFIG GH_CONFIG_DIR CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS
  PASSWORD_STORE_DIR SOPS_AGE_KEY_FILE NPM_CONFIG_USERCONFIG XAUTHORITY CLAUDE_CONFIG_DIR CODEX_HOME
  COPILOT_HOME QWEN_HOME HISTFILE CARGO_HOME/credentials.toml CARGO_HOME/credentials
  GRADLE_USER_HOME/gradle.properties HF_HOME/token HF_HOME/stored_tokens]]

local set_of = paths.set_of

---A variable is a secret if one of the words between its underscores is one of these.
local SECRET_WORDS = set_of([[TOKEN SECRET PASSWORD PASSWD PASS PASSPHRASE CREDENTIAL CREDENTIALS
  CREDS TOKENS SECRETS SECRETKEY APIKEY AUTHTOKEN PAT WEBHOOK DSN PGPASSWORD SSHPASS]])
local ENDINGS = set_of("KEY KEYS AUTH PWD")
local SECRET_NAMES = set_of("AWS_ACCESS_KEY_ID BW_SESSION DOCKER_AUTH_CONFIG")

---These lead to programs outside. They hold no secret, so they go without a word.
local WAYS_OUT =
  set_of([[DBUS_SESSION_BUS_ADDRESS DISPLAY WAYLAND_DISPLAY XAUTHORITY SESSION_MANAGER
  TMUX TMUX_PANE STY ZELLIJ NVIM NVIM_LISTEN_ADDRESS VSCODE_IPC_HOOK_CLI VSCODE_GIT_IPC_HANDLE
  KITTY_LISTEN_ON WEZTERM_UNIX_SOCKET SWAYSOCK I3SOCK HYPRLAND_INSTANCE_SIGNATURE DOCKER_HOST
  CONTAINER_HOST GPG_AGENT_INFO WSL_INTEROP NOTIFY_SOCKET]])

local MAX_NAMED, MAX_FOLDERS = 4, 5
local HIDDEN = { kind = "hide", by_default = true }

---@param name string
---@param value string
---@return boolean
function M.is_secret(name, value)
  name = name:upper()
  for word in name:gmatch("[^_]+") do
    if SECRET_WORDS[word] and not (word == "TOKENS" and name:find("MAX_")) then
      return true
    end
  end
  return SECRET_NAMES[name]
    or ENDINGS[name:match("_(%a+)$") or ""]
    or name:find("API_KEY", 1, true) ~= nil
    or name:find("PRIVATE_KEY", 1, true) ~= nil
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

---In the project, hides only what git does not track. Git has the rest anyway, and would commit
---its absence.
---@param box sbx.Box
---@param path string
---@param is_tracked fun(path: string): boolean
---@return boolean spared something
local function hide_untracked(box, path, is_tracked)
  local spared, stat = is_tracked(path), fs.stat(path)
  local children = stat and stat.type == "directory" and fs.list(path) or {}
  for name in pairs(children) do
    spared = hide_untracked(box, path .. "/" .. name, is_tracked) or spared
  end
  box.rules[path] = not spared and HIDDEN or nil
  return spared
end

---Hides a path, and what a dotfile manager has linked into it.
---@param box sbx.Box
---@param path string
---@param via? string the hidden directory that has a link to it
local function hide_with_links(box, path, via)
  local real, project = box:resolve(path), box:project()
  if paths.within(box.home, real) or paths.within(real, "/dev") then
    return
  elseif not (project.git and paths.within(real, project.root) and real ~= project.root) then
    box.rules[real] = via and (box.rules[real] or { kind = "hide", by_default = true, via = via })
      or HIDDEN
  elseif hide_untracked(box, real, require("sbx.project").tracker(project)) then
    box:announce(("%s stays visible, since git tracks it in this project"):format(real))
  end
  local folders = { not via and real or nil }
  for index, folder in ipairs(folders) do
    for name, type in pairs(fs.list(folder, 100) or {}) do
      local child = folder .. "/" .. name
      local target = type == "symlink" and fs.stat(child, true)
      if
        target
        and target.uid == user.uid
        and (target.type == "directory" or target.type == "file" and target.mode & 64 == 0)
        and not paths.within(box.cwd, (box:resolve(child)))
      then
        hide_with_links(box, child, real)
      elseif type == "directory" and index == 1 and #folders < MAX_FOLDERS then
        folders[#folders + 1] = child
      end
    end
  end
end

---ssh gets a directory of its own, with what it needs to use the agent and to know its hosts.
---@param box sbx.Box
local function replace_ssh_directory(box)
  local ssh = box:resolve("~/.ssh")
  -- What is written there is lost, which someone who is promised a review would not expect.
  local scratch = box.confined or not box.keeping
  local function share(file)
    local source = paths.resolve(file)
    local stat = fs.stat(source)
    if stat and stat.type == "file" and paths.within(file, ssh) then
      box.rules[file] = { kind = "file", source = source }
    end
  end
  hide_with_links(box, ssh)
  local config = fs.read(ssh .. "/config") or ""
  for key in config:gmatch('[Ii]dentity[Ff]ile[ \t=]+"?([~/][^\r\n"]*)') do
    if not key:find("%.pub$") and not paths.within(box:resolve(key), ssh) then
      hide_with_links(box, key)
    end
  end
  if box.rules[ssh] ~= HIDDEN then
    return
  end
  for name, type in pairs(fs.list(ssh) or {}) do
    local path = ssh .. "/" .. name
    box.rules[ssh] = { kind = "hide", by_default = true, mode = scratch and 448 or nil }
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
  local in_home, rules = fs.list(box.home), box.rules
  for folder, names in pairs(FILES) do
    -- Most of these are absent, which one look at each directory shows.
    local is_there = folder ~= "" and (not in_home or in_home[folder:match("[^/]+")])
    local real = is_there and box:resolve("~/" .. folder)
      or folder == "" and box.home
      or paths.join(box.home, folder)
    local present = folder == "" and in_home or is_there and fs.list(real) or {}
    local prefix = paths.join(real, "")
    for name in names:gmatch("%S+") do
      if present[name] then
        hide_with_links(box, prefix .. name)
      else
        rules[prefix .. name] = HIDDEN
      end
    end
    for name in (user.has_moved_directories and names or ""):gmatch("%S+") do
      local moved = user.relocate(("~/%s/%s"):format(folder, name))
      if moved:sub(1, 1) == "/" then
        hide_with_links(box, moved)
      end
    end
  end
  for variable, file in POINTERS:gmatch("([%u_]+)(%S*)") do
    for path in (os.getenv(variable) or ""):gmatch("[^:]+") do
      hide_with_links(box, path .. file)
    end
  end
  replace_ssh_directory(box)
  withhold_variables(box)
end

return M
