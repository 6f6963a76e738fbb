---`--root`: an ordinary user appears as root, and can write to the system in the overlay.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")

local M = {}

---A file that the user cannot read cannot be copied up. These are empty, so a new one does as well.
local LOCKS = [[/var/lib/dpkg/lock /var/lib/dpkg/lock-frontend /var/lib/dpkg/triggers/Lock
  /var/lib/apt/lists/lock /var/cache/apt/archives/lock /var/cache/debconf/passwords.dat
  /etc/.pwd.lock]]

---Nor can a directory. These hold only what is half done, or can be made again.
local WORK_DIRECTORIES =
  "/var/lib/apt/lists/partial /var/cache/apt/archives/partial /var/cache/ldconfig"

---No other user exists inside, and the terminal log is closed to us.
local APT_SETTINGS = 'APT::Sandbox::User "root";\nDir::Log::Terminal "";\n'

---@param box sbx.Box
---@param path string
---@param rule sbx.Rule
local function stand_in(box, path, rule)
  local real = paths.resolve(path)
  local above = box:rule_above(real)
  if above and above.kind == "overlay" and not box.rules[real] then
    box.rules[real] = rule
  end
end

---@param box sbx.Box
function M.add(box)
  local obstacle = require("sbx.overlay").fuse_obstacle()
  if obstacle then
    problem.raise("it needs fuse-overlayfs, but %s", obstacle)
  end
  box.as_root = true
  for path in LOCKS:gmatch("%S+") do
    local stat = fs.stat(path)
    if stat and stat.type == "file" and stat.size == 0 and fs.rights(path) & 4 == 0 then
      stand_in(box, path, { kind = "file", text = "", mode = stat.mode })
    end
  end
  for path in WORK_DIRECTORIES:gmatch("%S+") do
    if fs.stat(path) then
      stand_in(box, path, { kind = "likeness" })
    end
  end
  if fs.stat("/etc/apt/apt.conf.d") then
    stand_in(box, "/etc/apt/apt.conf.d/zz-sbx", { kind = "file", text = APT_SETTINGS })
  end
  -- As root, tar would give files to the archive's users.
  if not os.getenv("TAR_OPTIONS") and box.variables.TAR_OPTIONS == nil then
    box:env("TAR_OPTIONS", "--no-same-owner")
  end
end

return M
