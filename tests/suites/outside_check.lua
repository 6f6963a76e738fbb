-- Other projects' tests of the filesystem must end the same under `sbx exec` as outside.
local World = require("tests.support.world")

---Each `read` turns a program's output into outcomes, by the name of the test.
local SUITES = {
  {
    title = "CPython",
    package = "libpython3.11-testsuite",
    needs = "/usr/lib/python3.11/test/test_os.py",
    command = "/usr/bin/python3.11 -B -m unittest -v test.test_%s",
    programs = "os shutil pathlib posix tempfile glob",
    least = 1000,
    read = function(output, outcomes)
      for name, rest in output:gsub("\ntest", "\0test"):gmatch("test%S* %((test%.%S+)%)(%Z*)") do
        outcomes[name] = outcomes[name] -- its name comes again with the traceback
          or rest:match("%.%.%. (skipped)")
          or rest:match("%f[%w](FAIL)%f[\n\0]")
          or rest:match("%f[%w](ERROR)%f[\n\0]")
          or rest:match("%f[%w](ok)%f[\n\0]")
          or "other"
      end
    end,
  },
  {
    title = "GLib",
    package = "libglib2.0-tests",
    needs = "/usr/libexec/installed-tests/glib/fileutils",
    command = "env GIO_USE_VFS=local /usr/libexec/installed-tests/glib/%s --tap --keep-going",
    programs = "fileutils dir mappedfile file g-file g-file-info live-g-file readwrite trash"
      .. " testfilemonitor",
    least = 110,
    read = function(output, outcomes)
      for verdict, name, rest in output:gmatch("\n([not ]*ok) %d+ (%S+)([^\n]*)") do
        outcomes[name] = rest:find("# SKIP") and "skipped" or verdict
      end
    end,
  },
  {
    title = "systemd",
    package = "systemd-tests",
    needs = "/usr/lib/systemd/tests/test-fs-util",
    command = "/usr/lib/systemd/tests/test-%s",
    programs = "fs-util fileio copy rm-rf mkdir recurse-dir stat-util tmpfile-util tmpfiles"
      .. " xattr-util acl-util install-file install-root conf-files fd-util path-util",
    least = 120,
    read = function(output, outcomes) -- a program stops at its first failure
      for name in output:gmatch("/%* (test_%S+) %*/") do
        outcomes[name] = "reached"
      end
    end,
  },
}

-- docs/compatibility.md gives the cause of each.
local KNOWN = {
  ["os test.test_os.ChownFileTests.test_chown_without_permission: ok, inside ERROR"] = true,
  ["os exit status: 0, inside 1"] = true,
  ["trash /trash/not-supported: skipped, inside ok"] = true,
  ["trash /trash/symlinks: skipped, inside ok"] = true,
  ["recurse-dir exit status: 0, inside 77"] = true,
}

-- Some of them write in /tmp whatever TMPDIR says.
local SETUP = "mkdir -p -m 1777 $BASE/tmp; mount --bind $BASE/tmp /tmp"

World.each_user("outside suites", function(w)
  local function outcomes_of(suite, program, prefix)
    local command = prefix .. suite.command:format(program)
    local result = w:try("mkdir run.$$; cd run.$$; " .. command .. " 2>&1", SETUP)
    local outcomes = { ["exit status"] = tostring(result.code) }
    suite.read("\n" .. result.out, outcomes)
    return outcomes, result.out
  end

  for _, suite in ipairs(SUITES) do
    it(suite.title .. "'s end the same under exec", function()
      assert(World.read(suite.needs), "install Debian's " .. suite.package)
      w.seconds = 300
      local differences, tally, total = {}, {}, 0
      for program in suite.programs:gmatch("%S+") do
        local outside = outcomes_of(suite, program, "")
        local inside, output = outcomes_of(suite, program, "sbx exec ")
        for name in pairs(inside) do
          outside[name] = outside[name] or "absent"
        end
        for name, outcome in pairs(outside) do
          local line = ("%s %s: %s, inside %s"):format(
            program,
            name,
            outcome,
            inside[name] or "absent"
          )
          if inside[name] ~= outcome and not KNOWN[line] then
            differences[#differences + 1] = line
              .. (name == "exit status" and "\n" .. output:sub(-1500) or "")
          end
          local kind = name == "exit status" and "programs that exit " .. outcome or outcome
          tally[kind], total = (tally[kind] or 0) + 1, total + 1
        end
      end
      for kind, count in pairs(tally) do
        print(("      %s outside, %s: %d"):format(suite.title, kind, count))
      end
      table.sort(differences)
      assert.equal("", table.concat(differences, "\n"))
      assert.is_true(total >= suite.least, "only " .. total .. " tests ran")
    end)
  end
end, { World.tester })
