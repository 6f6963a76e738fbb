-- A world is a scratch home with a project in it, and a user who runs shell scripts there.
local assert = require("luassert")

local World = {}
World.__index = World

World.scratch = os.getenv("SBX_TEST_SCRATCH") or error("run the tests with `make test`")
World.in_vm = os.getenv("SBX_TEST_VM") ~= nil
World.users = { { name = "root", uid = 0 }, { name = "tester", uid = 4242 } }
World.root, World.tester = table.unpack(World.users)

function World.quote(word)
  return "'" .. word:gsub("'", "'\\''") .. "'"
end
local quote = World.quote

function World.read(path)
  local file <close> = io.open(path, "rb")
  return file and file:read("a")
end

function World.write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  file:write(text)
end

function World.new(user)
  local pipe <close> = io.popen(
    ("d=$(mktemp -d %s/w.XXXXXX) && mkdir -p $d/home/project && chmod 755 $d"):format(World.scratch)
      .. (" && chown -R %d:%d $d/home && echo $d"):format(user.uid, user.uid)
  )
  local base = pipe:read("l")
  local world =
    { user = user, base = base, home = base .. "/home", seconds = World.in_vm and 120 or 30 }
  world.project, world.is_root = world.home .. "/project", user.uid == 0
  world.env = {
    HOME = world.home,
    BASE = base,
    OWNER = ("%d:%d"):format(user.uid, user.uid),
    PATH = World.scratch .. "/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    LANG = "C.UTF-8",
    TERM = "xterm",
    NO_COLOR = "1",
    GIT_CONFIG_NOSYSTEM = "1",
    GIT_AUTHOR_NAME = "tester",
    GIT_AUTHOR_EMAIL = "tester@example.invalid",
    GIT_COMMITTER_NAME = "tester",
    GIT_COMMITTER_EMAIL = "tester@example.invalid",
    XDG_RUNTIME_DIR = World.in_vm and user.uid ~= 0 and "/run/user/4242" or nil,
    UBSAN_OPTIONS = "print_stacktrace=1",
  }
  return setmetatable(world, World)
end

-- A script can wait for a file to appear, or for the processes that match a pattern to end.
local PRELUDE = [[
await() { while [ ! -e "$1" ]; do sleep 0.01; done; }
gone() { while pgrep -f "$1" >/dev/null; do sleep 0.01; done; }
# With every right over the user's own files.
as_owner() { if [ $UID = 0 ]; then "$@"; else unshare --map-current-user --keep-caps "$@"; fi; }
]]

local scripts = 0

-- The command line that runs `script` as the user. `setup` runs first, as root, in a mount
-- namespace that only this script gets.
function World:command(script, setup)
  local words = { "env -i" }
  for name, value in pairs(self.env) do
    words[#words + 1] = name .. "=" .. quote(value)
  end
  local become = ("setpriv --reuid %d --regid %d --clear-groups "):format(
    self.user.uid,
    self.user.uid
  )
  -- From a file, so that pgrep does not find the script's own text.
  scripts = scripts + 1
  local file = ("%s/script%d"):format(self.base, scripts)
  World.write(file, PRELUDE .. script)
  local line = become .. "bash " .. file
  if setup then
    line = "unshare --mount sh -ec " .. quote(setup .. "\nexec " .. line)
  end
  return ("cd %s && exec %s %s"):format(quote(self.project), table.concat(words, " "), line)
end

-- Returns { code, out, err }.
function World:try(script, setup)
  local errors = self.base .. "/stderr"
  local line = ("exec timeout -s KILL %d setsid -w sh -c %s </dev/null 2>%s"):format(
    self.seconds,
    quote(self:command(script, setup)),
    errors
  )
  local pipe = io.popen(line)
  local out = pipe:read("a")
  local _, how, code = pipe:close()
  local err = World.read(errors)
  assert.is_nil(err:match("Sanitizer") or err:match("runtime error:"), err)
  return { code = how == "signal" and 128 + code or code, out = out, err = err }
end

-- The script must succeed at every step. Returns its output and its errors.
function World:sh(script, setup)
  local result = self:try("set -e\n" .. script, setup)
  if result.code ~= 0 then
    error(("exit status %d\n%s%s"):format(result.code, result.out, result.err), 2)
  end
  return result.out, result.err
end

function World:as_root(script)
  return setmetatable({ user = World.root }, { __index = self }):sh(script)
end

-- The script must end with `code`, and say something that has `words` in it.
function World:fails(code, words, script, setup)
  local result = self:try(script, setup)
  assert.equal(code, result.code, result.out .. result.err)
  assert.matches(words, result.err, 1, true)
  return result
end

-- Everything about the tree that a command can change.
function World:snapshot(path)
  return (self:as_root("snapshot " .. quote(path or self.home)))
end

-- Starts an interactive bash on a terminal.
function World:terminal(setup)
  return require("tests.support.terminal").open(self, setup)
end

-- For a `setup`: another filesystem that the user owns, at $BASE/disk.
World.SECOND_DISK = [[mkdir -p $BASE/disk; truncate -s 64M $BASE/image
  mkfs.ext4 -qF -O ^has_journal $BASE/image; mount -o loop $BASE/image $BASE/disk
  rmdir $BASE/disk/lost+found; chown $OWNER $BASE/disk]]

function World:remove()
  if self.cleanup then
    self:as_root(self.cleanup)
  end
  os.execute("rm -rf --one-file-system " .. self.base)
end

-- Defines the tests in `body` once for each user. `w` is a new world in each test.
function World.each_user(title, body, users)
  local busted = require("busted")
  for _, user in ipairs(users or World.users) do
    busted.describe(("%s, as %s:"):format(title, user.name), function()
      local w = { user = user, is_root = user.uid == 0 }
      busted.before_each(function()
        w.cleanup, w.seconds = nil, nil
        setmetatable(w, { __index = World.new(user) })
      end)
      busted.after_each(function()
        w:remove()
      end)
      body(w)
    end)
  end
end

return World
