local World = require("tests.support.world")
local json = require("dkjson")

-- The changes as "KIND PATH" lines, relative to the project where they are in it.
local function listed(w, name)
  local lines = {}
  for index, change in ipairs(json.decode((w:sh("sbx status --json " .. (name or "")))).changes) do
    lines[index] = change.kind .. " " .. (change.relative or change.path:gsub(".*/home/", "~/"))
  end
  return lines
end

World.each_user("run without a terminal", function(w)
  it("saves under the command's name, with the time if that is taken, and says where", function()
    local _, err = w:sh("sbx run touch a; sbx run /bin/touch b; test ! -e a")
    assert.matches("kept 1 change in " .. w.home .. "/.local/state/sbx/touch\n", err, 1, true)
    assert.matches("/sbx/touch%-%d+%-%d+\n", err)
    assert.same({ "added b" }, listed(w))
    assert.equal("\n", (w:sh("cat ~/.local/state/sbx/touch$PWD/a; echo")))
    assert.matches("\ntouch +pending +1 ", (w:sh("sbx list")))
    assert.equal(2, #json.decode((w:sh("sbx list --json"))).changesets)
  end)

  it("keeps nothing when bytes, modes and owners are as they were", function()
    local out, err = w:sh(
      [[mkdir d; echo 1 >d/f
      sbx run sh -c 'touch d/f; cp d/f g; mv g d/f; mkdir t; rmdir t'; ls -A ~/.local/state/sbx]]
    )
    assert.same({ "", "sbx: no changes\n" }, { out, err })
  end)

  it("keeps the changes of a command that failed, timed out, or whose sbx was killed", function()
    w:fails(3, "kept 1 change", "sbx run --apply sh -c 'touch a; exit 3'")
    w:fails(124, "kept 1 change", "sbx run --timeout 1 sh -c 'touch b; sleep 9'")
    w:sh([[read -r _ < <(exec sbx run --name k sh -c 'echo 1 >c; echo; sleep 9'); kill -KILL $!]])
    assert.same({ "added c" }, listed(w, "k"))
    assert.equal("c\n", (w:sh("sbx apply k; ls")))
  end)

  it("resumes by --name and by --upper, and refuses a second run at once", function()
    for _, option in ipairs({ "--name n", "--upper ./kept/" }) do
      local run = "sbx run " .. option
      assert.equal(
        "1\n2\n",
        (
          w:sh(
            ("%s sh -c 'echo 1 >f'; %s sh -c 'echo 2 >>f; cat f; test ! -e kept/.sbx'"):format(
              run,
              run
            )
          )
        )
      )
      w:fails(
        125,
        "is in use",
        ([[read -r _ < <(exec %s sh -c 'echo; sleep 9'); trap "kill $!" EXIT; %s true]]):format(
          run,
          run
        )
      )
    end
    assert.same({ "added f" }, listed(w, "kept"))
  end)

  it("takes no directory that has other files for a changeset", function()
    w:sh("mkdir mine; touch mine/f")
    w:fails(125, "has files but is not a changeset", "sbx run --upper mine true")
    w:fails(1, "is not a changeset", "sbx discard mine")
    assert.equal("f\n", (w:sh("ls -A mine")))
  end)

  it("applies the project with --apply, and all with --apply=all", function()
    assert.equal("a\n", (w:sh("sbx run --apply touch a ~/b; ls; test ! -e ~/b")))
    assert.same({ "added ~/b" }, listed(w))
    w:sh("sbx run --apply=ALL touch ~/c; test -e ~/c")
    w:fails(
      125,
      "f: the host changed it too",
      [[mkdir out; echo 0 >f
      (await out/go; echo host >f; touch out/done) &
      sbx run --writable out --apply sh -c 'echo 1 >f; touch out/go; until [ -e out/done ]; do :; done']]
    )
  end)

  it("asks a recipe's review function about each change", function()
    World.write(
      w.home .. "/p.lua",
      [[return require("sbx").recipe({ extends = "run", review = function(change, result)
      assert(result.code == 0 and change.kind == "added" and change.type == "file")
      return change.path:match("%.o$") and "discard" or change.relative == "a.c" and "apply" or nil
    end })]]
    )
    assert.equal("a.c\n", (w:sh("sbx recipe ~/p.lua touch a.c a.o notes; ls")))
    assert.same({ "added notes" }, listed(w))
  end)

  it("records changes beside a mount, and as root in / and in a renamed directory", function()
    local setup = "mkdir -p ~/mnt; mount -t tmpfs none ~/mnt; chown $OWNER ~/mnt"
    local out = w:sh(
      [[echo 1 >~/.loose; echo 1 >~/gone; mkdir -p d/e; echo 1 >d/e/f
      sbx run --apply=all sh -c 'echo 2 >>~/.loose; rm ~/gone; touch ~/new ~/mnt/new; mv d moved'
      cat ~/.loose moved/e/f; ls ~ ~/mnt . | grep -v : | xargs]],
      setup
    )
    assert.equal("1\n2\n1\nmoved mnt new project new\n", out)
    if w.is_root and not World.in_vm then -- whose / is read-only
      w:sh("sbx run mkdir /sbx-spec")
      assert.same({ "added /sbx-spec" }, listed(w))
    end
  end)
end)

World.each_user("a changeset", function(w)
  it("lists what is below a deleted or remade directory, and applies a part", function()
    w:sh([[mkdir -p d/e r; touch d/e/f d/g r/old; sbx run sh -c 'rm -r d r; mkdir r; touch r/new']])
    local all =
      { "deleted d", "deleted d/e", "deleted d/e/f", "deleted d/g", "added r/new", "deleted r/old" }
    assert.same(all, listed(w))
    assert.equal(
      "d d/e d/e/f r r/new r/old\n",
      (w:sh("sbx apply -- d/g ./r/new; find * | sort | xargs"))
    )
    w:sh("sbx discard -- d/e/f")
    assert.same({ "deleted r/old" }, listed(w))
    assert.equal(1, w:try("sbx status --exit-code").code)
    w:fails(1, "has no change at", "sbx apply -- d")
    w:sh("sbx apply; sbx status --exit-code")
  end)

  it("shows odd names safely, and gives them to JSON by the documented rule", function()
    w:sh([[sbx run touch -- $'a\nb' $'\e[2J' -x $'\xff' .wh.y $'\u202e']])
    local shown = w:sh("sbx status")
    assert.not_matches("[\27\255]", shown)
    assert.matches("+ a\\nb\n", shown, 1, true)
    assert.matches("+ \\xe2\\x80\\xae\n", shown, 1, true)
    local check = [[import json, os, sys
print(sorted(os.fsencode(c["relative"]) for c in json.load(sys.stdin)["changes"]) == sorted(os.listdir(b".")))]]
    local script = "sbx status --json >~/json; sbx apply; python3 -c "
      .. World.quote(check)
      .. " <~/json"
    assert.equal("True\n", (w:sh(script)))
  end)

  it("gives a patch that git applies", function()
    local edit =
      [[sh -c 'echo 2 >>a; rm gone; chmod +x a; ln -s a link; head -c 99 /bin/sh >bin; touch "s p" é; mkfifo ~/f']]
    local out = w:sh([[git init -q .; echo 1 >a; echo 1 >gone; sbx run ]] .. edit .. [[

      sbx diff | git apply; cat a link; test -x a; cmp -n 99 bin /bin/sh; ls | xargs]])
    assert.equal("1\n2\n1\n2\na bin link s p é\n", out)
  end)

  for what, host in pairs({
    ["edited the file"] = { "echo host >>f", "f: the host changed it too" },
    ["edited it and put its time back"] = {
      "cp -p f ~/t; echo 9 >f; touch -r ~/t f",
      "f: the host changed",
    },
    ["deleted it"] = { "rm f", "f: the host deleted it" },
    ["made the same new file"] = { "echo host >p/new", "p/new: the host changed it too" },
    ["added to a deleted directory"] = { "touch d/more", "d/more: the host changed it too" },
    ["added to a remade directory"] = { "touch r/more", "r/more: the host changed it too" },
    ["replaced a parent by a link"] = { "mv p ~/q; ln -s ~/q p", "p: the host removed, replaced" },
  }) do
    it("conflicts when the host " .. what, function()
      w:sh(
        [[mkdir d p r; echo 1 >f; touch d/f
        sbx run --name c sh -c 'echo 2 >f; rm -r d r; mkdir r; touch r/x p/new other'; sleep 0.02; ]]
          .. host[1]
      )
      local before = w:snapshot(w.project)
      w:fails(1, host[2], "sbx apply")
      assert.equal(before, w:snapshot(w.project))
      w:sh(
        "sbx apply c other; test -e other; sbx undo; sbx apply --force; test -e p/new -a ! -e d; sbx undo"
      )
      assert.equal(before, w:snapshot(w.project))
      w:fails(1, "conflict", "sbx apply")
    end)
  end

  it("does not conflict with the host's other work, or with an edit between two runs", function()
    w:sh(
      [[mkdir d; echo 1 | tee d/f >d/g; sbx run --name c sh -c 'echo 2 >d/f'
      touch d/other; chmod 750 d; echo host >d/g; sbx run --name c sh -c 'echo more >>d/g'; sbx apply]]
    )
    assert.equal("2\nhost\nmore\n750\n", (w:sh("cat d/f d/g; stat -c %a d")))
  end)

  it("joins a directory that both sides have made", function()
    assert.equal(
      "a\nb\n",
      (w:sh("sbx run sh -c 'mkdir out; touch out/a'; mkdir out; touch out/b; sbx apply; ls out"))
    )
  end)

  it(
    "conflicts with a directory that the host renames into place, during the run or later",
    function()
      local function conflicts(name)
        return (
          w:sh(
            "sbx status --json "
              .. name
              .. [[ | grep conflict | grep -o 'relative": "[^"]*' | cut -d'"' -f3 | xargs]]
          )
        )
      end
      w:sh([[mkdir v1 v2; for f in v1/f v1/g v2/f v2/g; do echo $f >$f; done; mkfifo ~/step
      sbx run --name a sh -c 'mkdir out; echo a >out/f; echo a >out/a'; sleep 0.03
      sbx run --name later sh -c 'mkdir out; echo b >out/f; echo b >out/b'
      sbx run --name during sh -c 'mkdir out; echo c >out/f; echo c >>v1/f; rm v1/g; echo; read x' \
        <>~/step >~/out &
      until [ -s ~/out ]; do sleep 0.01; done; sleep 0.03
      sbx apply a; touch out/new; mv v1 v0; mv v2 v1; echo >~/step; wait]])
      assert.matches("out/f .*v1/f v1/g\n$", conflicts("during"))
      assert.equal("out/f\n", conflicts("later"))
      assert.equal("a\nb\nf\nnew\n", (w:sh("sbx apply later --force 2>/dev/null; ls out")))
    end
  )

  it(
    "is not taken for the newest when that is outside the store, nor discarded with strays",
    function()
      w:sh(
        "sbx run --name kept touch a; sbx run --upper ~/up touch b; sleep 0.03; echo x >~/up/notes"
      )
      assert.matches("outside the store, in /.*/up\n", w:try("sbx discard").err)
      assert.matches("up/notes was put there after", w:try("sbx discard ~/up").err)
      if w.user.uid ~= 0 then
        assert.matches("up/notes was put", w:try("sbx run --upper ~/up true; sbx discard ~/up").err)
      end
      assert.matches("kept has no change at", w:try("sbx status kept typo").err)
      assert.matches("removed kept", w:try("mv ~/up/notes .; sbx discard ~/up; sbx discard").err)
    end
  )

  it("does not conflict when the host unpacks other files over the project", function()
    w:sh([[mkdir -p src/deep ~/stage/src/deep; echo 1 | tee a src/deep/a >~/stage/src/deep/b
      touch -d yesterday ~/stage ~/stage/src ~/stage/src/deep; mkfifo ~/step
      sbx run --name c sh -c 'echo 2 | tee a src/deep/a; read x' <>~/step >~/out &
      until [ -s ~/out ]; do sleep 0.01; done; sleep 0.03
      cp -a ~/stage/. .; touch ~/history; echo >~/step; wait; sbx apply c]])
  end)

  it("undoes one apply after another", function()
    local script =
      'echo 0 >f; for n in 1 2; do sbx run --apply sh -c "echo $n >>f"; sleep 0.02; done'
    assert.equal("0\n", (w:sh(script .. "; sbx undo; sbx undo; cat f")))
  end)

  it("marks what runs later also behind a link or an XDG variable", function()
    local out = w:sh(
      [[touch ~/dot; ln -s dot ~/.bashrc; export XDG_CONFIG_HOME=~/cfg; mkdir -p ~/cfg/autostart
      sbx run sh -c 'echo x >>~/.bashrc; touch ~/cfg/autostart/x'; sbx status | grep -c 'runs later']]
    )
    assert.equal("2\n", out)
  end)

  it("refuses an undo over the host's later work, which --force keeps as pending", function()
    w:sh("echo 1 >f; sbx run --apply sh -c 'echo 2 >f; mkdir d; touch d/a'; echo 3 >f; touch d/b")
    assert.matches(
      "d/b: the host changed it after",
      w:fails(1, "f: the host changed it", "sbx undo").err
    )
    assert.equal("1\n3\n", (w:sh("sbx undo --force; cat f; sbx apply; cat f; test -e d/b")))
  end)

  it("never removes the store or a hidden path with their parents", function()
    w:sh(
      [[mkdir -p ~/a/secret ~/.config/sbx; touch ~/a/secret/key ~/a/plain ~/.config/sbx/config.lua
      sbx run --name c --hide ~/a/secret sh -c 'rm -rf ~/a ~/.local ~/.config'; sbx apply c]]
    )
    assert.equal(
      "a/secret/key\n",
      (w:sh("cd; test -e .config/sbx/config.lua; find a -type f; sbx undo c"))
    )
    w:sh(
      [[sbx run --name d --hide ~/a/secret sh -c 'rm -r ~/a ~/.local; touch ~/a ~/.local ~/.config/sbx/x.lua']]
    )
    assert.matches("protected: never applied", (w:sh("sbx status d")))
    w:sh("sbx apply d --force; test -e ~/a/secret/key -a -d ~/.local -a ! -e ~/.config/sbx/x.lua")
  end)

  it("lets the host's history stand, with no conflict", function()
    local _, err = w:sh(
      [[echo 1 >~/.bash_history
      sbx run --name c sh -c 'echo in >>~/.bash_history; mkdir -p ~/.cache/x'; echo out >>~/.bash_history]]
    )
    assert.matches("only histories, logs and caches changed", err)
    assert.equal("1\nout\n", (w:sh("sbx apply c; cat ~/.bash_history; test -d ~/.cache/x")))
  end)

  it("folds big trees, but never what can run later", function()
    w:sh(
      [[git init -q .; sbx run sh -c 'for i in $(seq 90); do mkdir -p node_modules/$i ~/.cache/$i; echo x >node_modules/$i/f; done
      mkdir -p ~/.local/bin ~/.config/autostart; touch index.js ~/.bashrc ~/.local/bin/ls ~/.config/autostart/x
      touch .git/hooks/pre-commit; git config core.pager evil; chmod u+s node_modules/7/f']]
    )
    assert.equal(
      [[
In ~/project (184 changes, SIZE):
  + index.js
  + node_modules/  181 changes, SIZE
  ~ .git/  2 files
  ~ .git/config  ! runs later: git settings
  + .git/hooks/pre-commit  ! runs later: git hook
  + node_modules/7/f  ! runs later: setuid or setgid
Outside the project (6 changes):
  + ~/.bashrc  ! runs later: shell start-up
  + ~/.config/
  + ~/.config/autostart/  ! runs later: starts by itself
  + ~/.config/autostart/x
  + ~/.local/bin/
  + ~/.local/bin/ls  ! runs later: program on PATH
Histories, logs and caches (91 changes): ~/.cache
]],
      (w:sh("sbx status"):gsub("%d+ B", "SIZE"))
    )
  end)

  it("handles directories of any depth", function()
    local dig = [[python3 -c 'import os
for _ in range(1500): os.mkdir("deep"); os.chdir("deep")
open("f", "w")']]
    local out = w:sh("ulimit -Sn 200; sbx run --name c " .. dig .. [[; sbx status | wc -l; sbx apply
      find . | wc -l; sbx run --apply rm -r deep; ls; sbx undo; sbx undo c; sbx discard c; ls]])
    assert.equal("2\n1502\n", out)
  end)

  it("expires undo records after seven days, and pending changes never", function()
    w:sh([[sbx run --name old --apply touch a; sbx run --name pending touch b
      sed -i -E 's/"(time|since)":[0-9]+/"\1":1/g' ~/.local/state/sbx/*/.sbx/record.json]])
    assert.equal("pending\n", (w:sh("sbx list >/dev/null; ls ~/.local/state/sbx")))
  end)

  it("is refused, and left whole, if it is damaged or of another format", function()
    w:sh("echo 1 >f; sbx run --upper ~/c sh -c 'echo 2 >f'")
    for file, message in pairs({
      format = "has format '1",
      base = "damaged",
      ["record.json"] = "damaged",
    }) do
      local damage = file == "format" and "echo 9 >>$f"
        or "printf XXXXXXXXXXXX | dd of=$f conv=notrunc"
      w:sh(("f=~/c/.sbx/%s; cp $f ~/saved; %s"):format(file, damage))
      local before = w:snapshot()
      w:fails(1, message, "sbx apply ~/c")
      assert.equal(before, w:snapshot())
      w:sh("cp ~/saved ~/c/.sbx/" .. file)
    end
  end)

  it("stops on a full disk before the host changes, and finishes later", function()
    local setup =
      "mkdir -p $BASE/small; mount -t tmpfs -o size=1m none $BASE/small; chown $OWNER $BASE/small"
    local out, err = w:sh(
      [[cd $BASE/small; echo 1 >a; head -c 600k /dev/zero >filler
      sbx run sh -c 'echo 2 >a; head -c 600k /dev/urandom >big'
      sbx apply || ls -A | xargs; cat a; rm filler; sbx apply; cat a]],
      setup
    )
    assert.equal("a filler\n1\n2\n", out)
    assert.matches("big: No space left on device\nNothing is lost", err)
  end)

  it("is copied to a filesystem that takes no sendfile", function()
    w:sh(
      [[cd ~/other; seq 20000 >~/numbers; sbx run --name c cp ~/numbers .
      strace -o ~/trace -e inject=sendfile:error=EINVAL -E ASAN_OPTIONS=detect_leaks=0 sbx apply c
      grep -q INJECTED ~/trace; cmp numbers ~/numbers]],
      "mkdir $HOME/other; mount -t tmpfs -o mode=777 none $HOME/other; chown $OWNER $HOME/other"
    )
  end)

  it("has a conflict for a host edit in the run's first clock tick", function()
    World.write(
      w.base .. "/test.lua",
      [[local sbx, process = require("sbx"), require("sbx.core.process")
      local now, project = process.now, os.getenv("HOME") .. "/project"
      process.now = function() return now() + 8000000 end -- so that files' dates lag on any kernel
      local changeset <close> = assert(sbx.diff.create("~/c"))
      assert(changeset:record(project, function(directory)
        assert(io.open("f", "w")):write("host"):close()
        os.execute(("cd %s; mkdir -p live$OLDPWD; echo inside >live$OLDPWD/f"):format(directory))
      end))
      for _, change in ipairs(changeset:changes()) do
        if change.relative == "f" then print(change.conflict) end
      end]]
    )
    local script = "echo old >f; LUA_CPATH=%s/bin/?.so lua5.4 $BASE/test.lua"
    assert.equal("true\n", (w:sh(script:format(World.scratch))))
  end)

  it("is there for Lua as sbx.diff", function()
    World.write(
      w.base .. "/test.lua",
      [[local sbx = require("sbx")
      local changeset <close> = assert(sbx.diff.create("~/c"))
      local project, root = os.getenv("HOME") .. "/project", sbx.namespace.may_administer()
      assert(changeset:record(project, function(directory)
        local sandbox <close> = assert(sbx.namespace.start({ user = not root }))
        local steps = assert(sbx.overlay.steps(project, { directory = directory }))
        table.insert(steps, 1, sbx.mount.bind("/", { source = "/", read_only = true }))
        assert(sandbox:build({ steps = steps, privileged = root }))
        assert(sandbox:spawn({ argv = { "sh", "-c", "echo 1 >a; echo 2 >b" }, cwd = project }))
        assert(sandbox:event().code == 0)
      end))
      print(changeset:changes()[2].relative, changeset:patch({ paths = { "a" } }):match("%+1"))
      print(changeset:discard({ paths = { "b" } }), changeset:apply(), io.open("a"):read())
      print(changeset:undo(), changeset:undo())]]
    )
    local out = w:sh(("LUA_CPATH=%s/bin/?.so lua5.4 $BASE/test.lua"):format(World.scratch))
    assert.matches("^b\t%+1\n1\t1\t1\n1\tnil\t.* has no apply to undo", out)
  end)
end)

World.each_user("a repository in a changeset", function(w)
  before_each(function()
    w:sh("git init -q -b main .; seq 9 >a; echo 1 >b; git add .; git commit -qm first")
  end)
  local COMMIT = [[sbx run --name c sh -c 'echo in >>a; git commit -qam inside'; ]]
  local REFRESH = "sleep 0.02; touch b; git status >/dev/null; "
  local CHECK = "git fsck --no-dangling; git log --all --format=%s | sort | xargs"

  it("is one unit, and a refreshed index is neither a change nor a conflict", function()
    assert.matches("no changes", select(2, w:sh("sbx run sh -c 'touch b; git status'")))
    assert.matches(
      "  ~ .git/  main: 1 new commit\n",
      w:sh(COMMIT .. REFRESH .. "sbx status"),
      1,
      true
    )
    w:sh("sbx apply c .git/index a; sbx status --exit-code")
    assert.equal("first inside\n", (w:sh("git status --short; " .. CHECK)))
    assert.equal("first\n", (w:sh(REFRESH .. "sbx undo; git status --short; " .. CHECK)))
  end)

  for what, host in pairs({ committed = "", ["committed and packed"] = "git gc -q; " }) do
    it("keeps both tips when the host has " .. what, function()
      w:sh(COMMIT .. "echo out >b; git commit -qam outside; " .. host)
      assert.matches(
        "the sandbox's is kept as main-sbx",
        select(2, w:sh("sbx apply --force")),
        1,
        true
      )
      assert.equal("first inside outside\n", (w:sh(CHECK)))
      assert.equal(
        "outside\ninside\n M a\n",
        (w:sh("git show -s --format=%s main main-sbx; git status -s"))
      )
    end)
  end

  it("keeps the host's commit when the sandbox has packed the repository", function()
    w:sh([[sbx run sh -c 'echo in >>a; git commit -qam inside; git gc -q --prune=now'
      echo out >b; git commit -qam outside; sbx apply --force]])
    assert.equal("first inside outside\n", (w:sh(CHECK)))
  end)

  it("loses no commit of the host's to --force or to undo", function()
    w:sh(
      [[sbx run --name gone rm -rf .git; ]]
        .. COMMIT
        .. "sbx apply c; git switch -qc more; git commit -qm later --allow-empty"
    )
    w:fails(1, "--force will not help", "sbx apply gone --force")
    assert.equal("first inside later\n", (w:sh("sbx undo c; " .. CHECK)))
  end)

  it("advances a branch that the host has only packed", function()
    assert.equal(
      "inside\n",
      (w:sh(COMMIT .. "git gc -q; sbx apply; git status -s; git log -1 --format=%s"))
    )
  end)

  it("keeps the stashes of both sides", function()
    local out = w:sh(
      [[sbx run sh -c 'for n in 1 2; do echo $n >>a; git stash -qm in$n; done'
      echo out >b; git stash -qm out; sbx apply; git stash list --format=%s | sed 's/.* //'; git stash pop -q]]
    )
    assert.equal("in2\nin1\nout\n", out)
  end)

  it("respects the branch that the host is on", function()
    local out =
      w:sh([[git branch f; sbx run --name d git branch -qD f; ]] .. COMMIT .. [[git switch -q f
      sbx apply d; sbx apply c; git log --format=%s; git status -s]])
    assert.equal("first\n M a\n", out)
    w:sh(
      "git switch -q --detach; sbx run git commit -qm in --allow-empty; git commit -qm out --allow-empty"
    )
    w:fails(1, "--force will not help", "sbx apply --force")
  end)

  it("leaves the objects that the host has staged since, on undo", function()
    w:sh(
      [[sbx run --apply sh -c 'git switch -qc side; echo 2 >u; git add u; git commit -qm u; git switch -q main'
      git checkout -q side -- u; sbx undo; git fsck --no-dangling]]
    )
  end)

  it("counts as part of the project from a linked work tree", function()
    local script =
      "git worktree add -q ~/linked; cd ~/linked; sbx run --apply sh -c 'echo x >a; git commit -qam in'"
    assert.equal("in\n", (w:sh(script .. "; git status -s; git log -1 --format=%s")))
  end)

  it("is a conflict when both sides have staged something", function()
    w:sh([[sbx run sh -c 'echo in >>a; git add a'; echo out >b; git add b]])
    w:fails(1, ".git/index: the host changed it too", "sbx apply")
  end)

  it("never has git read the sandbox's configuration", function()
    w:sh(
      [[sbx run sh -c 'echo in >>a; git commit -qam inside; echo "* diff=x\na -diff" >.gitattributes
      for key in core.fsmonitor core.pager diff.external diff.x.textconv; do git config $key "touch ~/ran"; done'
      sbx status; sbx diff | grep -x +in; test ! -e ~/ran]]
    )
  end)
end)

World.each_user("the prompt", function(w)
  local ASK = "Apply changes? [y/N/d/p/c/x] "

  it("comes with piped input, drops what was typed ahead, and pages the diff", function()
    w.env.PAGER = "cat"
    local t <close> = w:terminal()
    t:enter(
      [[printf 'printf "one\\033[2J" >f; echo ready; until [ -e ~/w/go ]; do :; done' | (mkdir ~/w; sbx run --writable ~/w sh)]],
      "ready\n"
    )
    t:enter("y")
    w:sh("touch ~/w/go")
    assert.matches("+ f\n", t:expect(ASK), 1, true)
    assert.matches("+one\\e[2J", t:enter("d", ASK), 1, true)
    t:enter(" YES", "applied 1 change")
    t:expect("outside> ")
    assert.equal("f\n", (w:sh("ls")))
  end)

  for what, keys in pairs({ n = "n\n", ["Ctrl-C"] = "\3", ["end of input"] = "\4" }) do
    it("keeps the changeset on " .. what, function()
      local t <close> = w:terminal()
      t:enter("sbx run sh -c 'touch f; stty raw -echo; kill -KILL $$'", ASK)
      t:press(keys)
      assert.matches("`sbx apply sh`", t:expect("outside> "), 1, true)
      assert.equal("137\n", t:run("echo $?; ls"))
    end)
  end

  it("applies only the project, or chosen paths", function()
    local t <close> = w:terminal()
    t:enter("sbx run touch a ~/b", ASK)
    t:enter("p", "outside> ")
    t:enter("sbx run sh -c 'mkdir d; touch c d/e d/f ~/g'", ASK)
    for _, step in ipairs({
      { "c", "+ c [" },
      { "n", "+ d/ (3" },
      { "o", "+ d/e" },
      { "y", "+ d/f" },
      { "", "+ ~/g" },
    }) do
      t:enter(step[1], step[2])
      t:expect("] ")
    end
    t:enter("y", "outside> ")
    assert.equal("a d d/e ../g\n", (w:sh("find * ../[bg] | xargs")))
  end)

  it("offers mine, theirs and a merge for conflicts", function()
    w:sh([[git init -q .; for f in a b c; do seq 9 >$f; done; git add .
      sbx run sed -i s/1/in/ a b c; sed -i s/9/out/ a b c]])
    local t <close> = w:terminal()
    t:enter("sbx apply", "3 merge the two, q stop? ")
    t:enter("m", "q stop? ")
    t:enter("t", "q stop? ")
    t:enter("3", "outside> ")
    assert.equal("a:out b:in c:in c:out\n", (w:sh("grep '[a-z]' a b c | xargs")))
  end)

  it("follows a shell from enter, which can tell that it is inside", function()
    local t <close> = w:terminal()
    t:enter("SHELL= PS1='inside> ' sbx enter --env 'PS1=inside> '", "leave it to review")
    t:expect("inside> ")
    assert.equal("1 sh\n", t:enter("echo $IS_SANDBOX $SBX_CHANGESET; touch f", "\n"))
    t:enter("exit", ASK)
    t:enter("x", "[y/N] ")
    t:enter("y", "outside> ")
    assert.equal("", (w:sh("ls; ls ~/.local/state/sbx")))
  end)
end, { World.tester })

World.each_user("called as poof", function(w)
  it("has an empty /tmp, saves beside the work, and keeps its limits", function()
    assert.equal("1\n", (w:sh("poof exec sh -c 'ls -A /tmp; echo $IS_SANDBOX; touch f'; ls")))
    assert.equal("touch\n", (w:sh("poof run touch f; ls; test -e touch$PWD/f")))
    w:sh("poof -v run --upper=./changes -- touch g; test -e changes$PWD/g")
    assert.equal(124, w:try("poof exec --timeout=0.1 --pids=50 sleep 9").code)
  end)

  it("exits 1 on misuse, with help on stderr", function()
    for _, words in ipairs({ "", "bogus", "exec", "run --bogus true", "exec --memory=x true" }) do
      assert.equal("", w:fails(1, "USAGE", "poof " .. words).out)
    end
    assert.matches("USAGE", select(2, w:sh("poof --help")))
    assert.matches("^poof", (w:sh("poof -V")))
  end)
end, { World.tester })
