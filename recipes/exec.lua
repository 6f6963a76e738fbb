-- The command sees the whole system and may write wherever it could outside. Its writes go to a
-- layer that ends with it.
local sbx = require("sbx")

return sbx.recipe({
  summary = "Run a command, then drop its changes",
  options = {
    {
      name = "on-disk",
      value = "DIR",
      bare = "/var/tmp",
      help = "Keep changes that will be dropped on disk, not in memory (default: /var/tmp)",
    },
  },
  configure = function(box, args)
    box:unshare("mount", "pid", "uts", "ipc")

    box:overlay("/")
    if args.on_disk then
      box:layer_on_disk(args.on_disk)
    end

    box:dev()
    box:proc()
    box:read_only("/sys")
    box:fresh_run()
    box:ssh(not args.no_ssh_agent)
  end,
})
