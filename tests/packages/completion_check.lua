local World = require("tests.support.world")
local fixture = require("tests.packages.fixture")

-- Each starts a shell that finds the installed completion as a user's would. Its prompt is "in> ",
-- and `show` prints its arguments.
local SHOW = [[show() { printf '<%s>' "$@"; printf 'EN%s\n' D; }]]
local SHELLS = {
  bash = {
    "bash --rcfile ~/rc -i",
    "PS1='in> '; XDG_DATA_DIRS=$P/share:/usr/share; . /usr/share/bash-completion/bash_completion\n"
      .. SHOW,
  },
  ["bash without bash-completion"] = {
    "bash --rcfile ~/rc -i",
    "PS1='in> '; . $P/share/bash-completion/completions/sbx\n" .. SHOW,
  },
  zsh = {
    "cp ~/rc ~/.zshrc; zsh -d",
    "PS1='in> '; bindkey -e; fpath=($P/share/zsh/site-functions $fpath); autoload compinit; compinit -u -D\n"
      .. SHOW,
  },
  fish = {
    "mkdir -p ~/.local/share/fish/generated_completions; XDG_DATA_DIRS=$P/share fish -C 'source ~/rc'",
    [[function fish_prompt; echo -n 'in> '; end
      function show; printf '<%s>' $argv; printf 'EN%s\n' D; end]],
  },
}

-- What is typed before the tab, and the last word afterwards.
local CASES = {
  { "sbx doc", "doctor" },
  { "sbx clau", "claude" },
  { "sbx recipe min", "mine" },
  { "sbx mine --fla", "--flavour" },
  { "sbx mine --flavour sw", "sweet" },
  { "sbx exec -v --timeout 3 --mem", "--memory" },
  { "sbx run --apply=al", "--apply=all" },
  { "sbx exec --hide not", "notes.txt" },
  { "sbx exec --hide=not", "--hide=notes.txt" },
  { "sbx exec --env A=b:c --pids 3 sha256su", "sha256sum" },
  { "sbx run -- cat not", "notes.txt" },
  { "sbx recipe ./tra", "./trap.lua" },
  { "sbx recipe ./trap.lua --no-net", "--no-network" },
  { "sbx attach sle", "sleep" },
  { "sbx attach sleep -- sha256su", "sha256sum" },
  { "sbx apply --fo", "--force" },
  { "sbx apply od", "odd $(touch ran) 'name" },
  { "sbx run --name pl", "plain:1" },
  { "sbx diff plain:", "plain:1" },
  { "sbx diff plain:1 not", "notes.txt" },
}

World.each_user("completion", function(w)
  for name, shell in pairs(SHELLS) do
    it("works in " .. name, function()
      fixture.forget_build(w)
      w.env.P, w.env.PATH = w.base .. "/prefix", w.base .. "/prefix/bin:" .. w.env.PATH
      fixture.make(w, "install PREFIX=$P")
      World.write(w.home .. "/rc", shell[2] .. "\n")
      w:sh([[mkdir -p ~/.config/sbx/recipes; touch notes.txt; echo 'io.open("ran", "w")' >trap.lua
        echo 'return require("sbx").recipe({ extends = "exec", options = {
          { name = "flavour", value = "KIND", choices = { "sweet", "sour" }, help = "Its: taste" } } })' >~/.config/sbx/recipes/mine.lua
        sbx run --name plain:1 touch a; sbx run --name 'odd $(touch ran) '\''name' touch b]])

      local terminal <close> = w:terminal()
      terminal:run("sbx exec sleep 60 & until sbx list | grep -q sleep; do sleep 0.01; done")
      terminal:enter(shell[1], "in> ")
      for _, case in ipairs(CASES) do
        terminal:press(case[1] .. "\t\1show \n")
        assert.equal(case[2], terminal:expect("END\n"):match("<([^<]*)>END\n$"), case[1])
        terminal:expect("in> ")
      end
      terminal:press("exit\n")
      terminal:expect("outside> ")
      terminal:run("kill $!; wait")
      w:sh("test ! -e ran")
    end)
  end
end, { World.tester })
