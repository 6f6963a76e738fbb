-- Runs an installer, says where it would write, and keeps none of it.
--
--     curl -fsSL https://example.com/install.sh | sbx recipe installer-preview.lua -- sh
local sbx = require("sbx")

local DEPTH = 4

return sbx.recipe({
  extends = "run",
  summary = "Say what an installer would change",
  configure = function(box)
    box:hide_secrets()
    box:private_tmp()
  end,
  after = function(sandbox)
    local home, counts, places = os.getenv("HOME") .. "/", {}, {}
    for _, change in ipairs(assert(sandbox:changes())) do
      local in_home = change.path:sub(1, #home) == home
      local path = in_home and "~/" .. change.path:sub(#home + 1) or change.path
      local place = change.kind .. " " .. (path:match("^" .. ("[^/]*/"):rep(DEPTH)) or path)
      if change.type ~= "directory" or change.kind ~= "added" then
        places[#places + 1] = not counts[place] and place or nil
        counts[place] = (counts[place] or 0) + 1
      end
    end
    for _, place in ipairs(places) do
      -- The installer chose these names.
      io.write(
        place:gsub("[^ -~]", "?"),
        counts[place] > 1 and (" (%d)"):format(counts[place]) or "",
        "\n"
      )
    end
    assert(sandbox:discard())
  end,
})
