-- tests/fuzz/changesets.lua does the same at random.
local World = require("tests.support.world")

local function edit(statement)
  return ([[python3 -c 'import json; r = json.load(open("record.json")); %s
json.dump(r, open("record.json", "w"))']]):format(statement)
end

local DAMAGES = {
  { "has format '99'", "echo 99 >format" },
  { "has format ''", ": >format" },
  { "damaged", "truncate -s 40 record.json" },
  { "damaged", edit('r["moving"] = 1; r["undos"] = []') },
  { "damaged", edit('r["moving"] = 7') },
  { "damaged", "printf x >>base" },
  { "damaged", "truncate -s -32 base" },
  { "damaged", "printf x >>base; mkdir live; mv ../[!.]* live; " .. edit('r["running"] = True') },
  { "damaged", "printf '/a/../b\\0' >staged; " .. edit('r["moving"] = 1') },
}

World.each_user("a damaged changeset", function(w)
  local MAKE = [[echo 1 >a; sbx run --name c sh -c 'echo 2 >a; echo 3 >b'; sbx apply c a
    cd ~/.local/state/sbx/c/.sbx
  ]]

  it("is refused by every command, and left as it is", function()
    for index, damage in ipairs(DAMAGES) do
      if not World.in_vm or index == 1 then -- none of this depends on the kernel
        w:sh("rm -rf ~/.local; " .. MAKE .. damage[2])
        local before = w:snapshot()
        for _, command in ipairs({ "status c", "diff c", "apply --force c", "discard c b" }) do
          w:fails(1, damage[1], "sbx " .. command)
        end
        w:fails(125, damage[1], "sbx run --name c true")
        w:sh("sbx list")
        assert.equal(before, w:snapshot(), damage[2])
      end
    end
  end)

  it("keeps its changes when a wrong record says that nothing is left", function()
    w:sh(MAKE .. edit('r["count"] = r["undos"][0]["time"] = 0'))
    assert.equal("3\n", (w:sh("sbx list >/dev/null; sbx apply c; cat b")))
  end)
end, { World.tester })
