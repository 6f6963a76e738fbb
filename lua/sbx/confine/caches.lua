---A layer over the caches in the home, which lasts between the runs of one recipe in one project.
---It is a changeset that stays in its running state, so that a start never has to look into it.
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local user = require("sbx.user")

local M = {}

local PROGRAM_DIRECTORIES = { "~/.local/bin", "~/.bun/bin", "~/.cargo/bin", "~/go/bin" }
local MAX_LAYERS = 256

---@param box sbx.Box
---@return string
local function stem_of(box)
  local project = box:project().root
  local hash = paths.digest(box.recipe .. "\0" .. project)
  local words = ("%s-%s"):format(paths.name(box.recipe):gsub("%.lua$", ""), paths.name(project))
  return ("%s/cache-%s-%012x"):format(
    box:resolve(user.store),
    words:gsub("[^%w_.-]", "_"):sub(1, 60),
    hash >> 16
  )
end

---Makes the layer, or brings it back to its running state after someone has looked at it.
---@param box sbx.Box
---@param directory string
---@param layer sbx.Layer
---@return sbx.Handle? lock
local function revive(box, directory, layer)
  local Changeset = require("sbx.changeset")
  local changeset, message, code = problem.attempt(Changeset.open_or_create, directory, true)
  if code == "EAGAIN" then
    return nil
  end
  problem.check(changeset, message, code).record.cache = true
  -- Copying every cache to memory and back would cost more than it saves.
  if not require("sbx.overlay").fits(directory) and not require("sbx.placement").spare_disk() then
    require("sbx.placement").in_memory(layer)
    changeset:yield_turn()
    return changeset.lock
  end
  changeset:begin_run({ cwd = box.cwd, project = box:project().root, command = box.command }, layer)
  local hidden = {}
  for path, rule in pairs(box.rules) do
    hidden[#hidden + 1] = rule.kind == "hide" and path or nil
  end
  changeset:note_view({ hidden = hidden, overlays = { box.home } })
  problem.check(fs.write(changeset:own("warm"), changeset.record.away or ""))
  return changeset.lock
end

---@param box sbx.Box
---@param layer sbx.Layer
---@return string directory, sbx.Handle? lock
local function take_layer(box, layer)
  local stem = stem_of(box)
  for number = 1, MAX_LAYERS do
    local directory = number == 1 and stem or stem .. "-" .. number
    local lock, _, code = fs.lock(directory .. "/.sbx/format")
    local away = lock and fs.read(directory .. "/.sbx/warm")
    if away and (away == "" or fs.stat(away)) then
      layer.directory = away ~= "" and away or directory .. "/.sbx"
      return directory, lock
    elseif lock then
      lock:close()
    end
    lock = code ~= "EAGAIN" and revive(box, directory, layer) or nil
    if lock then
      return directory, lock
    end
  end
  return problem.raise("%d sandboxes are running in this project already", MAX_LAYERS)
end

---Calls `visit` for each entry that the layer has in a directory of programs.
---@param box sbx.Box
---@param layer sbx.Layer
---@param visit fun(path: string, copy: string, ours: sbx.Stat)
local function each_program(box, layer, visit)
  for _, place in ipairs(layer.directory and PROGRAM_DIRECTORIES or {}) do
    local directory = box:resolve(place)
    local copy = layer.directory .. "/live" .. directory
    -- The sandbox may have put a link on the way.
    for name in pairs(fs.stat(copy) and paths.resolve(copy) == copy and fs.list(copy) or {}) do
      local ours = fs.stat(copy .. "/" .. name)
      if ours then
        visit(directory .. "/" .. name, copy .. "/" .. name, ours)
      end
    end
  end
end

---@param box sbx.Box
---@param layer sbx.Layer
local function begin(box, layer)
  local began = fs.now()
  local directory, lock = take_layer(box, layer)
  box.own_directory = directory .. "/.sbx/own"
  if layer.directory and not paths.within(layer.directory, directory) then
    box:hide(paths.parent(layer.directory) --[[@as string]])
  end
  box.held[#box.held + 1] = lock
  local stale = {}
  each_program(box, layer, function(path, copy, ours)
    local theirs = fs.stat(path)
    local upgraded = theirs
      and math.max(theirs.ctime, (fs.stat(path, true) or theirs).ctime) >= ours.ctime
    if upgraded or theirs and paths.name(path) == box.command[1] then
      problem.check(fs.remove_tree(copy))
    end
    stale[copy] = ours.ctime
  end)
  box.endings[#box.endings + 1] = function()
    local names = {}
    each_program(box, layer, function(path, copy, ours)
      local is_new = ours.ctime > began and ours.ctime ~= stale[copy] and ours.type ~= "device"
      names[#names + 1] = is_new and "~" .. paths.below(path, box.home) or nil
    end)
    table.sort(names)
    return names[1]
      and ("installed only for this sandbox: %s; see `sbx status %s`"):format(
        table.concat(names, ", "),
        paths.name(directory)
      )
  end
end

---@param box sbx.Box
---@return sbx.Layer
local function layer_of(box)
  if box.cache_layer then
    return box.cache_layer --[[@as sbx.Layer]]
  end
  local layer = { kept = true, lasting = true }
  box.cache_layer = layer
  if fs.stat(box.home) and box.home ~= "/" then
    box.rules[box.home] = { kind = "overlay", layer = layer, read_only = true }
  end
  box:prepare(function()
    begin(box, layer)
  end)
  return layer
end

---Makes the home read-only, but for these directories.
---@param box sbx.Box
---@param caches string[]
function M.add(box, caches)
  local layer = layer_of(box)
  for _, cache in ipairs(caches) do
    local real = box:resolve(cache)
    local above = box:rule_above(real)
    if not paths.within(box.home, real) and not (above and above.kind == "open") then
      box.rules[real] = { kind = "open", layer = layer }
    end
  end
end

return M
