---The launcher's side of a live sandbox: all that a client asks for but commands.
local core = require("sbx.core.launcher")
local fs = require("sbx.core.fs")
local paths = require("sbx.path")
local problem = require("sbx.problem")
local words = require("sbx.live.words")

---@class sbx.Session
---@field recipe sbx.Recipe
---@field box sbx.Box
---@field launch sbx.Launch
---@field description string
---@field result sbx.Outcome so far
---@field in_hook? boolean
local Session = {}
Session.__index = Session

local MAX_READ, MAX_INDEX = 64 << 20, 256 << 20

---Makes the sandbox's own view agree with a discard, wherever that view is the layer's.
---@param changes sbx.Changes
function Session:revert(changes)
  local chosen, diff = {}, changes.diff
  for node, path in changes:walk(0) do
    local zone = diff:selected(node) and paths.nearest(self.launch.layout.zones, path)
    if zone and zone.layer ~= self.box.layer then
      chosen[#chosen + 1] = node
      diff:select(node, false, true)
    end
  end
  local reverted, message, code = diff:revert(self.launch.sandbox)
  problem.check(reverted or code == "ESRCH", message, code)
  for _, node in ipairs(chosen) do
    diff:select(node, true, true)
  end
end

---@param verb "changes"|"patch"|"apply"|"undo"|"discard"
---@param choice sbx.Choice
---@return any
function Session:review(verb, choice)
  local live = require("sbx.changeset.live")
  if not self.launch.changeset then
    local format = "%s keeps no changes; open `run`, or give `isolate` or an agent --review"
    problem.throw({ message = format:format(self.box.recipe), code = "EOPNOTSUPP" })
  end
  local changeset = problem.check(live.look(self.launch.changeset.directory), "the run has ended")
  local git, settles_index = require("sbx.project").find(self.box.cwd).git, false
  local remarks
  local open <close> = require("sbx.diff").of(changeset, function(changes)
    local index = git and changes:find(git .. "/index")
    settles_index = index and changes.diff:selected(index) or false
    if verb == "discard" then
      self:revert(changes)
    elseif verb ~= "undo" and not self.in_hook then -- a hook must see all, as it informs `review`
      require("sbx.review.verdicts").leave_out_discarded(changes, self.recipe, self.result)
    end
    remarks = verb == "changes" and require("sbx.review.summary").remarks(changes)
  end)
  local answer = problem.check(open[verb](open, choice))
  for _, change in ipairs(remarks and answer or {}) do
    change.remark = remarks[change.path]
  end
  if verb == "discard" then
    live.refresh(changeset)
  end
  if settles_index and (verb == "apply" or verb == "discard") then
    -- Both sides have the same now, so what either stages next is measured from this.
    fs.write(changeset:own("index"), fs.read(git .. "/index", MAX_INDEX) or "")
  end
  return answer
end

---@param path string
---@return string
function Session:read(path)
  local project = words.unpack(self.description)[3]
  local view <close> = problem.check(core.view(self.launch.sandbox))
  path = paths.expand(path, project, self.box.home)
  local file <close> = problem.check(core.find_regular(view:fd(), path))
  local text, message, code = fs.read("/proc/self/fd/" .. file:fd(), MAX_READ)
  return problem.check(text, message and "cannot read " .. path .. message:match(":[^:]*$"), code)
end

---@param request string[] the last command's status, a verb, "force" or "", "some" or "all", paths
---@return (string|integer)[] reply
function Session:answer(request)
  local code, verb = math.tointeger(request[1]), request[2]
  local choice = { force = request[3] == "force" }
  choice.paths = request[4] == "some" and table.move(request, 5, #request, 1, {}) or nil
  self.result.code = code and code >= 0 and code or self.result.code
  if verb == "read" then
    return { self:read(request[5]) }
  elseif verb ~= "changes" then
    return { self:review(verb == "diff" and "patch" or verb, choice) }
  end
  local changes = self:review("changes", choice)
  local reply = { #changes }
  for _, it in ipairs(changes) do
    local row = { it.path, it.relative or "", it.kind, it.type, it.conflict and "conflict" or "" }
    row[6] = it.remark or ""
    table.move(row, 1, #row, #reply + 1, reply)
  end
  return reply
end

---Calls the recipe's hooks of one kind, the most basic first.
---@param kind "before"|"after"
---@param argument sbx.Args|sbx.Outcome
function Session:call_hooks(kind, argument)
  for _, ancestor in ipairs(self.recipe:lineage()) do
    if ancestor[kind] then
      local door = "/proc/self/fd/" .. core.door(self.launch.sandbox)
      local client <close> =
        problem.check(require("sbx.core.client").borrow(door, self.description))
      local sandbox = require("sbx.live").wrap(client, function(request)
        request[1] = "-1" -- a hook's commands are not the run's
        return problem.attempt(self.answer, self, request)
      end)
      local code = self.result.code
      self.in_hook = true
      local ok, failure = xpcall(ancestor[kind], problem.locate, sandbox, argument)
      self.in_hook = nil
      io.stdout:flush()
      local given = self.result.code
      local is_status = given == code or math.type(given) == "integer" and given & 255 == given
      self.result.code = is_status and given or code
      if not ok then
        problem.throw(failure)
      elseif not is_status then
        local line = debug.getinfo(ancestor[kind], "S").linedefined
        problem.raise("%s:%d: result.code must be from 0 to 255", ancestor.file, line)
      end
    end
  end
end

---@param recipe sbx.Recipe
---@param box sbx.Box
---@param launch sbx.Launch
---@param description string
---@return sbx.Session
function Session.new(recipe, box, launch, description)
  local session = { recipe = recipe, box = box, launch = launch, description = description }
  session.result = {}
  return setmetatable(session, Session)
end

return Session
