-- `luarocks make` builds the checkout with this. `make rockspec` writes one that names a git URL.
rockspec_format = "3.0"
package = "sbx"
version = "scm-1"
source = { url = "git+file:///usr/src/sbx" }

description = {
  summary = "Linux sandboxes whose changes can be reviewed, applied and undone",
  detailed = [[
    The sbx command and the Lua module. A sandbox sees your real system, and needs no root, setuid
    helper or daemon.]],
  license = "MIT",
}

supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }
-- Both are built into the program.
build_dependencies = { "argparse >= 0.7", "dkjson >= 2.5" }
external_dependencies = {
  LIBCAP = { header = "sys/capability.h" },
  LIBMOUNT = { header = "libmount/libmount.h" },
  LIBSECCOMP = { header = "seccomp.h" },
}

build = {
  type = "make",
  build_variables = {
    LUA = "$(LUA)",
    NAME = "sbx",
    WERROR = "",
    LUA_PATH_5_4 = "$(SCRIPTS_DIR)/../share/lua/5.4/?.lua;;",
  },
  install_pass = false,
  install = { bin = { sbx = "build/sbx" }, lib = { sbx = "build/sbx.so" } },
  copy_directories = { "docs" },
}
