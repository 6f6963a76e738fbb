local World = require("tests.support.world")

local SEEDS = tonumber(os.getenv("SBX_TEST_SEEDS")) or World.in_vm and 4 or 200
local FIRST = tonumber(os.getenv("SBX_TEST_FIRST_SEED")) or 1
-- The ordinary user meets a fault at every step. Root, and the slow lanes, at every so many.
local STRIDE = tonumber(os.getenv("SBX_TEST_STRIDE")) or World.in_vm and 61

local PLACES = {
  { "on one filesystem", "cd ~/project" },
  { "across two filesystems", "cd $BASE/disk", World.SECOND_DISK },
}

local COMMON = [[
  exec 3>&1 2>>~/errors
  state() { as_owner snapshot "$1"; }
  expect() {
    [ "$(state tree)" = "$2" ] && return
    echo "$case: $1"; diff <(echo "$2") <(state tree); cat ~/errors; exit 1
  } >&3
  trap '[ $? = 0 ] || { echo "$case"; tail -n 5 ~/errors; }' EXIT
  reset() { as_owner rm -rf bare tree ~/.local/state/sbx; mkdir bare tree; : >~/errors; }
]]

local PROPERTY = [=[
  for seed in $(seq %d %d); do
    case="seed $seed"; reset
    (cd bare; [ -z "$SBX_FUSE" ] || export FILEOPS_PLAIN=1; fileops $seed 60; cd ../tree; fileops $seed 60)
    first=$(state tree)
    (cd bare; fileops $seed 40 links; cd ../tree; sbx run --name c fileops $seed 40 links)
    last=$(state bare)
    expect "the run reached the host" "$first"
    [ -e ~/.local/state/sbx/c ] || { expect "changes were missed" "$last"; continue; }
    sbx apply c; expect "apply" "$last"
    sbx undo c; expect "undo" "$first"
    # Again, in two parts. A part may cut a hard link, so only a whole is compared.
    if [[ $last != *links=* ]] && sbx apply c tree/a/b; then
      sbx status --exit-code c >/dev/null || { sbx apply c; expect "two parts" "$last"; sbx undo c; }
      sbx undo c; expect "undo of a part" "$first"
    fi
    sbx apply c; expect "second apply" "$last"
  done]=]

local FAULTS = [[
  export ASAN_OPTIONS=detect_leaks=0 # it cannot work under ptrace
  before='mkdir -p d/e remade swap; echo 1 >edit; echo 2 >d/e/f; echo 3 >remade/old; echo 4 >file; echo 5 >swap/f'
  after='echo new >edit; rm -r d remade file swap; mkdir -p remade file; echo 6 >remade/new; ln -s x swap
    echo 7 >file/f; ln file/f link; chmod 750 .'
  date='; find . ! -type d -exec touch -hd @9 {} +'
  prepare() {
    reset; (cd tree; sh -c "$before$date"; sbx run --name c sh -c "$after$date")
    [ $verb = apply ] || sbx apply c
  }
  verb=%s; fault=%s; count=0
  reset; (cd bare; sh -c "$before$date"); first=$(state bare); (cd bare; sh -c "$after$date"); last=$(state bare)
  calls=mkdir,mkdirat,mknodat,linkat,symlinkat,renameat,renameat2,unlinkat,write,sendfile,chmod,utimensat
  calls=$calls,fchownat,lremovexattr,fsync,fdatasync,syncfs
  prepare; strace -o ~/trace -e trace=$calls sbx $verb c
  for step in $(awk -F'(' '/\(/ { print $1 ":when=" ++seen[$1] }' ~/trace | awk 'NR %% %d == 0'); do
    case="$verb with $fault at $step"; prepare
    (strace -o /dev/null -e trace=$calls -e inject=$step:$fault sbx $verb c || true) 2>>~/errors
    if ((count++ %% 2)); then
      sbx apply c; expect "apply afterwards" "$last"
    fi
    while sbx undo c; do :; done; expect "undo afterwards" "$first"
    sbx apply c; expect "apply in the end" "$last"
  done
  echo $count]]

World.each_user("apply and undo", function(w)
  local stride = STRIDE or w.is_root and 5 or 1

  local fuse_seeds = math.max(SEEDS // 2, 1)
  it(
    ("match the bare command for %d random scripts, over fuse-overlayfs"):format(fuse_seeds),
    function()
      w.seconds = 7200
      local script = "export SBX_FUSE=lower\n"
        .. COMMON
        .. [[sbx exec pgrep fuse-overlayfs >/dev/null
    ]]
        .. PROPERTY:format(FIRST, FIRST + fuse_seeds - 1)
      assert.equal("", (w:sh(script, require("tests.support.fuse").DEVICE)))
    end
  )

  for _, place in ipairs(PLACES) do
    local where, enter, setup = table.unpack(place)

    it(("match the bare command for %d random scripts, %s"):format(SEEDS, where), function()
      w.seconds = 7200
      local script = PROPERTY:format(FIRST, FIRST + SEEDS - 1)
      assert.equal("", (w:sh(enter .. "\n" .. COMMON .. script, setup)))
    end)

    for _, verb in ipairs({ "apply", "undo" }) do
      for _, fault in ipairs({ "signal=KILL", "error=ENOSPC" }) do
        it(("lose nothing when %s meets %s at each step, %s"):format(verb, fault, where), function()
          w.seconds = 1200
          local out = w:sh(enter .. "\n" .. COMMON .. FAULTS:format(verb, fault, stride), setup)
          assert.is_true(tonumber(out) >= 40 // stride)
        end)
      end
    end
  end
end)
