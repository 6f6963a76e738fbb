---Ties a changeset to a sandbox that is starting.
local Changeset = require("sbx.changeset")
local fs = require("sbx.core.fs")
local problem = require("sbx.problem")
local store = require("sbx.changeset.store")

local M = {}

local MAX_INDEX = 256 << 20

---@class sbx.Keeping
---@field name? string in the store
---@field directory? string
---@field parent? string where one that is named after the command goes, if not in the store
---@field apply? "project"|"all" when the command succeeds
---@field unasked? boolean keep it without a prompt

---The index as the run finds it. It tells a refresh from staging, and has the bases for merges.
---@param changeset sbx.Changeset
---@param project sbx.Project
local function save_index(changeset, project)
  local copy = changeset:own("index")
  if changeset.record.count == 0 then
    os.remove(copy)
    local index = project.git and fs.read(project.git .. "/index", MAX_INDEX)
    if index then
      fs.write(copy, index)
    end
  end
end

---Opens the changeset that the box asks for, and makes it the box's layer.
---@param box sbx.Box
---@param keeping sbx.Keeping
---@return sbx.Changeset
function M.begin(box, keeping)
  local directory = keeping.directory or keeping.name and store.named(keeping.name)
  local changeset = directory and Changeset.open_or_create(directory)
    or store.create_after(keeping.parent or store.directory(), box.command[1] or box.recipe)
  local project = require("sbx.project").find(box.cwd)
  local ok, failure = pcall(function()
    local run = { cwd = box.cwd, project = project.root, command = box.command }
    changeset:begin_run(run, box.layer)
    box.layer.kept = true
    if changeset.memory then
      box.held[#box.held + 1] = changeset.memory
      box.layer.held = #box.held
    end
    problem.check(not box.as_root or fs.write(changeset:own("as-root"), ""))
    changeset.record.recipe = box.recipe
    save_index(changeset, project)
  end)
  if not ok then
    changeset:remove_if_spent()
    changeset:close()
    error(failure, 0)
  end
  if changeset:name() == changeset.directory then
    box:hide(changeset.directory)
    store.note_outside(changeset.directory)
  end
  if changeset.record.away and not changeset.memory then
    box:hide(require("sbx.path").parent(changeset.record.away) --[[@as string]])
  end
  box:env("SBX_CHANGESET", changeset:name())
  return changeset
end

---@param changeset sbx.Changeset
---@param box sbx.Box
---@param layout sbx.Layout
function M.note_view(changeset, box, layout)
  local overlays, state = {}, layout.layers[box.layer]
  changeset.made = {}
  for path in pairs(state and state.made or {}) do
    changeset.made[path] = layout.host:likeness("directory", path, "")
  end
  for path, zone in pairs(changeset.record.privileged and layout.zones or {}) do
    overlays[#overlays + 1] = zone.layer and path or nil
  end
  changeset:note_view({ hidden = layout.hidden, protected = box.protected, overlays = overlays })
end

return M
