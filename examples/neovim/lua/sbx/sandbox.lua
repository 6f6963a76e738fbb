---The open sandboxes. Each has a server of its own, so that one which is slow to open, or dies,
---holds up no other. When Neovim ends so does the server's input, and the changes stay pending.
local config = require("sbx.config")
local text = require("sbx.text")

local M = {}

---@class sbx.nvim.Change
---@field path string
---@field relative? string
---@field kind "added"|"modified"|"deleted"
---@field type string
---@field conflict? boolean
---@field remark? string

---@class sbx.nvim.Sandbox
---@field client sbx_client.Client
---@field id integer its number in this Neovim, and `b:sbx` in its buffers
---@field box integer its number in the protocol
---@field recipe string
---@field name string
---@field project string
---@field cwd string
---@field command string[]
---@field changes? sbx.nvim.Change[] at the last look
---@field failure? sbx_client.Error why the last look failed
---@field pause integer milliseconds until it is worth looking again
---@field running integer commands
---@field closed? boolean
---@field watchers table<string, function> called after each look, and at the end
---@field package looking? function[] who waits for the look after the one under way
local Sandbox = {}
Sandbox.__index = Sandbox

local MIN_PAUSE = 500

---The one that was used last comes first.
---@type sbx.nvim.Sandbox[]
M.all = {}

---Those who wait for a sandbox that is opening, by its directory, recipe and options.
local opening, count = {}, 0

---@param sandbox sbx.nvim.Sandbox
local function forget(sandbox)
  M.all = vim.tbl_filter(function(other)
    return other ~= sandbox
  end, M.all)
end

function Sandbox:use()
  forget(self)
  table.insert(M.all, 1, self)
end

---@param method string
---@param params table
---@param callback sbx_client.Callback
function Sandbox:request(method, params, callback)
  params.box = self.box
  self.client:request(method, params, callback)
end

function Sandbox:announce()
  for _, watcher in pairs(self.watchers) do
    watcher()
  end
end

---Looks at the changes. Calls that come during a look share the next one.
---@param callback? function
function Sandbox:refresh(callback)
  if self.looking then
    return table.insert(self.looking, callback or function() end)
  end
  local began = vim.uv.hrtime()
  self.looking = {}
  self:request("changes", {}, function(failure, result)
    local waiting = self.looking or {}
    self.looking, self.failure, self.changes = nil, failure, result and result.changes or {}
    if waiting[1] then
      self:refresh(function()
        for _, waiter in ipairs(waiting) do
          waiter()
        end
      end)
    end
    self:announce()
    -- A big changeset gets a tenth of the time.
    self.pause = math.max(MIN_PAUSE, math.floor((vim.uv.hrtime() - began) / 1e5))
    if callback then
      callback()
    end
  end)
end

---@package
function Sandbox:retire()
  forget(self)
  self.closed = true
  self:announce()
end

function Sandbox:close()
  self:request("close", {}, function(failure, result)
    if failure then
      text.say(failure.message, "ERROR")
    elseif result.pending > 0 then
      local format = "closed %s; `:Sbx resume %s` has its %s"
      text.say(format:format(self.name, self.name, text.count(result.pending, "change")))
    else
      text.say("closed " .. self.name)
    end
  end)
  self.client:close()
  self:retire()
end

---The sandbox of the current buffer, or else the latest of the current directory.
---@param recipe? string only one of this recipe
---@return sbx.nvim.Sandbox?
function M.current(recipe)
  local found, cwd = nil, vim.fn.getcwd()
  for _, sandbox in ipairs(M.all) do
    if not recipe or sandbox.recipe == recipe then
      if sandbox.id == vim.b.sbx then
        return sandbox
      end
      found = found or text.within(cwd, sandbox.project) and sandbox or nil
    end
  end
  return found
end

---@param recipe string
---@param options table<string, any>
---@param callback fun(sandbox: sbx.nvim.Sandbox) not called if it fails
function M.open(recipe, options, callback)
  local cwd = options.cwd or vim.fn.getcwd()
  local key = vim.inspect({ cwd, recipe, options })
  if opening[key] then
    return table.insert(opening[key], callback)
  end
  count, opening[key] = count + 1, { callback }
  local sandbox = { id = count, recipe = recipe, watchers = {}, running = 0, pause = MIN_PAUSE }
  setmetatable(sandbox, Sandbox)
  sandbox.client = require("sbx_client").start({
    program = config.read().program,
    on_close = function(failure)
      if failure and sandbox.box and not sandbox.closed then
        sandbox:retire()
        text.say(("%s; `:Sbx resume` finds its changes"):format(failure.message), "ERROR")
      end
    end,
  })
  local function try(review)
    local given = vim.tbl_extend("force", options, { cwd = cwd, review = review })
    sandbox.client:request("open", { recipe = recipe, options = given }, function(failure, facts)
      -- `isolate` and the agents write for real without it. `run` always holds, and refuses it.
      if review and failure and failure.message:find("^unknown option '%-%-review'") then
        return try(nil)
      end
      local waiting = opening[key]
      opening[key] = nil
      if failure then
        sandbox.client:close()
        return text.say(failure.message, "ERROR")
      end
      for _, fact in ipairs({ "box", "name", "project", "cwd", "command" }) do
        sandbox[fact] = facts[fact]
      end
      sandbox:use()
      for _, waiter in ipairs(waiting) do
        waiter(sandbox)
      end
    end)
  end
  try(true)
end

---The changesets of this directory's project that have something to apply or undo, newest first.
---@param listing string from `sbx list --json`
---@return { name: string, project: string, changes: integer }[]
function M.kept_in(listing)
  local all, cwd, running = require("sbx_client").decode(listing) or {}, vim.fn.getcwd(), {}
  for _, sandbox in ipairs(all.running or {}) do
    running[sandbox.name] = true
  end
  local kept = vim.tbl_filter(function(changeset)
    return changeset.project ~= nil
      and text.within(cwd, changeset.project)
      and ((changeset.changes or 0) > 0 or changeset.undoable == true)
      and not (running[changeset.name] or vim.startswith(changeset.name, "cache-"))
  end, all.changesets or {})
  table.sort(kept, function(a, b)
    return a.time > b.time
  end)
  return kept
end

return M
