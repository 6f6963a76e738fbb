-- For fuzzers that run the real program in a scratch home. Their arguments are BUILD SECONDS SEED.
local dkjson = require("dkjson")

local M = {}

local function shell(script)
  local pipe = io.popen("exec 2>&1 </dev/null\n" .. script)
  local output = pipe:read("a")
  local _, how, code = pipe:close()
  return output, how == "signal" and 128 + code or code
end

local build = shell("realpath " .. arg[1]):match("[^\n]*")
local scratch = shell("mktemp -d /var/tmp/sbx-fuzz.XXXXXX"):match("^/var/tmp/sbx%-fuzz%.%w+")
local ENTER = ([[unset XDG_STATE_HOME XDG_CONFIG_HOME; export HOME=%s/home PATH=%s:%s/helpers:$PATH
  mkdir -p ~/project; cd ~/project
]]):format(scratch, build, build)

M.scratch = scratch

function M.try(script)
  return shell(ENTER .. script)
end

function M.run(script)
  local output, code = M.try("set -e\n" .. script)
  assert(code == 0, output)
  return output
end

function M.write(path, bytes)
  local file <close> = assert(io.open(path, "wb"))
  file:write(bytes)
end

-- Lua's own words for a fault in sbx.
function M.shows_crash(text)
  return text:find("attempt to") or text:find("bad argument") or text:find("%?:")
end

local PIECES = { "\0", "\n", "/..", '"', "\\u0000", "[", "{", "-", "1e999", "9", ("["):rep(500) }
local VALUES = { dkjson.null, true, false, 0, 1, 2, -1, 1.5, math.maxinteger, math.mininteger }
table.move({ "", "/", "..", "%s\27", ("/x"):rep(3000) }, 1, 5, #VALUES + 1, VALUES)

local function pick(list)
  return list[math.random(#list)]
end

M.pick = pick

function M.mutate_bytes(bytes)
  for _ = 1, math.random(3) do
    local at = math.random(0, #bytes)
    local piece = pick({ pick(PIECES), string.char(math.random(0, 255)), "" })
    bytes = bytes:sub(1, at) .. piece .. bytes:sub(at + pick({ 1, 2, 3, #bytes + 1 }))
  end
  return bytes
end

-- Replaces one part of `value`, or adds one of the keys in `optional`.
function M.mutate_value(value, optional)
  local keys = {}
  for key in pairs(type(value) == "table" and value or {}) do
    keys[#keys + 1] = key
  end
  if #keys == 0 then
    return pick({ pick(VALUES), pick(VALUES), { pick(VALUES) }, { key = pick(VALUES) }, {} })
  end
  table.sort(keys)
  local key = math.random(5) == 1 and pick(optional) or pick(keys)
  value[key] = M.mutate_value(math.random(3) > 1 and value[key], optional)
  return value
end

-- Each trial returns the description of a fault, or nothing.
function M.repeat_trial(trial, prepare)
  local _ <close> = setmetatable({}, {
    __close = function()
      shell(("chmod -R u+rwX %s; rm -rf %s"):format(scratch, scratch))
    end,
  })
  if prepare then
    prepare()
  end
  math.randomseed(tonumber(arg[3]))
  local runs, faults, deadline = 0, 0, os.time() + tonumber(arg[2])
  while os.time() < deadline do
    local fault = trial()
    runs, faults = runs + 1, faults + (fault and 1 or 0)
    io.write(fault and fault .. "\n" or "")
  end
  print(("Done %d runs, %d faults"):format(runs, faults))
  assert(faults == 0)
end

return M
