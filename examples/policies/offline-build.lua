-- Fetches the dependencies outside, then builds with no network, no secrets and a time limit.
--
--     sbx recipe offline-build.lua --fetch 'cargo fetch' --keep target -- cargo build
local sbx = require("sbx")

local kept = {}

return sbx.recipe({
  extends = "run",
  summary = "Build with no network, and keep only what you name",
  options = {
    { name = "fetch", value = "SCRIPT", help = "Run this first, outside the sandbox" },
    { name = "keep", value = "NAME", many = true, help = "Apply changes to this top-level entry" },
  },
  configure = function(box, args)
    box:unshare("network")
    box:hide_secrets()
    box:limit({ timeout = args.timeout or "1h" })
    for _, name in ipairs(args.keep or {}) do
      kept[name:match("^(.-)/*$")] = true
    end
    if args.fetch and not args.debug and not os.execute(args.fetch) then
      error("--fetch failed")
    end
  end,
  review = function(change, result)
    local top = change.relative and change.relative:match("^[^/]*")
    return kept[top] and result.code == 0 and "apply" or "discard"
  end,
})
