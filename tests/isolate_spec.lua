local World = require("tests.support.world")

-- Prints each of its arguments, as a command, that succeeds.
local TRY =
  [[try() { for command; do sh -c "$command" >/dev/null 2>&1 && echo "$command"; done; true; }; export -f try
]]

World.each_user("isolate", function(w)
  it("lets only the project and the temporary directories be written", function()
    local out = w:sh(TRY .. [[mkdir ~/other; t=$(mktemp -u); trap "rm -f $t /var$t" EXIT
      sbx isolate bash -c "try 'touch '{~/x,~/other/x,/usr/x,/x,/dev/shm/x} 'mount -t tmpfs none .' 'unshare -Urm mount -t tmpfs none .'
        touch here $t /var$t"; ls here $t /var$t | wc -l; ls -A ~/other]])
    assert.equal("touch /dev/shm/x\n3\n", out)
  end)

  it("refuses the home and /, and says how to go ahead", function()
    w:fails(125, "add: --writable .", "cd; sbx isolate true")
    w:fails(125, "will not make all of / writable", "cd /; sbx isolate true")
    assert.equal(
      "",
      (
        w:sh(
          "cd; mkdir .aws; touch .aws/k; sbx isolate --writable . sh -c 'touch f; ls .aws'; test -e f"
        )
      )
    )
  end)

  for where, setup in pairs({
    [""] = false,
    [", in a home with a mount"] = "mkdir -p ~/mnt; mount -t tmpfs none ~/mnt",
  }) do
    it("keeps caches warm for one recipe in one project, and off the host" .. where, function()
      local out, err = w:sh(
        [[mkdir -p ~/.cache ~/.local ~/other; echo host >~/.cache/a
        sbx isolate sh -c 'echo layer >>~/.cache/a; mkdir -p ~/.local/bin; echo 1 >~/.local/bin/planted'
        sbx isolate cat ~/.cache/a; (cd ~/other; sbx isolate cat ~/.cache/a); test ! -e ~/.local/bin
        sbx isolate --writable ~/.cache sh -c 'echo real >>~/.cache/a'; cat ~/.cache/a]],
        setup or nil
      )
      assert.equal("host\nlayer\nhost\nhost\nreal\n", out)
      assert.matches("installed only for this sandbox: ~/.local/bin/planted", err, 1, true)
    end)
  end

  it("makes a cache that is absent, and shows what the host puts there later", function()
    local out = w:sh(
      [[export CARGO_HOME= XDG_DATA_HOME=~/data; mkdir -p ~/data ~/.local
      sbx isolate mkdir -p ~/.npm/a ~/data/a ~/.local/lib/a; mkdir -p ~/.local/lib/b; sbx isolate ls ~/.local/lib]],
      "mkdir ~/mnt; mount -t tmpfs none ~/mnt"
    )
    assert.equal("a\nb\n", out)
  end)

  it("does not mask a secret that git tracks in the project", function()
    local _, err = w:sh(
      [[git init -q .; mkdir aws; echo 1 | tee npmrc aws/config >aws/credentials; git add npmrc aws/config
      ln -s project/npmrc ~/.npmrc; ln -s project/aws ~/.aws; sbx isolate sh -ec 'git diff --exit-code; test ! -s ~/.aws/credentials']]
    )
    assert.matches("npmrc stays visible", err)
  end)

  it("drops nothing that a review should hold", function()
    w:fails(125, "--review needs a project of its own", "sbx isolate --review --writable . true")
    w:fails(
      1,
      "Read-only",
      "mkdir ~/.ssh; touch ~/.ssh/{id,config}; sbx run --hide-secrets touch ~/.ssh/new"
    )
  end)

  it("gives a second sandbox another layer", function()
    local out = w:sh(
      [[read -r _ < <(exec sbx isolate sh -c 'touch ~/.npm/first; echo; exec sleep 99'); trap "kill $!" EXIT
      sbx isolate ls ~/.npm; sbx list | grep -c '^cache-isolate-project-']]
    )
    assert.equal("2\n", out)
  end)

  it("does not let an old copy shadow a program that the host has upgraded", function()
    local out = w:sh(
      [[sbx isolate sh -c 'mkdir ~/.local/bin; echo old >~/.local/bin/tool'
      mkdir -p ~/.local/bin; echo new | tee ~/.local/bin/other >~/.local/bin/tool; sbx isolate cat ~/.local/bin/{tool,other}]]
    )
    assert.equal("new\nnew\n", out)
  end)

  it("lists a layer with its size, and applies or discards it only by name", function()
    assert.matches(
      "\ncache%-isolate%-project%-%x+ +cache +%d +2 KiB ",
      (w:sh("sbx isolate sh -c 'head -c 2k /dev/zero >~/.cache/f'; sbx list"))
    )
    w:fails(1, "no changeset from this directory", "sbx apply")
    local out = w:sh([[name=$(ls ~/.local/state/sbx); sbx apply $name; wc -c <~/.cache/f
      sbx isolate touch ~/.cache/g; sbx discard $name; sbx isolate ls ~/.cache]])
    assert.equal("2048\nf\n", out)
  end)

  it("hides secrets, through links too, and those that the host makes meanwhile", function()
    local out = w:sh(
      TRY
        .. [[cd; mkdir -p .ssh .codex dots/aws .config; ln -s dots/aws .aws; ln -s gone .netrc
      touch .ssh/{id,id.pub,config,known_hosts} .codex/auth.json dots/aws/credentials dots/key .npmrc project/kube
      ln -s ../dots/key .ssh/linked; cd project
      (await ready; cd; mkdir .config/gcloud; touch .config/gcloud/k gone new; mv new .npmrc
        echo secret >project/new; mv project/new project/kube; sleep 0.3; touch project/go) &
      KUBECONFIG=$PWD/kube sbx isolate bash -c 'touch ready; until [ -e go ]; do sleep 0.01; done; cd
        try "cat "{.ssh/{id,id.pub,config,known_hosts,linked},.codex/auth.json,{.,dots/}aws/credentials,dots/key}
        try "cat "{.npmrc,.netrc,gone,.config/gcloud/k} "grep secret project/kube"'; ls]]
    )
    assert.equal("cat .ssh/id.pub\ncat .ssh/config\ncat .ssh/known_hosts\ngo\nkube\nready\n", out)
  end)

  it("hides a secret that the host makes with its directory, in a home that is writable", function()
    local out = w:sh(
      [[cd; mkfifo step
      sbx isolate --writable . sh -c 'echo; read x; cat .pi/agent/auth.json; ls .pi/agent' <>step >out &
      until [ -s out ]; do sleep 0.01; done
      mkdir -p .pi/agent; echo secret >.pi/agent/auth.json; sleep 1; echo >step; wait; cat out]]
    )
    assert.equal("\nauth.json\n", out)
  end)

  it("hides a path again when the host makes its directory anew", function()
    local out = w:sh(
      [[mkdir conf; echo old >conf/key; mkfifo ~/step
      sbx isolate --hide conf/key sh -c 'echo; read x; cat conf/key; ls conf' <>~/step >~/out &
      until [ -s ~/out ]; do sleep 0.01; done
      mv conf conf.old; mkdir conf; echo new >conf/key; sleep 1; echo >~/step; wait; cat ~/out]]
    )
    assert.equal("\nkey\n", out)
  end)

  it("checks the repository at the end, whatever the command has done to a watched path", function()
    w:sh([[git init -q; sbx isolate --hide l/m/k sh -c 'git init -q sub
        git -C sub config core.fsmonitor /bin/true; ln -s l l; sleep 0.3'
      test -z "$(git -C sub config core.fsmonitor)"]])
  end)

  it("ends the sandbox, and still checks the repository, if it can watch no more", function()
    local result = w:try(
      [[git init -q; unshare -Ur sh -c '
      echo 30 >/proc/sys/user/max_inotify_watches
      exec unshare --map-user=4242 --map-group=4242 "$@"' - sbx isolate --hide $(seq -s / 40) sh -c '
        git init -q sub; git -C sub config core.fsmonitor /bin/true; mkdir -p $(seq -s / 39); sleep 9']]
    )
    assert.equal(125, result.code)
    assert.matches("sub/.git/config aside.*cannot watch", result.err)
  end)

  it("says when --hide names nothing, or what git tracks", function()
    w:sh("git init -q; mkdir d e; touch a b d/f e/f; git add a d")
    local said = w:try("sbx isolate --hide a --hide b --hide d --hide e --hide typo true").err
    assert.equal("a d ", (said:gsub("[^\n]*\n", function(line)
      return line:match("git tracks .*/(%a+):") and line:match("/(%a+):") .. " " or ""
    end)))
    assert.matches("typo does not exist", said)
  end)

  it("withholds secret variables from every process, and says so in one line", function()
    for _, words in ipairs({ "isolate", "exec --hide-secrets", "run --hide-secrets" }) do
      local out, err = w:sh(
        ([[export GH_TOKEN=s3cret A_API_KEY=s3cret DB=pg://u:s3cret@h/d PASSED_TOKEN=yes TMUX=s3cret
        export SSL_CERT_FILE=/f TOKENIZERS_PARALLELISM=1; touch ~/.netrc
        sbx %s --env PASSED_TOKEN sh -c 'cat /proc/*/environ /proc/*/cmdline 2>&1 | grep -ac s3cre[t]; test ! -e ~/.netrc &&
          echo $PASSED_TOKEN $GIT_AUTHOR_NAME $SSL_CERT_FILE $TOKENIZERS_PARALLELISM']]):format(
          words
        )
      )
      assert.equal("0\nyes tester /f 1\n", out)
      assert.matches("^sbx: withheld A_API_KEY, DB, GH_TOKEN; pass one with %-%-env NAME\n", err)
    end
  end)

  for _, option in ipairs({ "", "--allow-nesting" }) do
    it("closes off the host's sockets, but not those made inside " .. option, function()
      local out = w:sh(
        ([[mkdir -p -m 700 /tmp/tmux-$UID /tmp/d
        for s in /tmp/s /tmp/d/s /tmp/tmux-$UID/default ~/s ~/project/s /tmp/agent; do
          read -r _ < <(exec probe listen $s); pids="$pids $!"; all="$all $s"; done; trap "kill $pids" EXIT
        SSH_AUTH_SOCK=/tmp/agent sbx isolate %s bash -c 'read -r _ < <(probe listen /tmp/own)
          for s in "$@" /tmp/own; do probe connect $s >/dev/null && echo $s; done' - $all]]):format(
          option
        ),
        "mount -t tmpfs none /tmp"
      )
      assert.equal("/tmp/agent\n/tmp/own\n", out)
    end)
  end

  it("explains docker, podman and virsh, and lets an engine's socket in on request", function()
    w:fails(1, "--allow-docker", "sbx isolate docker ps")
    w:fails(1, "--allow-podman", "sbx isolate podman ps")
    w:fails(1, "libvirt", "sbx isolate virsh list")
    w:fails(
      125,
      "there is no socket at /gone",
      "DOCKER_HOST=unix:///gone sbx isolate --allow-docker true"
    )
    local out = w:sh(
      [[mkdir ~/.docker; touch ~/.docker/config.json; read -r _ < <(exec probe listen ~/engine); trap "kill $!" EXIT
      DOCKER_HOST=unix://$HOME/engine sbx isolate --allow-docker sh -c 'probe connect ${DOCKER_HOST#unix://}; ls ~/.docker /run/sbx/bin | grep -v :'
      CONTAINER_HOST=unix://$HOME/engine sbx isolate --allow-podman probe connect ~/engine]]
    )
    assert.equal("ok\npodman\nvirsh\n\nconfig.json\nok\n", out)
  end)

  it("holds the project's changes with --review", function()
    local out = w:sh(
      [[git init -q .; sbx isolate --review sh -c 'touch f ~/.cache/g; git config core.pager x'; ls; sbx status]]
    )
    assert.matches("^In ~/project.*\n  %+ f\n.*runs later: git settings\n$", out)
  end)
end)

World.each_user("git under isolate", function(w)
  before_each(function()
    w:sh("git init -q -b main .; mkdir sub; touch sub/a; git add .; git commit -qm first")
  end)
  local COMMIT =
    "sbx isolate sh -c 'date >>f; git add f; git commit -qm inside'; git log -1 --format=%s"

  it("commits from a subdirectory, a linked work tree and a submodule", function()
    local out = w:sh(
      ([[(cd sub; X); git worktree add -q ~/linked; (cd ~/linked; X)
      git -c protocol.file.allow=always submodule -q add ~/linked mod; (cd mod; X)]]):gsub(
        "X",
        { X = COMMIT }
      ) .. ""
    )
    assert.equal(("inside\n"):rep(3), out)
  end)

  it("grants nothing for a forged .git file", function()
    w:fails(
      1,
      "Read-only",
      "mkdir ~/forged; cd ~/forged; echo gitdir: ~/project/.git >.git; sbx isolate touch ~/project/.git/x"
    )
  end)

  it(
    "switches and rebases across a tracked .envrc, and keeps an untracked one read-only",
    function()
      local out, err = w:sh(
        TRY
          .. [[echo 1 >.envrc; git add .; git commit -qm one; git switch -qc side
      echo 2 >.envrc; git commit -qam two; git switch -q main; git commit -qm more --allow-empty
      mkdir .vscode; echo {} | tee .mcp.json >.vscode/tasks.json
      sbx isolate bash -ec 'git switch -q side; git rebase -q main; cat .envrc; git status -s -uno; touch mise.toml
        try "echo x >.mcp.json" "rm .mcp.json" "mv .vscode v" "echo x >.vscode/tasks.json"']]
      )
      assert.equal("2\n", out)
      assert.equal("sbx: check these before a tool runs them: .envrc, mise.toml (new)\n", err)
    end
  )

  it("lets no hook, setting or redirection take effect on the host", function()
    local before = w:sh("git config --local -l")
    local out, err = w:sh(
      TRY
        .. [[sbx isolate bash -c 'try "touch .git/hooks/pre-commit" "mv .git x" "mv .git/hooks x" "rm .git/config"
      git config core.fsmonitor "touch ~/ran"; git config core.hooksPath .; git config remote.x.url "ext::sh -c x"
      echo ../evil >.git/commondir; while [ -e .git/commondir ]; do sleep 0.01; done
      git init -q ../project/sub; cp .git/HEAD HEAD']]
        .. "; test ! -e HEAD; git status -s >/dev/null; test ! -e ~/ran"
    )
    assert.equal("", out)
    assert.equal(before, (w:sh("git config --local -l")))
    assert.matches("not kept in .*: core.fsmonitor, core.hookspath, remote.x.url", err)
    w:sh(
      "sbx isolate --allow-git-settings sh -c 'touch .git/hooks/x; git config core.pager x'; git config core.pager"
    )
  end)

  it("disarms a repository that the sandbox makes, even if sbx is killed", function()
    local out = w:sh(
      [[mkdir ~/new; cd ~/new; read -r _ < <(exec sbx isolate sh -c 'git init -q; git config core.pager x
      git config user.name kept; touch .git/hooks/pre-commit; mkdir a; ln -s .git a/.git; echo; exec sleep 99')
      kill -KILL $!; until git config user.name >/dev/null && ! git config core.pager >/dev/null; do sleep 0.01; done
      gone '^sbx isolate'; test ! -e .git/hooks/pre-commit; git config user.name]]
    )
    assert.equal("kept\n", out)
  end)

  it("protects a repository below the top, and a rebase's list of commands", function()
    local out = w:sh(
      TRY
        .. [[git init -q vendor/lib; sbx isolate bash -c 'try "touch vendor/lib/.git/hooks/x"
      git -C vendor/lib config core.pager x; mkdir .git/rebase-merge; echo exec x >.git/rebase-merge/git-rebase-todo'
      test ! -e .git/rebase-merge/git-rebase-todo; git -C vendor/lib config core.pager || true]]
    )
    assert.equal("", out)
  end)

  it("still protects the configuration after the host rewrites it", function()
    local out = w:sh([[(await ready; git config user.name host; touch go) &
      sbx isolate sh -c 'touch ready; until [ -e go -a -L .git/config ]; do sleep 0.01; done; git config core.pager x'
      git config user.name; git config core.pager || true]])
    assert.equal("host\n", out)
  end)
end)

World.each_user("ssh under isolate", function(w)
  it("signs, pushes and fetches through the agent, with the user's configuration", function()
    -- ssh finds the home through the account, not through HOME.
    local setup =
      [[sed "s|^\(tester:.*::\)[^:]*|\1$HOME|" /etc/passwd >$BASE/passwd; mount --bind $BASE/passwd /etc/passwd]]
    local out = w:sh(
      [[mkdir -m 700 ~/.ssh; cd ~/.ssh; for key in id host; do ssh-keygen -qt ed25519 -N '' -f $key; done
      printf 'Host server\n HostName 127.0.0.1\n Port 2222\n IdentityFile ~/.ssh/id\n IdentitiesOnly yes\n' >config
      echo "[127.0.0.1]:2222 $(cat host.pub)" >known_hosts
      /usr/sbin/sshd -D -f /dev/null -h $PWD/host -o ListenAddress=127.0.0.1:2222 -o StrictModes=no -o PidFile=none \
        -o AuthorizedKeysFile=$PWD/id.pub & server=$!
      eval "$(ssh-agent -s)" >/dev/null; trap "kill $server $SSH_AGENT_PID" EXIT; ssh-add -q id
      socat -u /dev/null TCP:127.0.0.1:2222,retry=500,interval=0.02
      cd ~/project; git init -q -b main .; git init -q --bare ~/remote; git config gpg.format ssh; git config user.signingkey ~/.ssh/id.pub
      sbx isolate sh -ec 'test ! -e ~/.ssh/id; git remote add origin server:remote; git commit -q -S -m one --allow-empty
        git push -qu origin main; git commit -qm two --allow-empty; git push -q; git fetch -q'
      git -C ~/remote log --format=%s main; git cat-file commit HEAD~ | grep -c 'BEGIN SSH SIG'; git rev-parse --abbrev-ref @{u}]],
      setup
    )
    assert.equal("two\none\n1\norigin/main\n", out)
  end)

  it("lets bubblewrap run inside only with --allow-nesting", function()
    local inner = " bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all echo nested"
    assert.equal("nested\n", (w:sh("sbx isolate --allow-nesting" .. inner)))
    w:fails(1, "bwrap", "sbx isolate" .. inner)
  end)
end, { World.tester })

World.each_user("agent recipes", function(w)
  -- A stand-in that runs its last argument.
  local function install(program)
    w:sh(
      ([[mkdir -p ~/tools; printf '#!/bin/bash\neval "${!#}"' >~/tools/%s; chmod +x ~/tools/*]]):format(
        program
      )
    )
    w.env.PATH = w.home .. "/tools:" .. w.env.PATH
  end

  for agent in
    ("aider amp claude codex copilot crush cursor gemini goose opencode pi qwen"):gmatch("%S+")
  do
    it(agent .. " starts with no state yet, and says how to get a missing program", function()
      local hidden = "PATH="
        .. World.scratch
        .. "/bin sbx "
        .. agent
        .. "; code=$?; ls -A ~; exit $code"
      assert.equal("project\n", w:fails(127, "Install it, outside the sandbox", hidden).out)
      install(agent == "cursor" and "cursor-agent" or agent)
      assert.equal(
        "--resume\n",
        (
          w:sh(
            "sbx "
              .. agent
              .. " --timeout 60 --resume 'touch ~/.mcp-auth/t; echo ${@: -2:1}'; test -e ~/.mcp-auth/t"
          )
        )
      )
    end)
  end

  it(
    "keep state and logins, with other agents' hidden, and their own hooks out of reach",
    function()
      install("claude")
      local out = w:sh(TRY .. [[mkdir ~/.codex; touch ~/.codex/auth.json; echo host >~/.claude.json
      export ANTHROPIC_API_KEY=mine OPENAI_API_KEY=other
      sbx claude 'cd $CLAUDE_CONFIG_DIR; cat .claude.json; mkdir .claude.json.lock; echo saved >tmp; mv tmp .claude.json
        echo hook >settings.json; echo login >.credentials.json; echo x >shell-snapshots/s; echo $ANTHROPIC_API_KEY$OPENAI_API_KEY
        try "touch plugins/x" "mv plugins p" "mv ~/.claude ~/c" "mv .credentials.json settings.json" "cat ~/.codex/auth.json"'
      sbx claude --review 'cd ~/.claude; cat .claude.json settings.json'
      cd ~/.claude; cat settings.json .credentials.json ../.claude.json; ls shell-snapshots]])
      assert.equal("host\nmine\nsaved\nhook\n{}\nlogin\nhost\n", out)
      assert.matches("`sbx claude --review`", select(2, w:sh("sbx run claude true")), 1, true)
    end
  )

  it("protect a script that the settings name", function()
    install("claude")
    w:fails(
      1,
      "Read-only",
      [[mkdir ~/.claude; touch ~/.claude/line.sh
      echo '{"statusLine": {"command": "~/.claude/line.sh"}}' >~/.claude/settings.json; sbx claude 'touch ~/.claude/line.sh']]
    )
  end)

  it("see their own files behind a dotfile manager's links, which others do not", function()
    install("gemini")
    local out = w:sh(
      TRY
        .. [[mkdir ~/.gemini ~/dots; echo mine >~/dots/notes; ln -s ../dots/notes ~/.gemini/notes
      sbx gemini 'cat ~/.gemini/notes; try "mv ~/.gemini/tmp ~/.gemini/t"'
      sbx isolate bash -c 'try "cat ~/dots/notes"'; sbx isolate --show ~/.gemini cat ~/.gemini/notes]]
    )
    assert.equal("mine\nmine\n", out)
  end)

  it("can be added with one file", function()
    install("mine")
    w:sh([[mkdir -p ~/.config/sbx/recipes/agents
      echo 'return require("sbx").agent({ program = "mine", state = { "~/.mine" } })' >~/.config/sbx/recipes/agents/mine.lua
      sbx mine 'touch ~/.mine/history'; test -e ~/.mine/history]])
  end)

  it("take isolate's command line through a link", function()
    install("codex")
    assert.matches("Agents: aider amp claude codex ", w:try("isolate").out)
    assert.matches("^namespaces .* network ", (w:sh("ISOLATE_DEBUG=1 isolate --no-network codex")))
    local out = w:sh(
      [[mkdir ~/a ~/b ~/.aws; touch ~/.aws/k
      ISOLATE_WRITABLE="$HOME/a ~/b" ISOLATE_MASK_ALLOW='.aws ~/.kube' isolate codex -v 'touch ~/{a,b}/f; ls ~/.aws; echo ${@: -2:1}'; ls ~/b]]
    )
    assert.equal("k\n-v\nf\n", out)
    w:fails(1, "no agent or flag is named 'nothing'", "isolate nothing")
  end)
end, { World.tester })
