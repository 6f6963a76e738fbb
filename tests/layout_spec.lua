-- The layout is a pure function. microvm.mountinfo is recorded from a real machine;
-- desktop.mountinfo is put together from the kinds of mount that a desktop has.
local sbx = require("sbx")
local hosts = require("sbx.layout.host")
local layout = require("sbx.layout")
local paths = require("sbx.path")

local DIRECTORIES = { "/usr/bin", "/etc/ssh", "/home/me/project/src", "/home/me/.ssh/keys" }
local HANGS = { "/home/me/My Drive", "/net/files" }

-- A host whose directories are those that its mounts and DIRECTORIES imply.
local function host_of(mounts, uid)
  local tree = {}
  for _, path in ipairs(DIRECTORIES) do
    hosts.add_branch(tree, path)
  end
  for _, mount in ipairs(mounts) do
    hosts.add_branch(tree, paths.join(mount.target, "data"))
  end
  local function owner(path)
    return paths.within(path, "/home/me") and 1000 or 0
  end
  local function look(path)
    for _, hung in ipairs(HANGS) do
      assert(not paths.within(path, hung), "looked at " .. path)
    end
    return tree[path] or (tree[paths.parent(path)] or {})[paths.name(path)] and {}
  end
  return hosts.new({
    mounts = mounts,
    uid = uid,
    gid = uid,
    privileged = uid == 0,
    list = look,
    rights = function(path)
      return owner(path) == uid and 7 or 5
    end,
    stat = function(path)
      local id = owner(path)
      return look(path) and { type = "directory", mode = 493, uid = id, gid = id, links = 3 }
    end,
  })
end

local function plan(mounts, uid, rules)
  rules = rules or {}
  rules["/"] = { kind = "overlay", layer = {} }
  for _, path in ipairs({ "/proc", "/sys", "/dev", "/run" }) do
    rules[path] = { kind = "tmpfs" }
  end
  return layout.plan(rules, { "/home/me/project" }, host_of(mounts, uid))
end

local function sources(planned, op)
  local found = {}
  for _, step in ipairs(planned.steps) do
    if step.op == op and step.source == step.target then
      found[#found + 1] = step.source
    end
  end
  return found
end

describe("the layout", function()
  local desktop = assert(sbx.mount.table("tests/tables/desktop.mountinfo"))

  it("leaves out mounts that others cover", function()
    local below_mnt = {}
    for _, mount in ipairs(desktop) do
      below_mnt[#below_mnt + 1] = mount.target:match("^/mnt") and mount.id or nil
    end
    assert.same({ 49 }, below_mnt)
  end)

  it("gives root one overlay for each mount", function()
    local planned = plan(desktop, 0)
    assert.same({ "/", "/boot/efi", "/home", "/mnt/old", "/srv/me" }, sources(planned, "overlay"))
    assert.is_true(planned.zones["/mnt/old"].step.no_exec)
  end)

  it("gives a user one for each largest tree without mounts", function()
    assert.same({
      "/boot/efi",
      "/data",
      "/etc",
      "/home/data",
      "/home/me/.ssh",
      "/home/me/project",
      "/mnt/old",
      "/srv/me",
      "/usr",
    }, sources(plan(desktop, 1000), "overlay"))
    local microvm = assert(sbx.mount.table("tests/tables/microvm.mountinfo"))
    assert.same({ "/data", "/etc", "/home", "/usr" }, sources(plan(microvm, 1000), "overlay"))
  end)

  it("binds images, and mounts that may hang without looking at them", function()
    for _, uid in ipairs({ 0, 1000 }) do
      local expected = { "/home/me/My Drive", "/net/files", "/snap/core22/1380" }
      assert.same(expected, sources(plan(desktop, uid), "bind"))
    end
  end)

  it("hides a path under each of its names", function()
    local planned = plan(desktop, 1000, { ["/home/me/.ssh"] = { kind = "hide" } })
    assert.same({ "/home/me/.ssh", "/srv/me/.ssh" }, planned.hidden)
    assert.is_nil(planned.zones["/home/me/.ssh"])
    assert.equal("whiteout", planned.zones["/srv/me"].made["/srv/me/.ssh"])
  end)

  it("grows in step with the number of mounts", function()
    local function steps_with(count)
      local mounts = { desktop[1] }
      for index = 1, count do
        mounts[index + 1] = { target = "/mnt/" .. index, type = "ext4", root = "/", device = index }
      end
      return #plan(mounts, 1000).steps
    end
    assert.equal(steps_with(200) - steps_with(100), steps_with(300) - steps_with(200))
  end)
end)
