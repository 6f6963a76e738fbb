---The files in a project that tools run unasked. Those that git does not track are read-only. A
---tracked one stays writable, or git could not switch branches. Changes are named at the end.
local fs = require("sbx.core.fs")
local known = require("sbx.review.known")
local paths = require("sbx.path")

local M = {}

local MAX_FILES, MAX_DEPTH = 200, 4

---@param path string
---@param found table<string, string> gets each file, with what tells its versions apart
---@param depth integer
local function collect(path, found, depth)
  local stat = fs.stat(path)
  if stat and stat.type == "directory" and depth < MAX_DEPTH then
    for name in pairs(fs.list(path, MAX_FILES) or {}) do
      if name ~= "node_modules" then
        collect(path .. "/" .. name, found, depth + 1)
      end
    end
  elseif stat then
    local small = stat.type == "file" and stat.size < 65536 and fs.read(path)
    found[path] = stat.mode .. " " .. (small or fs.readlink(path) or stat.ctime)
  end
end

---@param box sbx.Box
---@return string[]
local function candidates(box)
  local list = table.move(box.hook_paths, 1, #box.hook_paths, 1, {})
  for place in pairs({ [box:project().root] = true, [box.cwd] = true }) do
    local entries = fs.list(place) or {}
    for name, rest in known.project_hooks:gmatch("([^%s/]+)(%S*)") do
      list[#list + 1] = entries[name] and paths.join(place, name .. rest) or nil
    end
  end
  return list
end

---Call it from `box:prepare`.
---@param box sbx.Box
function M.protect(box)
  local project, before, is_tracked = box:project(), {}, nil
  for _, top in ipairs(candidates(box)) do
    local files, untracked, any_tracked = {}, {}, false
    collect(top, files, 0)
    for path, version in pairs(files) do
      is_tracked = is_tracked or require("sbx.project").tracker(project)
      before[path], any_tracked = version, any_tracked or is_tracked(path)
      untracked[#untracked + 1] = not is_tracked(path) and path or nil
    end
    for _, path in ipairs(not any_tracked and fs.stat(top) and { top } or untracked) do
      box:freeze(path)
    end
  end
  box.checks[#box.checks + 1] = function(said)
    local after, names = {}, {}
    for _, top in ipairs(candidates(box)) do
      collect(top, after, 0)
    end
    for _, path in ipairs(paths.sorted(after)) do
      local name = paths.within(path, project.root) and paths.below(path, project.root):sub(2)
        or path
      names[#names + 1] = after[path] ~= before[path] and name .. (before[path] and "" or " (new)")
        or nil
    end
    said[#said + 1] = names[1]
      and "check these before a tool runs them: " .. table.concat(names, ", ")
  end
end

return M
