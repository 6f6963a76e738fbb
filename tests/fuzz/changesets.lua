-- Usage: changesets.lua BUILD SECONDS SEED
-- Damages the records of real changesets, and runs the real program on them. It may refuse, but
-- must not crash or lose a pending change, and what it calls damaged it must leave as it is.
local dkjson = require("dkjson")
local trials = require("tests.fuzz.trials")

local pick, run, scratch = trials.pick, trials.run, trials.scratch
local RECORDS = scratch .. "/home/.local/state/sbx/c/.sbx/"

local function read(name)
  local file <close> = io.open(RECORDS .. name, "rb")
  return file and file:read("a") or ""
end

-- Three states: at rest with an undo record, killed during a run, and killed during an apply.
local function prepare()
  run([[mkdir d; echo old | tee a b d/c
  sbx run --name c sh -c 'echo new >a; echo precious >b; rm -r d'; sbx apply c a
  cp -a ~ ~/../resting]])
  local record = dkjson.decode(read("record.json"))
  record.moving = 1
  trials.write(RECORDS .. "record.json", dkjson.encode(record))
  trials.write(RECORDS .. "staged", scratch .. "/home/project\0")
  run([[cp -a ~ ~/../moving; cd ~/..; rm -r home; cp -a resting home; cd ~/project
  { sbx run --name c sh -c 'echo more >e; echo; exec sleep 60' & echo $! >~/../pid; } |
    { read -r _; until [ -s ~/../pid ]; do :; done; kill -KILL $(cat ~/../pid); cat; }
  cp -a ~ ~/../running]])
end

local STATES = { "resting", "moving", "running" }
local FILES =
  { "record.json", "record.json", "record.json", "format", "base", "undo/1/base", "staged" }
local COMMANDS = { "list", "status c", "status --json c", "diff c", "apply --force c", "apply" }
table.move({ "undo --force c", "discard c d", "run --name c true" }, 1, 3, #COMMANDS + 1, COMMANDS)
local OPTIONAL = { "running", "moving", "copies", "cache", "open", "portable", "away" }

local function trial()
  local state, file, command = pick(STATES), pick(FILES), pick(COMMANDS)
  run(("cd /; rm -rf ~; cp -a %s/%s ~"):format(scratch, state))
  local bytes = read(file)
  bytes = file == "record.json"
      and math.random(4) > 1
      and dkjson.encode(trials.mutate_value(dkjson.decode(bytes), OPTIONAL))
    or trials.mutate_bytes(bytes)
  trials.write(RECORDS .. file, bytes)
  local before = run("snapshot ~")
  local output, code = trials.try("timeout -s KILL 20 sbx " .. command)
  local refused = output:find("damaged") or output:find("has format")
  -- An interrupted run is put in order by every command, and only undo then reads that file.
  refused = refused and not (state == "running" and file == "undo/1/base")
  local fault = (code > 1 and code ~= 125) and "status " .. code
    or trials.shows_crash(output) and "a crash"
    or output:find("\27") and "an escape was printed"
    or select(2, trials.try("grep -rqs precious ~")) ~= 0 and "a pending change was lost"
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

trials.repeat_trial(trial, prepare)
