-- A site is a network of its own, with nothing in it but servers that a script starts. They last
-- for one spec file, and the scripts of its worlds run there.
local World = require("tests.support.world")

local Site = {}
Site.__index = Site

-- The VM is slow, and what it adds is an older kernel's rules for user namespaces.
local USERS = World.in_vm and { World.tester } or World.users

local START = [[
export SITE=%s CHECKOUT=$PWD PATH=/usr/sbin:/usr/bin:/sbin:/bin
cd $SITE && chmod 755 . &&
  unshare --net --mount sh -c 'echo $$ >pid; exec unshare --pid --fork bash script' >log 2>&1
touch $SITE/ended
]]
local SCRIPT = [[
set -e
ip link set lo up
%s
touch $SITE/ready
read -r _ || true
]]

-- `script` runs as root in $SITE, and returns once its servers listen. $CHECKOUT is the source.
function Site.open(script)
  local self = setmetatable({}, Site)
  local pipe <close> = io.popen("mktemp -d " .. World.scratch .. "/site.XXXXXX")
  self.path = pipe:read("l")
  World.write(self.path .. "/script", SCRIPT:format(script))
  -- The servers end with the first process of their PID namespace, when its input does.
  self.leash = io.popen(START:format(self.path), "w")
  local wait = "cd %s; until [ -e ready ] || [ -e ended ]; do sleep 0.02; done; [ -e ready ]"
  if not os.execute(wait:format(self.path)) then
    error("the servers did not start:\n" .. self:read("log"))
  end
  self.pid = self:read("pid"):match("%d+")
  return self
end

function Site:close()
  self.leash:close()
  os.execute("rm -rf --one-file-system " .. self.path)
end

function Site:read(name)
  return World.read(self.path .. "/" .. name) or ""
end

-- Returns what the servers have added to a log, and empties it.
function Site:take(name)
  local text = self:read(name)
  World.write(self.path .. "/" .. name, "")
  return text
end

-- Makes the world's scripts run at the site. In a PID namespace of its own, a script finds only its
-- own processes, and none outlives it.
function Site:admit(world)
  local enter = "exec nsenter --target %s --net --mount"
    .. " unshare --pid --kill-child --mount-proc sh -c %s"
  world.env.SITE = self.path
  world.command = function(this, script, setup)
    return enter:format(
      self.pid,
      World.quote(("(%s); exit"):format(World.command(this, script, setup)))
    )
  end
end

-- Like World.each_user, with every world at a site that `script` sets up.
function Site.each_user(title, script, body)
  local busted, site = require("busted"), {}
  busted.describe(title .. ",", function()
    busted.setup(function()
      setmetatable(site, { __index = Site.open(script) })
    end)
    busted.teardown(function()
      site:close()
    end)
    World.each_user("at a site", function(w)
      busted.before_each(function()
        site:admit(w)
      end)
      body(w, site)
    end, USERS)
  end)
end

return Site
