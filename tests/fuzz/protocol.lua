-- Usage: protocol.lua BUILD SECONDS SEED
-- Sends `sbx serve` damaged requests for a live box and job. It must answer each request that has
-- an id, print only lines of JSON, and end cleanly.
local dkjson = require("dkjson")
local trials = require("tests.fuzz.trials")

local LINES = 40
local START = {
  '{"id":"open","method":"open","params":{"recipe":"run","options":{"no_network":true}}}',
  '{"id":"run","method":"run","params":{"box":1,"argv":["tee","note"],"pty":true}}',
}
local SEEDS = {
  open = '{"recipe":"exec","options":{"no_network":true,"timeout":9,"env":["A=1"],"hide":["x"]}}',
  run = '{"box":1,"argv":["echo","\\udcff"],"cwd":".","env":{"A":"1"},"input":"x","timeout":1}',
  input = '{"job":2,"data":"\\u00e9\\udcc3\\n"}',
  resize = '{"job":2,"rows":24,"columns":80}',
  signal = '{"job":2,"signal":"WINCH"}',
  read = '{"box":1,"path":"note"}',
  changes = '{"box":1,"paths":["note"]}',
  diff = '{"box":1,"paths":["."]}',
  apply = '{"box":1,"paths":["note"],"force":true}',
  undo = '{"box":1}',
  discard = '{"box":1,"paths":["note"]}',
  close = '{"box":3}',
}
local METHODS = {}
for method in pairs(SEEDS) do
  METHODS[#METHODS + 1] = method
end
table.sort(METHODS)
local OPTIONAL = { "pty", "close", "force", "paths", "rows", "box", "job" }

-- Returns the line, and whether its id is sure to have come through.
local function damaged(id)
  local method = trials.pick(METHODS)
  local request = { id = id, method = method, params = dkjson.decode(SEEDS[method]) }
  local way = math.random(4)
  if way == 1 then
    return trials.mutate_bytes(dkjson.encode(request, { keyorder = { "id", "method" } }))
  elseif way == 2 then
    return dkjson.encode(trials.mutate_value(request, OPTIONAL))
  end
  request.params = trials.mutate_value(request.params, OPTIONAL)
  return dkjson.encode(request), true
end

trials.repeat_trial(function()
  local lines, awaited = { table.unpack(START) }, { open = START[1], run = START[2] }
  local sent = {}
  for id = 1000, 1000 + LINES do
    local line, is_due = damaged(id)
    lines[#lines + 1], sent[id], awaited[id] = line, line:sub(1, 300), is_due and line or nil
  end
  trials.run("cd /; rm -rf ~")
  trials.write(trials.scratch .. "/requests", table.concat(lines, "\n") .. "\n")
  local output, code = trials.try("timeout -s KILL 30 sbx serve <~/../requests")
  for line in output:gmatch("[^\n]+") do
    local message = utf8.len(line) and dkjson.decode(line)
    if type(message) ~= "table" then
      return ("not JSON: %q"):format(line:sub(1, 300))
    elseif message.error and (message.id == "open" or message.id == "run") then
      return "a good request failed: " .. line
    elseif message.error and trials.shows_crash(message.error.message) then
      return ("a crash: %s\n  on %s"):format(line:sub(1, 300), sent[message.id])
    end
    awaited[message.id or 0] = nil
  end
  local _, unanswered = next(awaited)
  return code ~= 0 and ("status %d on\n%s"):format(code, table.concat(lines, "\n"))
    or unanswered and "no reply to " .. unanswered:sub(1, 300)
end)
