-- Usage: changesets.lua BUILD SECONDS SEED
-- Damages the records of real changesets, and runs the real program on them. It may refuse, but
-- must not crash or lose a pending change, and what it calls damaged it must leave as it is.
local dkjson = require("dkjson")

local function shell(script)
  local pipe = io.popen("exec 2>&1 </dev/null\n" .. script)
  local output = pipe:read("a")
  local _, how, code = pipe:close()
  return output, how == "signal" and 128 + code or code
end

local build = shell("realpath " .. arg[1]):match("[^\n]*")
local scratch = shell("mktemp -d /var/tmp/sbx-fuzz.XXXXXX"):match("^/var/tmp/sbx%-fuzz%.%w+")
local _ <close> = setmetatable({}, {
  __close = function()
    shell(("chmod -R u+rwX %s; rm -rf %s"):format(scratch, scratch))
  end,
})
local RECORDS = scratch .. "/home/.local/state/sbx/c/.sbx/"
local ENTER = ([[unset XDG_STATE_HOME XDG_CONFIG_HOME; export HOME=%s/home PATH=%s:%s/helpers:$PATH
  mkdir -p ~/project; cd ~/project
]]):format(scratch, build, build)

local function run(script)
  local output, code = shell(ENTER .. "set -e\n" .. script)
  assert(code == 0, output)
  return output
end

local function read(name)
  local file <close> = io.open(RECORDS .. name, "rb")
  return file and file:read("a") or ""
end

local function write(name, bytes)
  local file <close> = assert(io.open(RECORDS .. name, "wb"))
  file:write(bytes)
end

-- Three states: at rest with an undo record, killed during a run, and killed during an apply.
run([[mkdir d; echo old | tee a b d/c
  sbx run --name c sh -c 'echo new >a; echo precious >b; rm -r d'; sbx apply c a
  cp -a ~ ~/../resting]])
local record = dkjson.decode(read("record.json"))
record.moving = 1
write("record.json", dkjson.encode(record))
write("staged", scratch .. "/home/project\0")
run([[cp -a ~ ~/../moving; cd ~/..; rm -r home; cp -a resting home; cd ~/project
  { sbx run --name c sh -c 'echo more >e; echo; exec sleep 60' & echo $! >~/../pid; } |
    { read -r _; until [ -s ~/../pid ]; do :; done; kill -KILL $(cat ~/../pid); cat; }
  cp -a ~ ~/../running]])

local STATES = { "resting", "moving", "running" }
local FILES =
  { "record.json", "record.json", "record.json", "format", "base", "undo/1/base", "staged" }
local COMMANDS = { "list", "status c", "status --json c", "diff c", "apply --force c", "apply" }
table.move({ "undo --force c", "discard c d", "run --name c true" }, 1, 3, #COMMANDS + 1, COMMANDS)
local PIECES = { "\0", "\n", "/..", '"', "\\u0000", "[", "{", "-", "1e999", "9", ("["):rep(500) }
local VALUES = { dkjson.null, true, false, 0, 1, 2, -1, 1.5, math.maxinteger, math.mininteger }
table.move({ "", "/", "..", "%s\27", ("/x"):rep(3000) }, 1, 5, #VALUES + 1, VALUES)
local OPTIONAL = { "running", "moving", "copies", "cache", "open" }

local function pick(list)
  return list[math.random(#list)]
end

local function mutate_bytes(bytes)
  for _ = 1, math.random(3) do
    local at = math.random(0, #bytes)
    local piece = pick({ pick(PIECES), string.char(math.random(0, 255)), "" })
    bytes = bytes:sub(1, at) .. piece .. bytes:sub(at + pick({ 1, 2, 3, #bytes + 1 }))
  end
  return bytes
end

local function mutate_value(value)
  local keys = {}
  for key in pairs(type(value) == "table" and value or {}) do
    keys[#keys + 1] = key
  end
  if #keys == 0 then
    return pick({ pick(VALUES), pick(VALUES), { pick(VALUES) }, { key = pick(VALUES) }, {} })
  end
  table.sort(keys)
  local key = math.random(5) == 1 and pick(OPTIONAL) or pick(keys)
  value[key] = mutate_value(math.random(3) > 1 and value[key])
  return value
end

local function trial()
  local state, file, command = pick(STATES), pick(FILES), pick(COMMANDS)
  run(("cd /; rm -rf ~; cp -a %s/%s ~"):format(scratch, state))
  local bytes = read(file)
  bytes = file == "record.json"
      and math.random(4) > 1
      and dkjson.encode(mutate_value(dkjson.decode(bytes)))
    or mutate_bytes(bytes)
  write(file, bytes)
  local before = run("snapshot ~")
  local output, code = shell(ENTER .. "timeout -s KILL 20 sbx " .. command)
  local refused = output:find("damaged") or output:find("has format")
  -- An interrupted run is put in order by every command, and only undo then reads that file.
  refused = refused and not (state == "running" and file == "undo/1/base")
  local fault = (code > 1 and code ~= 125) and "status " .. code
    or (output:find("attempt to") or output:find("bad argument") or output:find("%?:")) and "a crash"
    or output:find("\27") and "an escape was printed"
    or select(2, shell(ENTER .. "grep -rqs precious ~")) ~= 0 and "a pending change was lost"
    or refused and run("snapshot ~") ~= before and "it was refused but changed"
  return fault
    and ("%s: sbx %s, %s, with %s = %q\n%s"):format(
      fault,
      command,
      state,
      file,
      file == "record.json" and bytes:sub(1, 900) or #bytes .. " bytes",
      output:sub(1, 400)
    )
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
