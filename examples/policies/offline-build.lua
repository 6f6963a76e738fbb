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
    { name = "keep", value = "PATH", many = true, help = "Apply the changes at and below this" },
  },
  configure = function(box, args)
    box:unshare("network")
    box:hide_secrets()
    box:limit({ timeout = args.timeout or "1h" })
    for index, path in ipairs(args.keep or {}) do
      kept[index] = box:resolve(path) .. "/"
    end
    if args.fetch and not args.debug and not os.execute(args.fetch) then
      error("--fetch failed")
    end
  end,
  review = function(change, result)
    local path = change.path .. "/"
    for _, keep in ipairs(result.code == 0 and kept or {}) do
      local leads_there = change.kind == "added" and keep:sub(1, #path) == path
      if leads_there or path:sub(1, #keep) == keep then
        return "apply"
      end
    end
    return "discard"
  end,
})
