---Methods of a box for confinement. The box loads this when one is first used.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local user = require("sbx.user")

---@class sbx.Box
local Box = {}

---@return sbx.Project
function Box:project()
  self.found_project = self.found_project or require("sbx.project").find(self.cwd)
  return self.found_project --[[@as sbx.Project]]
end

---Hides keys, logins and histories, and withholds the variables that hold secrets or lead outside.
function Box:hide_secrets()
  if not self.secrets_hidden then
    self.secrets_hidden = true
    require("sbx.confine.secrets").hide(self)
  end
end

---Makes the home read-only but for these directories. Writes there go to a layer that only this
---recipe in this project sees, and that lasts between runs.
---@param caches string[]
function Box:caches(caches)
  require("sbx.confine.caches").add(self, caches)
end

---Closes off the host's sockets and processes, and keeps commands from making mounts.
function Box:confine()
  self.confined = true
  self.rules["/run/sbx/empty"] = { kind = "directory", mode = 365 }
  require("sbx.confine.sockets").explain_engines(self)
end

---Lets a command that is confined, or that root starts, make a sandbox of its own.
function Box:allow_nesting()
  self.nesting = true
end

---Refuses a project so wide that nothing would be confined, unless it was made writable by name.
---@param box sbx.Box
---@param root string
---@param rule sbx.Rule?
local function check_width(box, root, rule)
  if paths.within(box.home, root) and box.rules[root] == rule then
    problem.throw({
      message = ("will not make all of %s writable, which has your home in it"):format(root),
      advice = "Start in a project's directory. To go ahead here all the same, add: --writable .",
    })
  end
end

---Opens the project, with the repository that it belongs to.
---@param how? { review?: boolean, git_settings?: boolean } hold its changes in the sandbox's layer;
---let hooks and all of git's settings be changed
function Box:open_project(how)
  how = how or {}
  problem.check_keys("open_project", how, { review = "boolean", git_settings = "boolean" })
  local project = self:project()
  local is_wide = paths.within(self.home, project.root)
  local rule = self.rules[project.root]
  table.insert(self.validations, function()
    local given = self.rules[project.root]
    if how.review and not (given and given.kind == "overlay" and given ~= rule) then
      problem.raise("--review needs a project of its own: not the home or /, and not --writable")
    end
    check_width(self, project.root, rule)
  end)
  local open = how.review and self.overlay or self.writable
  if not is_wide then
    open(self, project.root)
  end
  if project.common and not paths.within(project.common, project.root) then
    open(self, project.common)
  end
  self:prepare(function()
    if not how.review and not how.git_settings then
      require("sbx.confine.repository").protect(self)
    end
    if not how.review then
      require("sbx.confine.hooks").protect(self)
    end
  end)
end

---@param name "docker"|"podman"
function Box:allow_engine(name)
  require("sbx.confine.sockets").allow_engine(self, name)
end

---Passes the GitHub CLI's token, which is fetched outside, where a keyring can be reached.
function Box:allow_gh()
  local result =
    problem.check(require("sbx.core.process").run({ argv = { "gh", "auth", "token" } }))
  local token = result.code == 0 and result.stdout:match("%S+")
  if not token then
    problem.raise(
      "`gh auth token` gave none (%s); run `gh auth login`",
      result.stderr:match("[^\n]*")
    )
  end
  local host = (os.getenv("GH_HOST") or ""):lower()
  local is_server = host ~= ""
    and host ~= "github.com"
    and not host:find("%.ghe%.com$")
    and not host:find("^github%.localhost")
  self:env(is_server and "GH_ENTERPRISE_TOKEN" or "GH_TOKEN", token)
end

local EMPTY_SETTINGS = { json = "{}\n", jsonc = "{}\n", yaml = "{}\n", yml = "{}\n" }

---Undoes the default hiding of a directory and of what is in it.
---@param box sbx.Box
---@param path string
---@return string real
local function unhide(box, path)
  local real = box:resolve(user.relocate(path))
  for other, rule in pairs(box.rules) do
    if rule.by_default and paths.within(rule.via or other, real) then
      box.rules[other] = nil
    end
  end
  return real
end

---Lets writes to a directory through, and makes it first if it is absent.
---@param path string
function Box:state(path)
  local real = unhide(self, path)
  self:add_rule(user.relocate(path), { kind = "bind" })
  self:prepare(function()
    paths.make_private(real)
  end)
end

---Like a directory given to `box:caches`: writes there last, but only for this recipe here.
---@param path string
function Box:layered(path)
  self:caches({ unhide(self, path) })
end

---Before the first start, copies a file of the host's to where the sandbox will keep its own.
---@param path string
---@param original string
function Box:seed(path, original)
  self:prepare(function()
    local file = paths.expand(path, self.cwd, self.home)
    local text = not fs.stat(file) and fs.read((self:resolve(original)))
    problem.check(not text or fs.write(file, text))
  end)
end

local SCRIPT_ENDINGS = paths.set_of("sh bash zsh js cjs mjs ts py rb")

---Protects the programs that a settings file names, where they lie in an agent's own directories.
---@param box sbx.Box
---@param settings string
local function protect_scripts(box, settings)
  for word in settings:gsub("%${?HOME}?/", "~/"):gmatch("[~/][%w_./@+-]+") do
    local real = problem.attempt(box.resolve, box, word) or "/"
    local stat = paths.within(real, box.home)
      and not paths.within(real, box:project().root)
      and fs.stat(real)
    if
      stat
      and stat.type == "file"
      and (stat.mode & 64 ~= 0 or SCRIPT_ENDINGS[real:match("[^.]*$")])
    then
      box:freeze(real)
    end
  end
end

---@param box sbx.Box
---@param path string
---@return string real
local function pin_links(box, path)
  local real, links = box:resolve(path)
  for link in pairs(links) do
    box.rules[link] = box.rules[link] or { kind = "pin" }
  end
  return real
end

---Keeps a path from being changed on the host, with the links that lead to it.
---@param path string
function Box:freeze(path)
  local real = pin_links(self, path)
  if fs.stat(real) then
    self.rules[real] = self.rules[real] or { kind = "pin", read_only = true }
  end
end

---Keeps a path in a writable directory from being changed. A file can still be saved, to a private
---copy. An absent one is first made, empty: a name that ends in "/" as a directory.
---@param path string
---@param how? "fresh" gives a directory that starts empty each time
function Box:protect(path, how)
  local real = pin_links(self, user.relocate(path))
  local rule = how == "fresh" and { kind = "tmpfs", mode = 448 }
    or { kind = "pin", read_only = true }
  self.rules[real] = rule
  self:prepare(function()
    local above, stat = self:rule_above(real), fs.stat(real)
    if self.rules[real] ~= rule or not above or above.kind ~= "bind" or above.read_only then
      self.rules[real] = self.rules[real] ~= rule and self.rules[real]
        or stat and { kind = "bind", read_only = true }
        or nil
    elseif stat and stat.type == "directory" or not stat and path:find("/$") then
      paths.make_private(real)
    else
      paths.make_private(paths.parent(real) --[[@as string]])
      problem.check(stat or fs.write(real, EMPTY_SETTINGS[real:match("[^.]*$")] or ""))
      local _, settings = require("sbx.confine.private").copy(self, real, true)
      protect_scripts(self, settings)
    end
  end)
end

return Box
