---Turns rules about paths into the steps of a plan. It is a pure function of the rules and the
---host that it is given. A rule for a deeper path wins over one above it.
local PLACE = require("sbx.layout.place")
local hosts = require("sbx.layout.host")
local paths = require("sbx.path")

local M = {}

---@alias sbx.RuleKind
---| "overlay" # the host's files under `layer`, or read-only and without their sockets if none
---| "bind" # the host's own files, or `source`
---| "tmpfs"
---| "proc"
---| "devpts"
---| "open" # like "overlay", but it shares the read-only overlay above if that has its layer
---| "hide" # with `mode`, an empty directory that can be written
---| "show" # the host's files again, inside a directory that is hidden or fresh
---| "pin" # cannot be removed or renamed on the host, nor written if `read_only`
---| "likeness" # in an overlay, a directory that can be written though the host's cannot be read
---| "directory" # this kind and the next are made only inside a fresh directory
---| "symlink"
---| "file" # `text`, or a copy of the host's file that belongs to the user

---@class sbx.Rule
---@field kind sbx.RuleKind
---@field layer? sbx.Layer
---@field source? string
---@field text? string
---@field mode? integer
---@field read_only? boolean
---@field devices? boolean
---@field optional? boolean what it hides may vanish first
---@field via? string it is hidden only as the target of a link in this directory
---@field by_default? boolean no one asked for this path by name
---@field stand_in? string the link in the sandbox that takes the place of a pinned file

---@class sbx.Layout
---@field steps sbx.Step[]
---@field notes { path: string, text: string }[] where the view differs from the host
---@field hidden string[] every path that is hidden, aliases included
---@field host sbx.Host
---@field rules table<string, sbx.Rule>
---@field zones table<string, sbx.Zone>
---@field wanted table<string, table<string, true>> the names that lead to places of work
---@field inhabited table<string, table<string, true>> the names that lead to rules that add files
---@field copied integer bytes
---@field places table<string, true>
---@field squashed table<string, true> below these, all files are to seem the user's
---@field layers table<sbx.Layer, { base: string, made: table<string, true> }>
---@field count integer
local Layout = {}
Layout.__index = Layout

local MOUNTED = { overlay = true, bind = true, tmpfs = true, proc = true, devpts = true }

