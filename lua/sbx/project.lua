---The project that a directory belongs to. No git command is run, as this is on the way to a start.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local user = require("sbx.user")

local M = {}

---@class sbx.Project
---@field root string the top of the git work tree, or else the directory itself
---@field git? string its git directory
---@field common? string the repository that a linked work tree shares

---The path in a one-line file such as `commondir`.
---@param file string
---@param prefix string
---@return string?
function M.pointed_at(file, prefix)
  local target = (fs.read(file, 4096) or ""):match("^" .. prefix .. "([^\r\n%z]+)")
  local path = target and paths.expand(target, paths.parent(file) or "/", "/")
  return path and fs.stat(path, true) and (paths.resolve(path))
end

---A `.git` file is anyone's to write. It counts only if the repository that it names points back.
---@param root string
---@return sbx.Project
local function follow_pointer(root)
  local git = M.pointed_at(root .. "/.git", "gitdir: ")
  if not git or not fs.stat(git .. "/HEAD") then
    return { root = root }
  elseif M.pointed_at(git .. "/gitdir", "") == root .. "/.git" then
    local worktrees = paths.parent(git) --[[@as string]]
    local common = M.pointed_at(git .. "/commondir", "")
    local genuine = common and worktrees == common .. "/worktrees" and not paths.within(git, root)
    return genuine and { root = root, git = git, common = common } or { root = root }
  end
  local tree = (fs.read(git .. "/config") or ""):match("\n%s*worktree%s*=%s*([^\r\n%z]+)")
  local is_submodule = tree and paths.resolve(paths.expand(tree, git, "/")) == root
  return is_submodule and { root = root, git = git, common = git } or { root = root }
end

---@param cwd string
---@return sbx.Project
function M.find(cwd)
  local home = paths.resolve(user.home)
  local directory = cwd ---@type string?
  -- A repository of dotfiles does not make the whole home one project.
  while directory and (directory == cwd or not paths.within(home, directory)) do
    local git = paths.join(directory, ".git")
    local stat = fs.stat(git)
    if stat and (stat.uid == user.uid or directory == cwd) then
      if stat.type == "file" then
        return follow_pointer(directory)
      elseif stat.type == "directory" and fs.stat(git .. "/HEAD") then
        return { root = directory, git = git, common = git }
      end
    end
    directory = paths.parent(directory)
  end
  return { root = cwd }
end

---Tells whether git tracks a file, or perhaps something in a directory.
---@param project sbx.Project
---@return fun(path: string, is_directory?: boolean): boolean
function M.tracker(project)
  local index = project.git and fs.read(project.git .. "/index", 1 << 30) or ""
  -- Names are plain text in the usual index, each after the low byte of its length.
  local is_plain = index:byte(8) ~= 4
    and not fs.glob(project.git and project.git .. "/sharedindex.*" or "")[1]
  if not is_plain then
    local git <close> = require("sbx.review.git").new()
    index = git:staged(index) or ""
  end
  return function(path, is_directory)
    local name = paths.below(path, project.root):sub(2)
    if is_directory then
      return index:find(
        (is_plain and "[%z\16\32\48\64\128]." or "\t") .. name:gsub("%p", "%%%0") .. "/"
      ) ~= nil
    end
    return index:find((is_plain and string.char(#name & 255) or "\t") .. name .. "\0", 1, true)
      ~= nil
  end
end

---Says so if a path that was hidden by name is absent, or if git could commit its absence.
---@param box sbx.Box
---@param path string
function M.warn_of_hiding(box, path)
  local stat, project = fs.stat(path), box:project()
  local commits_last = (box.confined or box.keeping) and project.git
  if not stat then
    box:announce(("%s does not exist; it is hidden if the host makes it"):format(path))
  elseif
    commits_last
    and paths.within(path, project.root)
    and M.tracker(project)(path, stat.type == "directory")
  then
    box:announce(
      ("git tracks %s: its history can be read, and a commit may record its loss"):format(path)
    )
  end
end

return M
