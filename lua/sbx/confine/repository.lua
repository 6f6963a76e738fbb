---Lets git work in a writable project, without letting it be set up to run anything outside.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local private = require("sbx.confine.private")

local M = {}

local MAX_DEPTH = 8
-- Each start looks this far into the project for other repositories.
local NESTED_DEPTH, MAX_NESTED_LOOKS = 2, 400

---A repository's git directory, with those of its linked work trees and submodules.
---@param top string
---@param found? table<string, true>
---@param depth? integer
---@return table<string, true>
local function git_directories(top, found, depth)
  found, depth = found or {}, depth or 0
  local entries = depth < MAX_DEPTH and fs.list(top) or {}
  found[top] = entries.HEAD and true or nil
  for name, type in pairs(entries) do
    if type == "directory" and (not entries.HEAD or name == "modules" or name == "worktrees") then
      git_directories(top .. "/" .. name, found, depth + 1)
    end
  end
  return found
end

---Carries the harmless differences between two texts over to a configuration file.
---@param file string
---@param before string
---@param after string
---@param said string[]
local function carry_over(file, before, after, said)
  local gitconfig = require("sbx.gitconfig")
  local git <close> = require("sbx.review.git").new()
  local old, new = gitconfig.parse(git, before) or {}, gitconfig.parse(git, after)
  local refused = { not new and "all, as git cannot read them" or nil }
  local added, replaced = gitconfig.only_in(new or {}, old), {}
  for _, setting in ipairs(added) do
    replaced[setting.key] = not gitconfig.is_harmless(setting) or nil
  end
  for _, setting in ipairs(gitconfig.only_in(old, new or old)) do
    if
      gitconfig.is_harmless({ key = setting.key, value = "ssh://a" }) and not replaced[setting.key]
    then
      git:run({
        "config",
        "--file",
        file,
        "--fixed-value",
        "--unset-all",
        "--",
        setting.key,
        setting.value,
      })
    end
  end
  for _, setting in ipairs(added) do
    local words = { "config", "--file", file, "--add", "--", setting.key, setting.value }
    if not (gitconfig.is_harmless(setting) and git:ask(words)) then
      refused[#refused + 1] = setting.key
    end
  end
  said[#said + 1] = refused[1]
    and ("git settings that were not kept in %s: %s (see --allow-git-settings)"):format(
      file,
      table.concat(refused, ", ")
    )
end

---Takes from a repository that the sandbox has made whatever would run outside.
---@param directory string
---@param said string[]
local function disarm(directory, said)
  local move_aside = require("sbx.confine.guard").move_aside
  local stat = fs.stat(directory .. "/hooks")
  local armed = stat and stat.type ~= "directory"
  for name in pairs(fs.list(directory .. "/hooks") or {}) do
    armed = armed or not name:find("%.sample$")
  end
  said[#said + 1] = armed and move_aside(directory .. "/hooks") or nil
  local common = fs.stat(directory .. "/commondir")
  local is_worktree = paths.name(paths.parent(directory) or "") == "worktrees"
  if common and not (is_worktree and private.read(directory .. "/commondir") == "../..\n") then
    said[#said + 1] = move_aside(directory .. "/commondir")
  end
  for _, file in ipairs({ directory .. "/config", directory .. "/config.worktree" }) do
    local text = private.read(file)
    local git <close> = fs.stat(file) and require("sbx.review.git").new() or nil
    -- Every submodule has a work tree setting.
    local rest = text
        and directory:find("/modules/")
        and text:gsub("\n%s*worktree = %.%.[%w/._-]*", "")
      or text
    if git and (not rest or #require("sbx.gitconfig").risky(git, "", rest) > 0) then
      said[#said + 1] = move_aside(file)
      carry_over(file, "", text or "", {})
    end
  end
end

local function always()
  return true
end

---@param box sbx.Box
---@param settings string
local function note_hook_paths(box, settings)
  for value in settings:gmatch('[Hh]ooks[Pp]ath%s*=%s*"?([^\r\n"]+)') do
    local path = box:resolve(paths.expand(value, box:project().root, box.home))
    box.hook_paths[#box.hook_paths + 1] = paths.within(path, box:project().root) and path or nil
  end
end

---@param box sbx.Box
---@param directory string
---@param file string
local function protect_settings(box, directory, file)
  local stat = fs.stat(file)
  if not stat then
    box.refused[file] = always
    return
  elseif stat.type ~= "file" or box.rules[file] then
    return box:freeze(file)
  end
  local copy, text = private.copy(box, file)
  box.checks[#box.checks + 1] = function(said)
    local after = private.read(copy)
    if after and after ~= text then
      carry_over(file, text, after, said)
    end
  end
  for key, value in text:gmatch('\n%s*(%a+)%s*=%s*"?([^\r\n"]+)') do
    key = key:lower()
    if key == "path" then -- an include
      box:freeze(paths.expand(value, directory, box.home))
    elseif key == "worktree" then
      box:freeze(paths.expand(value, directory, box.home) .. "/.git")
    end
  end
  note_hook_paths(box, text)
end

---@param box sbx.Box
---@param directory string
local function protect(box, directory)
  box.rules[directory] = box.rules[directory] or { kind = "pin" }
  if fs.stat(directory .. "/gitdir") then
    box:freeze(directory .. "/gitdir")
    box:freeze(directory .. "/commondir")
  else
    box.refused[directory .. "/commondir"] = always
    fs.mkdir(directory .. "/hooks")
    box:freeze(directory .. "/hooks")
    protect_settings(box, directory, directory .. "/config")
  end
  protect_settings(box, directory, directory .. "/config.worktree")
  local todo = directory .. "/rebase-merge/git-rebase-todo"
  local before = fs.read(todo)
  box.checks[#box.checks + 1] = function(said)
    local after = fs.read(todo)
    local lines = after ~= before and "\n" .. (after or "") or ""
    if lines:find("\n%s*exec%s") or lines:find("\n%s*x%s") then
      said[#said + 1] = require("sbx.confine.guard").move_aside(todo)
    end
  end
end

---@param stat sbx.Stat
---@return boolean
local function is_no_directory(stat)
  return stat.type ~= "directory"
end

---Each `.git` at the top of the project or a little below, and the git directory that it means.
---@param box sbx.Box
---@return table<string, string>
local function repositories_near(box)
  local project, found, looks = box:project(), {}, 0
  local queue =
    { { project.root, 0 }, box.cwd ~= project.root and { box.cwd, NESTED_DEPTH } or nil }
  for _, item in ipairs(queue) do
    local place, depth = item[1], item[2]
    local pointer = paths.join(place, ".git")
    local stat = fs.stat(pointer, true) and fs.stat(pointer) -- not a link that leads nowhere
    if stat then
      local target = stat.type == "file" and require("sbx.project").pointed_at(pointer, "gitdir: ")
        or paths.resolve(pointer)
      found[pointer] = paths.within(target, project.root) and target
        or project.common
        or (pointer .. "/none")
    end
    for name, type in pairs(depth < NESTED_DEPTH and fs.list(place, MAX_NESTED_LOOKS) or {}) do
      local is_worth = type == "directory" and name ~= ".git" and name ~= "node_modules"
      if is_worth and looks < MAX_NESTED_LOOKS then
        looks, queue[#queue + 1] = looks + 1, { paths.join(place, name), depth + 1 }
      end
    end
  end
  return found
end

---Call it from `box:prepare`.
---@param box sbx.Box
function M.protect(box)
  local project = box:project()
  local began = fs.now()
  local known, pointers = {}, repositories_near(box)
  for pointer, top in pairs(pointers) do
    git_directories(top, known)
    if top ~= pointer then
      box:freeze(pointer)
    end
  end
  for _, directory in ipairs(paths.sorted(known)) do
    protect(box, directory)
  end
  for _, file in ipairs({ "~/.gitconfig", require("sbx.user").relocate("~/.config/git/config") }) do
    note_hook_paths(box, fs.read(paths.expand(file, "/", box.home)) or "")
  end
  for place in pairs({ [project.root] = true, [box.cwd] = true }) do
    local pointer, head = paths.join(place, ".git"), paths.join(place, "HEAD")
    box.refused[pointer] = not pointers[pointer] and is_no_directory or nil
    -- With this, and a broken .git, git would take the work tree for a bare repository.
    box.refused[head] = not fs.stat(head) and always or nil
  end
  box.checks[#box.checks + 1] = function(said)
    local found = {}
    for _, top in pairs(repositories_near(box)) do
      git_directories(top, found)
    end
    for directory in pairs(found) do
      -- The look at the start may have missed one of the user's, which must be left alone.
      local config = not known[directory] and fs.stat(directory .. "/config")
      if not known[directory] and (not config or config.ctime >= began) then
        disarm(directory, said)
      end
    end
  end
end

return M
