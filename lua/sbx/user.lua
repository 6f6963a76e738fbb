---Who runs sbx, and where their things are.
local fs = require("sbx.core.fs")
local namespace = require("sbx.namespace")
local process = require("sbx.core.process")

local M = {}

M.uid, M.gid = process.ids()

---The inode that the kernel gives to the first user namespace.
local FIRST_USER_NAMESPACE = "user:[4026531837]"

---Whether the user is the system's real root, who needs no user namespace.
M.privileged = M.uid == 0
  and namespace.may_administer()
  and (fs.readlink("/proc/self/ns/user") or FIRST_USER_NAMESPACE) == FIRST_USER_NAMESPACE

---The value of a variable, if it is an absolute path.
---@param name string
---@return string?
function M.path_variable(name)
  local value = os.getenv(name)
  return value and value:sub(1, 1) == "/" and value or nil
end

---A static program cannot ask the name service itself.
---@return string?
local function account_home()
  local account = process.run({ argv = { "getent", "passwd", tostring(M.uid) } })
  return account and account.stdout:match(":(/[^:]*):[^:]*$")
end

M.home = M.path_variable("HOME") or account_home() or "/"

local XDG_DEFAULTS =
  { CONFIG = "/.config", STATE = "/.local/state", DATA = "/.local/share", CACHE = "/.cache" }

local moved = {}
for kind, usual in pairs(XDG_DEFAULTS) do
  moved["~" .. usual .. "/"] = M.path_variable("XDG_" .. kind .. "_HOME")
end

M.has_moved_directories = next(moved) ~= nil

---Where a path such as "~/.config/x" is, if an XDG variable has moved it.
---@param path string
---@return string
function M.relocate(path)
  for usual, place in pairs(moved) do
    if path:sub(1, #usual) == usual then
      return place .. path:sub(#usual)
    end
  end
  return path
end

M.config = M.relocate("~/.config/sbx"):gsub("^~", { ["~"] = M.home })
M.store = M.relocate("~/.local/state/sbx"):gsub("^~", { ["~"] = M.home })

---Has the layers of running sandboxes, if the store's filesystem cannot.
M.spare_store = "/var/tmp/sbx-layers-" .. M.uid

return M
