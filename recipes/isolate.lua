-- The command works in one project. The rest of the system is read-only, and secrets are hidden.
local sbx = require("sbx")

local CACHES =
  { "~/.cache", "~/.local", "~/.npm", "~/.bun", "~/.cargo", "~/go", "~/.m2", "~/.gradle" }
local CACHE_VARIABLES =
  "CARGO_HOME GOPATH GRADLE_USER_HOME XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME"

local options = {
  { name = "review", help = "Hold the project's changes for review, as `sbx run` does" },
  { name = "allow-git-settings", help = "Let it change git's hooks and all of its settings" },
  table.unpack(sbx.changeset_options),
}
table.move(sbx.broker_options, 1, #sbx.broker_options, #options + 1, options)

return sbx.recipe({
  summary = "Run a command that can change only the project",
  options = options,
  configure = function(box, args)
    box:unshare("mount", "pid", "uts", "ipc")

    box:read_only("/")
    box:writable("/tmp")
    box:writable("/var/tmp")
    box:dev()
    box:proc()
    box:fresh_run()
    box:confine()

    box:caches(CACHES)
    for name in CACHE_VARIABLES:gmatch("%S+") do
      local moved = (os.getenv(name) or ""):match("^/[^:]*")
      if moved then
        box:caches({ moved })
      end
    end

    local review = (args.review or args.name or args.upper or args.apply) ~= nil
    box:open_project({ review = review, git_settings = args.allow_git_settings })
    if review then
      box:changeset({ name = args.name, directory = args.upper, apply = args.apply })
    end

    box:hide_secrets()
    box:ssh(not args.no_ssh_agent)
    sbx.broker_options.configure(box, args)
  end,
})
