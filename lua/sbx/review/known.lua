---Paths that a review treats in a way of their own. "~" is the home.
local M = {}

---Histories, logs and caches. They get one line, and where the host changed one too, its stays.
M.noise = [[
  ~/.bash_history ~/.zsh_history ~/.histfile ~/.sh_history ~/.ash_history ~/.python_history
  ~/.node_repl_history ~/.psql_history ~/.mysql_history ~/.sqlite_history ~/.irb_history
  ~/.gdb_history ~/.local/share/fish/fish_history ~/.local/share/atuin ~/.local/share/zoxide ~/.z
  ~/.lesshst ~/.local/state/lesshst ~/.wget-hsts ~/.viminfo ~/.local/state/nvim ~/.zcompdump
  ~/.local/share/recently-used.xbel ~/.sudo_as_admin_successful ~/.xsession-errors
  ~/.cache ~/.npm/_cacache ~/.npm/_logs ~/.npm/_update-notifier-last-checked ~/.bun/install/cache
  ~/.cargo/registry ~/.cargo/.global-cache ~/.cargo/.package-cache ~/.gradle/caches
  ~/.config/go/telemetry /tmp/node-compile-cache /var/log /var/cache
]]

---What can run later by itself, and why.
M.live = {
  ["shell start-up"] = [[
    ~/.profile ~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_logout ~/.bash_aliases ~/.bashrc.d
    ~/.zshenv ~/.zprofile ~/.zshrc ~/.zlogin ~/.zlogout ~/.oh-my-zsh ~/.cshrc ~/.tcshrc ~/.kshrc
    ~/.config/fish ~/.config/zsh ~/.config/environment.d ~/.pam_environment ~/.cargo/env ~/.inputrc
    ~/.local/share/bash-completion ~/.config/direnv ~/.local/share/direnv
    /etc/profile /etc/profile.d /etc/bash.bashrc /etc/bashrc /etc/zsh /etc/environment
  ]],
  ["starts by itself"] = [[
    ~/.config/autostart ~/.config/systemd ~/.local/share/systemd ~/.local/share/dbus-1 ~/.xinitrc
    ~/.xprofile ~/.xsession ~/.xsessionrc ~/.local/share/applications ~/.config/mimeapps.list
    /etc/systemd /usr/lib/systemd/system /etc/init.d /etc/rc.local /etc/xdg/autostart /etc/crontab
    /etc/cron.d /etc/cron.daily /etc/cron.hourly /var/spool/cron /etc/udev/rules.d
    /etc/ld.so.preload
  ]],
  ["grants access"] = [[
    ~/.ssh/authorized_keys ~/.ssh/rc /etc/sudoers /etc/sudoers.d /etc/pam.d /etc/passwd /etc/shadow
  ]],
  ["can make a tool run programs"] = [[
    ~/.gitconfig ~/.config/git ~/.ssh/config ~/.vimrc ~/.vim ~/.config/nvim ~/.emacs ~/.emacs.d
    ~/.tmux.conf ~/.npmrc ~/.cargo/config.toml ~/.claude/settings.json ~/.codex/config.toml
  ]],
}

---Directories whose programs run by name, besides those on PATH now.
M.programs = "~/.local/bin ~/bin ~/.cargo/bin ~/go/bin ~/.bun/bin /usr/local/bin"

---Files in a project that tools run without being asked.
M.project_hooks = [[
  .envrc mise.toml .mise.toml .husky .githooks .pre-commit-config.yaml .nvim.lua .exrc
  .vscode/tasks.json .vscode/settings.json .vscode/mcp.json .devcontainer .cargo/config.toml
  .mcp.json .claude/settings.json .claude/settings.local.json .claude/hooks .codex .agents/plugins
  opencode.json opencode.jsonc .opencode .cursor/mcp.json .cursor/hooks.json .github/hooks
  .github/extensions .gemini/settings.json .qwen/settings.json .aider.conf.yml .amp/settings.json
  .amp/plugins crushrc .crushrc crush.json .crush.json .pi
]]

return M