---@param step sbx.Step
function Layout:add(step)
  self.steps[#self.steps + 1] = step
end

---@param path string
---@param format string
function Layout:note(path, format, ...)
  self.notes[#self.notes + 1] = { path = path, text = format:format(...) }
end

---A note that is only for -v.
---@param format string
function Layout:remark(format, ...)
  self:note("-", format, ...)
end

---@param prefix string
---@return string
function Layout:scratch_name(prefix)
  self.count = self.count + 1
  return prefix .. self.count
end

---Whether a rule of its own decides what is at `path`.
---@param path string
---@return boolean
function Layout:claimed(path)
  local rule = self.rules[path]
  return rule ~= nil
    and (MOUNTED[rule.kind] or rule.kind == "hide" or rule.kind == "file" or rule.kind == "open")
end

---Whether the command works at or below `path`.
---@param path string
---@return boolean
function Layout:is_wanted(path)
  return path == "/" or self.places[path] or self.wanted[path] ~= nil
end

---Makes the upper and work directories for an overlay at `path`.
---@param layer sbx.Layer
---@param path string
---@return string upper, string work
function Layout:layer_directories(layer, path)
  local state = self.layers[layer]
  if not state then
    state = { base = self:scratch_name("layer"), made = {} }
    self.layers[layer] = state
    self:add({ op = "directory", target = state.base })
    if layer.directory then
      local source = not layer.held and layer.directory or nil
      self:add({ op = "bind", source = source, held = layer.held, target = state.base })
    end
    self:add({ op = "directory", target = state.base .. "/work", mode = 448 })
  end
  local function make_upper(directory)
    local target = state.base .. "/live" .. paths.below(directory, "/")
    if not state.made[directory] then
      state.made[directory] = true
      if directory ~= "/" then
        make_upper(paths.parent(directory))
      end
      self:add(self.host:likeness("directory", directory, target))
    end
    return target
  end
  local work = self:scratch_name(state.base .. "/work/")
  self:add({ op = "directory", target = work, mode = 448 })
  return make_upper(path), work
end

---@param layout sbx.Layout
---@param rules table<string, sbx.Rule>
local function adopt_rules(layout, rules)
  local host, hidden, adopted = layout.host, layout.hidden, layout.rules
  for path, rule in pairs(rules) do
    adopted[path] = rule
    if rule.kind == "hide" then
      hidden[#hidden + 1] = path
      if host.has_aliases then
        for _, alias in ipairs(host:aliases(path)) do
          hidden[#hidden + 1], adopted[alias] = alias, rules[alias] or rule
        end
      end
    elseif
      MOUNTED[rule.kind]
      or rule.kind == "show"
      or rule.kind == "file"
      or rule.kind == "open"
    then
      hosts.add_branch(layout.inhabited, path)
    end
  end
end

---@param host sbx.Host
---@param places string[]
---@return boolean
local function meets_other_owners(host, places)
  for _, place in ipairs(not host.privileged and places or {}) do
    local path = place ---@type string?
    while path and not host:is_shared(path) do
      path = paths.parent(path)
    end
    if path or host.as_root then
      return true
    end
  end
  return false
end

---@param layout sbx.Layout
---@param directory string
---@param entries string[] paths in it that are to be absent
local function hide_entries(layout, directory, entries)
  local zone = paths.nearest(layout.zones, directory)
  if zone and zone.kind == "overlay" then
    return zone:put_whiteouts(directory, entries)
  end
  table.sort(entries)
  for _, path in ipairs(zone and entries or {}) do
    PLACE.hide(layout, paths.nearest(layout.zones, directory), path, layout.rules[path])
  end
end

---Carries out the rules, each after those above it. Most rules only hide an entry, and those are
---taken a directory at a time, under its path with a slash at the end.
---@param layout sbx.Layout
---@return table<string, true> absent the paths at and below which there is nothing
local function place_rules(layout)
  local order, absent, hidden_in = {}, {}, {}
  local inhabited, parent_of = layout.inhabited, paths.parent
  for path, rule in pairs(layout.rules) do
    if rule.kind == "hide" and not rule.mode and not inhabited[path] then
      local directory = parent_of(path) --[[@as string]]
      local entries = hidden_in[directory]
      if not entries then
        entries = {}
        hidden_in[directory], order[#order + 1] = entries, directory .. "/"
      end
      absent[path], entries[#entries + 1] = true, path
    else
      order[#order + 1] = path
    end
  end
  table.sort(order)
  for _, path in ipairs(order) do
    local rule = layout.rules[path]
    if rule then
      local above = paths.nearest(layout.zones, parent_of(path))
      if MOUNTED[rule.kind] or above and not paths.nearest(absent, path) then
        PLACE[rule.kind](layout, above, path, rule)
      end
    elseif not paths.nearest(absent, path:sub(1, -2)) then
      hide_entries(layout, path:sub(1, -2), hidden_in[path:sub(1, -2)])
    end
  end
  return absent
end

---@param rules table<string, sbx.Rule> by real path
---@param places string[] where the command is likely to write, the working directory first
---@param host sbx.Host
---@return sbx.Layout
function M.plan(rules, places, host)
  local layout = setmetatable({ host = host, copied = 0, count = 0 }, Layout)
  layout.steps, layout.notes, layout.hidden, layout.rules, layout.zones = {}, {}, {}, {}, {}
  layout.wanted, layout.inhabited, layout.places, layout.layers = {}, {}, {}, {}
  for _, place in ipairs(places) do
    layout.places[place] = true
    hosts.add_branch(layout.wanted, place)
  end
  layout.squashed = {}
  adopt_rules(layout, rules)
  local owners = meets_other_owners(host, places) and require("sbx.layout.owners")
  local uncopied = owners and owners.divide(layout, places)

  local absent = place_rules(layout)
  if owners and uncopied then
    owners.copy(layout, uncopied)
  end
  for _, place in ipairs(places) do
    local zone = paths.nearest(layout.zones, place)
    if zone and zone.step.source and host.fuse_mode == "lower" and place == places[1] then
      zone.step.fuse_lower = zone.kind == "overlay" or nil
    end
    if
      zone
      and zone.layer
      and not zone.skeleton
      and not (zone.step.read_only or zone.step.squash)
      and not paths.nearest(absent, place)
    then
      zone:open_way(place)
    end
  end
  for _, path in ipairs(paths.sorted(layout.zones)) do
    if layout.zones[path].kind == "overlay" then
      layout.zones[path]:finish()
    end
  end
  return layout
end

return M
