---Apply, discard and undo, with their questions, and what they mean for open buffers.
local focus = require("sbx.focus")
local rows = require("sbx.rows")
local text = require("sbx.text")

local M = {}

local MAX_NAMED = 8

---@class sbx.nvim.How
---@field origin sbx.nvim.Focus
---@field force? boolean ask nothing
---@field ask? boolean the person has not pointed at these very paths
---@field done? function called if it worked

---@param heading string
---@param items string[]
---@param question? string
---@return string[]
local function listing(heading, items, question)
  local lines = { heading }
  for index = 1, math.min(#items, MAX_NAMED) do
    lines[#lines + 1] = "  " .. items[index]
  end
  lines[#lines + 1] = #items > MAX_NAMED and ("  and %d more"):format(#items - MAX_NAMED) or nil
  lines[#lines + 1] = question
  return lines
end

---@param paths string[]
---@return fun(path: string?): boolean is_chosen whether a path is at or below one of them
local function chooser(paths)
  local chosen = {}
  for _, path in ipairs(paths) do
    chosen[path] = true
  end
  return function(path)
    while path and not chosen[path] do
      path = path:match("^(.*)/")
    end
    return path ~= nil
  end
end

---The changes that some paths stand for, at the last look.
---@param sandbox sbx.nvim.Sandbox
---@param paths string[]
---@return sbx.nvim.Row[]
local function covered(sandbox, paths)
  local is_chosen = chooser(paths)
  return vim.tbl_filter(function(unit)
    return is_chosen(unit.path)
  end, rows.units(sandbox.changes or {}))
end

---A path as sbx names it, also if the file is not there yet.
---@param path string
---@return string
function M.real_path(path)
  local parent, name = path:match("^(.+)/([^/]+)$")
  return vim.uv.fs_realpath(path) or parent and M.real_path(parent) .. "/" .. name or path
end

---@alias sbx.nvim.Files table<integer, { path: string, stamp: string, type: string? }>

---@return sbx.nvim.Files files of the loaded buffers
local function open_files()
  local files = {}
  for _, info in ipairs(vim.fn.getbufinfo({ bufloaded = 1 })) do
    if vim.bo[info.bufnr].buftype == "" and info.name:find("^/") then
      local stat = vim.uv.fs_stat(info.name)
      local stamp = stat and table.concat({ stat.ino, stat.ctime.sec, stat.ctime.nsec }, " ") or ""
      files[info.bufnr] =
        { path = M.real_path(info.name), stamp = stamp, type = stat and stat.type }
    end
  end
  return files
end

---Reloads the buffers whose files have changed. :checktime would put off hidden ones, and ask
---about new and deleted files.
---@param before sbx.nvim.Files
---@param project string
---@return string[] unsaved the names of those that were left as they are
local function reload(before, project)
  local unsaved = {}
  for buffer, file in pairs(open_files()) do
    if before[buffer] and before[buffer].stamp ~= file.stamp then
      if vim.bo[buffer].modified then
        unsaved[#unsaved + 1] = text.short(file.path, project)
      elseif (file.type or "file") == "file" then
        pcall(vim.api.nvim_buf_call, buffer, function()
          local view = vim.fn.winsaveview()
          vim.cmd("silent keepalt keepjumps edit")
          vim.fn.winrestview(view)
        end)
      end
    end
  end
  return unsaved
end

---@param sandbox sbx.nvim.Sandbox
---@param verb string "apply" or "undo"
---@param paths string[]?
---@param failure sbx_client.Error
---@return boolean
local function confirm_force(sandbox, verb, paths, failure)
  local conflicts = {}
  for _, unit in ipairs(verb == "apply" and covered(sandbox, paths or {}) or {}) do
    if unit.conflict then
      local reason = (rows.warning(unit) or ""):gsub(".*conflict: ", "")
      conflicts[#conflicts + 1] = text.short(unit.path, sandbox.project) .. ": " .. reason
    end
  end
  conflicts[1] = conflicts[1] or text.printable(failure.message)
  local question = verb == "apply" and "Overwrite the host's version? :Sbx undo brings it back."
    or "Undo anyway? The host's later work goes into the pending changes."
  return text.confirm(listing("Nothing was changed, because:", conflicts, question), "&Force")
end

---@param sandbox sbx.nvim.Sandbox
---@param verb "apply"|"undo"|"discard"
---@param paths string[]?
---@param how sbx.nvim.How
local function perform(sandbox, verb, paths, how)
  local before, count = open_files(), paths and verb ~= "undo" and #covered(sandbox, paths)
  local force = verb ~= "discard" and how.force or nil
  sandbox:request(verb, { paths = paths, force = force }, function(failure, result)
    local unsaved = reload(before, sandbox.project) -- a failure may have come half way
    sandbox:refresh(function()
      if not failure then
        local past = ({ apply = "applied", undo = "undid", discard = "discarded" })[verb]
        local message = past
          .. " "
          .. text.count(result.count > 0 and count or result.count, "change")
        if how.done then
          how.done()
        end
        if unsaved[1] then
          message = message .. "; unsaved, so not reloaded: " .. table.concat(unsaved, ", ")
        end
        text.say(message, unsaved[1] and "WARN" or nil)
      elseif failure.code ~= "ESTALE" or verb == "discard" then
        text.say(failure.message, "ERROR")
      elseif force then
        text.say(failure.message .. "; force never drops the host's commits", "ERROR")
      elseif
        how.origin:is_kept("nothing was forced: " .. failure.message)
        and confirm_force(sandbox, verb, paths, failure)
      then
        perform(sandbox, verb, paths, vim.tbl_extend("force", how, { force = true }))
      end
    end)
  end)
end

---@param sandbox sbx.nvim.Sandbox
---@param units sbx.nvim.Row[]
---@return string[] labels, boolean risky those with a warning come first
local function describe(sandbox, units)
  local labels, plain, risky = {}, {}, false
  for _, row in ipairs(units) do
    local warning = rows.warning(row)
    local label = rows.label(row, sandbox.project) .. (warning and "  ! " .. warning or "")
    table.insert(warning and labels or plain, label)
    risky = risky or (warning or ""):find("runs later") ~= nil
  end
  return vim.list_extend(labels, plain), risky
end

---@param sandbox sbx.nvim.Sandbox
---@param paths string[]
---@param how sbx.nvim.How
function M.apply(sandbox, paths, how)
  local units, unsaved = covered(sandbox, paths), {}
  local labels, risky = describe(sandbox, units)
  local is_changed = chooser(rows.paths(units))
  for buffer, file in pairs(open_files()) do
    if vim.bo[buffer].modified and is_changed(file.path) then
      unsaved[#unsaved + 1] = text.short(file.path, sandbox.project)
    end
  end
  local question = (how.ask or risky or #units > #paths)
      and listing(("Apply %s?"):format(text.count(#units, "change")), labels)
    or {}
  if unsaved[1] then
    local advice = "Apply anyway? The files change, and these buffers stay as they are."
    vim.list_extend(question, listing("You have unsaved edits in:", unsaved, advice))
  end
  if
    how.force
    or not question[1]
    or how.origin:is_kept("nothing was applied") and text.confirm(question, "&Apply")
  then
    perform(sandbox, "apply", paths, how)
  end
end

---@param sandbox sbx.nvim.Sandbox
---@param paths string[]
---@param how sbx.nvim.How
function M.discard(sandbox, paths, how)
  local units = covered(sandbox, paths)
  local heading = ("Discard %s for good?"):format(text.count(#units, "change"))
  local question = listing(heading, (describe(sandbox, units)))
  if
    how.force
    or how.origin:is_kept("nothing was discarded") and text.confirm(question, "&Discard")
  then
    perform(sandbox, "discard", paths, how)
  end
end

---@param sandbox sbx.nvim.Sandbox
---@param paths string[]?
---@param force boolean?
function M.undo(sandbox, paths, force)
  perform(sandbox, "undo", paths, { force = force, origin = focus.note() })
end

return M
