---The selected changes as a patch. Both versions are copied to a private directory for git to
---compare, so that it meets no special file and follows no link.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")

local M = {}

local MAX_FILE = 64 << 20
local MAX_PATH = 3000
local BATCH_FILES, BATCH_BYTES = 4000, 32 << 20

---@class sbx.Batch
---@field changes sbx.Changes
---@field git sbx.Git
---@field binary boolean
---@field write fun(text: string)
---@field made table<string, true>
---@field files integer
---@field bytes integer
local Batch = {}
Batch.__index = Batch

---@param directory string
function Batch:make(directory)
  if not self.made[directory] and directory ~= self.git.directory then
    self:make(paths.parent(directory) --[[@as string]])
    self.made[directory] = problem.check(fs.mkdir(directory))
  end
end

function Batch:flush()
  if self.files == 0 then
    return
  end
  local a, b = self.git.directory .. "/a", self.git.directory .. "/b"
  self:make(a)
  self:make(b)
  local words =
    { "diff", "--no-index", "--no-prefix", "--no-renames", "--no-ext-diff", "--full-index" }
  words[#words + 1] = self.binary and "--binary" or nil
  local result = self.git:run(table.move({ "a", "b" }, 1, 2, #words + 1, words))
  if result.code > 1 then
    problem.raise("git, which makes the diffs, failed: %s", result.stderr:match("[^\n]*"))
  end
  -- For a file on one side only, git names that side twice.
  local patch = ("\n" .. result.stdout):gsub(
    '\ndiff %-%-git ("?)[ab](/[^\n]*)',
    function(quote, both)
      local name = both:sub(1, (#both - #quote - 2) // 2)
      return ("\ndiff --git %sa%s %sb%s"):format(quote, name, quote, name)
    end
  )
  self.write(patch:sub(2))
  self.made, self.files, self.bytes = {}, 0, 0
end

---@param node integer
---@param name string the path that the patch gives it
---@return string? why it is left out
function Batch:add(node, name)
  local diff = self.changes.diff
  local details, versions = diff:details(node), {}
  for folder, side in pairs({ a = "host", b = "layer" }) do
    local type = details[side == "host" and "host_type" or "type"]
    if type == "file" or type == "symlink" then
      local bytes, message = diff:read(node, side, MAX_FILE)
      if not bytes or #name > MAX_PATH then
        return message or ("its path is too long: " .. name:sub(1, 80))
      end
      local mode = type == "file" and details[side == "host" and "host_mode" or "mode"]
      versions[("%s/%s/%s"):format(self.git.directory, folder, name)] =
        { bytes = bytes, mode = mode }
    end
  end
  for _, folder in ipairs(self.files == 0 and next(versions) and { "/a", "/b" } or {}) do
    problem.check(fs.remove_tree(self.git.directory .. folder)) -- the batch before
  end
  for file, version in pairs(versions) do
    self:make(paths.parent(file) --[[@as string]])
    problem.check((version.mode and fs.write or fs.symlink)(file, version.bytes))
    if version.mode and version.mode & 64 ~= 0 then
      problem.check(fs.chmod(file, 448))
    end
    self.files, self.bytes = self.files + 1, self.bytes + #version.bytes
  end
  if self.files >= BATCH_FILES or self.bytes >= BATCH_BYTES then
    self:flush()
  end
end

---Paths are relative to the project, or to / for those outside it. A .git is left out.
---@param changes sbx.Changes
---@param write fun(text: string)
---@param binary boolean include the contents of binary files
---@return string[] omissions
function M.write(changes, write, binary)
  local diff, omissions = changes.diff, {}
  local batch = { changes = changes, git = changes:git(), binary = binary, write = write }
  batch.made, batch.files, batch.bytes = {}, 0, 0
  setmetatable(batch, Batch)
  for _, node in ipairs(changes.repositories) do
    diff:select(node, false)
  end
  for _, top in ipairs({ changes:find(changes.project) or 0, 0 }) do
    for node = top, select(2, diff:node(top)) - 1 do
      if diff:selected(node) and select(3, diff:node(node)) then
        local path = diff:path(node)
        omissions[#omissions + 1] = batch:add(node, changes:relative(path) or path:sub(2))
      end
    end
    batch:flush()
    diff:select(top, false)
  end
  return omissions
end

return M
