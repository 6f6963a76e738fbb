-- Like run, with your shell as the command.
local sbx = require("sbx")

return sbx.recipe({
  extends = "run",
  summary = "Open a shell, then review and apply its changes",
  command = function(args)
    local shell = os.getenv("SHELL") or ""
    return { shell ~= "" and shell or "/bin/sh", table.unpack(args.command) }
  end,
  configure = function(box)
    box:env("debian_chroot", "sbx") -- the usual prompt of Debian and Ubuntu shows this
    box:announce("this shell is in a sandbox; leave it to review its changes")
  end,
})
