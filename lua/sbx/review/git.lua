---Asks git about a repository without giving it any configuration that a sandbox wrote.
---Each command runs in an empty git directory of our own, and is lent only objects or an index.
local fs = require("sbx.core.fs")
local problem = require("sbx.problem")
local process = require("sbx.core.process")
local temporary = require("sbx.temporary")

---@class sbx.Git
---@field directory string
---@field scratch sbx.Temporary
local Git = {}
Git.__index = Git

---Hostile objects can keep git busy for ever.
local PATIENCE_SECONDS = "60"

---@return sbx.Git
function Git.new()
  -- No sandbox shares our /dev/shm, as one may share /tmp.
  local scratch = temporary.make(fs.rights("/dev/shm") == 7 and "/dev/shm" or "/tmp", "tree")
  for _, name in ipairs({ "git", "git/objects", "git/refs" }) do
    problem.check(fs.mkdir(scratch.path .. "/" .. name))
  end
  problem.check(fs.write(scratch.path .. "/git/HEAD", "ref: refs/heads/none\n"))
  return setmetatable({ scratch = scratch, directory = scratch.path }, Git)
end

function Git:close()
  self.scratch:close()
end
Git.__close = Git.close

---Makes a file in our directory, and returns its path.
---@param name string
---@param bytes string
---@return string
function Git:file(name, bytes)
  local path = self.directory .. "/" .. name
  problem.check(fs.write(path, bytes))
  return path
end

---@param words string[]
---@param lent? { objects?: string[], index?: string, sha256?: boolean }
---@return sbx.HelperResult
function Git:run(words, lent)
  lent = lent or {}
  local sha256 = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
  local format = lent.sha256 and sha256 or "[core]\nrepositoryformatversion = 0\n"
  -- Bare, or a sandbox's .gitattributes could pass its changes off as binary.
  self:file("git/config", format .. "[core]\nbare = true\n")
  local quoted = {}
  for index, directory in ipairs(lent.objects or {}) do
    quoted[index] = '"' .. directory:gsub('[\\"]', "\\%0") .. '"'
  end
  return problem.check(process.run({
    argv = table.move(words, 1, #words, 4, { "timeout", PATIENCE_SECONDS, "git" }),
    cwd = self.directory,
    env = {
      "PATH=" .. (os.getenv("PATH") or "/usr/bin:/bin"),
      "GIT_DIR=" .. self.directory .. "/git",
      "GIT_CONFIG_NOSYSTEM=1",
      "GIT_ATTR_NOSYSTEM=1",
      "GIT_ALTERNATE_OBJECT_DIRECTORIES=" .. table.concat(quoted, ":"),
      lent.index and "GIT_INDEX_FILE=" .. self:file("index", lent.index),
    },
  }))
end

---Like `run`, but gives the output, or nil on failure.
---@param words string[]
---@param lent? table
---@return string?
function Git:ask(words, lent)
  local result = self:run(words, lent)
  return result.code == 0 and result.stdout or nil
end

---What an index has staged, as lines of "MODE ID STAGE\tPATH\0", without its cached file times.
---@param index string?
---@param sha256? boolean
---@return string?
function Git:staged(index, sha256)
  return index and self:ask({ "ls-files", "--stage", "-z" }, { index = index, sha256 = sha256 })
end

return Git
