-- What the checks of the packages share. They install only in scratch directories and mounts.
local World = require("tests.support.world")
local assert = require("luassert")

local M = {}

M.checkout = World.quote(io.popen("pwd -P"):read("l"))

-- The world's PATH, less the program under test.
function M.forget_build(w)
  w.env.PATH = w.env.PATH:gsub("^[^:]*:", "")
end

-- Runs make in the checkout, as root.
function M.make(w, words)
  return w:as_root(("make -s --no-print-directory -C %s %s"):format(M.checkout, words))
end

-- Commits the files of the checkout, as they are now, to a repository at ~/source.
function M.publish(w)
  w:as_root(([[mkdir ~/source; cd %s
    git -c safe.directory='*' ls-files -z --cached --others --exclude-standard |
      tar -c --null --ignore-failed-read -T - | tar -xC ~/source
    chown -R $OWNER ~/source]]):format(M.checkout))
  w:sh("cd ~/source; git init -q .; git add .; git commit -qm all")
end

-- The command called `name` drops, holds, applies and undoes a change, and confines a command.
function M.assert_main_job(w, name, setup)
  local script = ([[echo old >file
    SBX exec rm file; cat file
    SBX run --name job sh -c 'echo new >file' 2>~/said; cat file
    grep -q 'SBX apply job' ~/said
    SBX apply job; cat file; SBX undo job; cat file; SBX discard job
    SBX isolate sh -c 'echo confined >file; ! touch ~/outside'; cat file
    SBX doctor >/dev/null]]):gsub("SBX", name)
  assert.equal("old\nold\nnew\nold\nconfined\n", (w:sh(script, setup)))
end

-- A C program that pkg-config builds, against each library, and Lua 5.4 can each run a sandbox.
function M.assert_embeddable(w, setup)
  World.write(
    w.project .. "/host.c",
    [[#include <sbx.h>
    #include <stdio.h>
    int main(void) {
        struct sbx_box *box;
        struct sbx_result result;
        struct sbx_error err;
        if (sbx_box_open(&box, "exec", NULL, NULL, &err) < 0 ||
            sbx_box_run(box, (const char *[]){ "printenv", "IS_SANDBOX", NULL }, NULL, &result, &err) < 0)
            return puts(err.text), 1;
        fputs(result.output.data, stdout);
        return sbx_box_close(box, NULL, &err);
    }]]
  )
  local out = w:sh(
    [[cc -o shared host.c $(pkg-config --cflags --libs sbx); ./shared; readelf -d shared | grep -o 'libsbx[.a-z0-9]*'
    cc -static -o static host.c $(pkg-config --static --cflags --libs sbx); ./static
    lua5.4 -e 'local box <close> = assert(require("sbx").open("exec"))
      io.write(box:run({ "printenv", "IS_SANDBOX" }, { capture = true }).stdout)']],
    setup
  )
  assert.equal("1\nlibsbx.so.0\n1\n1\n", out)
end

-- A directory for PATH in which apparmor_parser is of version 4, and can load nothing.
function M.apparmor_4(w)
  w:as_root(([[mkdir $BASE/apparmor; cd $BASE/apparmor; unpacked=%s/build/apparmor
    parser=$(command -v apparmor_parser)
    if [ -d "$unpacked" ]; then
      libraries=$(echo "$unpacked"/usr/lib/*-linux-gnu)
      parser="$(echo "$libraries"/ld-linux*) --library-path $libraries $unpacked/usr/sbin/apparmor_parser --base $unpacked/etc/apparmor.d --config-file /dev/null"
    fi
    printf '#!/bin/sh\nexec %%s --skip-kernel-load --skip-cache "$@"\n' "$parser" >apparmor_parser
    chmod +x apparmor_parser]]):format(M.checkout))
  return w.base .. "/apparmor"
end

return M
