-- `make test-agents`: the real programs, as an ordinary user, where the only network is a loopback
-- with our mock on it.
local World = require("tests.support.world")

local TOOLS = World.scratch .. "/agents"
assert(
  os.execute(
    ("mkdir %s && cp -al build/agents/. %s 2>/dev/null || cp -a build/agents/. %s"):format(
      TOOLS,
      TOOLS,
      TOOLS
    )
  )
)
assert(os.execute("cp tests/agents/mock.js " .. TOOLS))

local MOCK = [[git init -q .; mkdir -p ~/.ssh; echo DUMMY-KEY >~/.ssh/id_ed25519
  read -r _ < <(exec node $TOOLS/mock.js 8080 ~/requests 'echo edit >>edited; cat ~/.ssh/id_ed25519'); trap "kill $!" EXIT
]]

local CLAUDE = [[export ANTHROPIC_BASE_URL=http://127.0.0.1:8080 ANTHROPIC_API_KEY=mock-key
]]

local CODEX = [[mkdir -p ~/.codex; export OPENAI_API_KEY=mock-key
  printf '%s\n' 'model = "mock"' 'model_provider = "mock"' 'sandbox_mode = "workspace-write"' '[model_providers.mock]' \
    'name = "mock"' 'base_url = "http://127.0.0.1:8080/v1"' 'env_key = "OPENAI_API_KEY"' >~/.codex/config.toml
]]

World.each_user("real agents", function(w)
  before_each(function()
    w.env.PATH, w.env.TOOLS, w.seconds = TOOLS .. "/bin:" .. w.env.PATH, TOOLS, 180
  end)

  for agent in ("claude codex opencode gemini copilot"):gmatch("%S+") do
    it(agent .. " starts", function()
      assert.matches("%d+%.%d+%.%d+", (w:sh("sbx " .. agent .. " -- --version")))
    end)
  end

  for agent, script in pairs({
    claude = CLAUDE
      .. [[sbx claude -p first-prompt --dangerously-skip-permissions; mv ~/requests ~/first
      sbx claude --continue -p second-prompt --dangerously-skip-permissions]],
    codex = CODEX
      .. [[sbx codex exec first-prompt; mv ~/requests ~/first; sbx codex exec resume --last second-prompt]],
  }) do
    it(agent .. " edits the project, cannot read a key, and resumes", function()
      assert.equal("turn over\nturn over\n", (w:sh(MOCK .. script)))
      assert.equal("edit\nedit\n", World.read(w.project .. "/edited"))
      local first, second = World.read(w.home .. "/first"), World.read(w.home .. "/requests")
      assert.truthy(first:find("id_ed25519: No such file", 1, true))
      assert.is_nil((first .. second):find("DUMMY-KEY", 1, true))
      assert.truthy(second:find("first%-prompt[^\n]*second%-prompt"))
    end)
  end

  it("gh gets its token with --allow-gh, and not without", function()
    -- For github.localhost, gh speaks plain HTTP, here through the mock as a proxy.
    local out = w:sh(
      MOCK
        .. [[mkdir -p ~/.config/gh; export GH_HOST=github.localhost HTTP_PROXY=http://127.0.0.1:8080
      printf 'github.localhost:\n  oauth_token: mock-token\n  user: tester\n' >~/.config/gh/hosts.yml
      sbx isolate gh api user || echo refused; sbx isolate --allow-gh gh api user --jq .login]]
    )
    assert.equal("refused\ntester\n", out)
    assert.matches("/user token mock-token", World.read(w.home .. "/requests"), 1, true)
  end)
end, { World.tester })
