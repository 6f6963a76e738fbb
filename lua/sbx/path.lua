---Paths as strings. Unless said otherwise, they are absolute and have no "." or ".." in them.
local core = require("sbx.core.path")
local fs = require("sbx.core.fs")
local problem = require("sbx.problem")

local M = {}

local MAX_LINKS = 40

M.join, M.name, M.within = core.join, core.name, core.within
M.parent, M.nearest = core.parent, core.nearest

---The rest of `path` below `directory`, from its slash on: "" for the directory itself.
---@param path string
---@param directory string
---@return string
function M.below(path, directory)
  return path == directory and "" or path:sub(directory == "/" and 1 or #directory + 1)
end

---Follows every symlink in an absolute path. What does not exist is kept as it is written.
---@param path string may have "." and ".."
---@param known? string a real path, which is not looked at again
---@return string real
---@return table<string, string> links the text of each link on the way
function M.resolve(path, known)
  if core.is_real(path) then
    return path, {}
  end
  local real, links, followed = "/", {}, 0
  if known and M.within(path, known) then
    real, path = known, M.below(path, known)
  end
  local name, rest = path:match("([^/]+)()")
  while name do
    local step = M.join(real, name)
    local text = name ~= "." and name ~= ".." and fs.readlink(step)
    if text then
      followed = followed + 1
      if followed > MAX_LINKS then
        problem.raise("cannot follow %s: its links form a loop", step)
      end
      links[step] = text
      real, path, rest = text:sub(1, 1) == "/" and "/" or real, text .. path:sub(rest), 1
    elseif name == ".." then
      real = M.parent(real) or "/"
    elseif name ~= "." then
      real = step
    end
    name, rest = path:match("([^/]+)()", rest)
  end
  return real, links
end

---Makes a path as a person writes it absolute.
---@param path string
---@param cwd string
---@param home string
---@return string path may have "." and ".."
function M.expand(path, cwd, home)
  if path == "~" or path:sub(1, 2) == "~/" then
    return home .. path:sub(2)
  end
  return path:sub(1, 1) == "/" and path or M.join(cwd, path)
end

---Makes a directory that only its owner can enter, with any missing parents.
---@param path string
function M.make_private(path)
  local made, message, code = fs.mkdir(path, 448)
  if code == "ENOENT" then
    M.make_private(M.parent(path) --[[@as string]])
    made, message, code = fs.mkdir(path, 448)
  end
  problem.check(made or code == "EEXIST", message, code)
end

---@param words string
---@return table<string, true>
function M.set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

---A number that stands for a text in a file's name.
---@param text string
---@return integer
function M.digest(text)
  local hash = 0xcbf29ce484222325
  for index = 1, #text do
    hash = (hash ~ text:byte(index)) * 0x100000001b3
  end
  return hash
end

---@generic K
---@param map table<K, any>
---@return K[] keys sorted, which puts a directory before what is in it
function M.sorted(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

return M
