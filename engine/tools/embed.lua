-- Run by the build: prints Lua modules as a C table of bytecode.
-- Usage: embed.lua strip|keep NAME FILE|MODULE...
-- NAME is the command's, for its messages. A MODULE is a library that is installed here.
local rename = dofile("packaging/rename.lua")

local strip, command = arg[1] == "strip", arg[2]
assert(_VERSION == "Lua 5.4", "the build needs Lua 5.4; name it with: make LUA=...")

local function locate(word)
  if not word:match("%.lua$") then
    return word, assert(package.searchpath(word, package.path))
  end
  local name = word:gsub("%.lua$", ""):gsub("/init$", ""):gsub("^lua/", ""):gsub("/", ".")
  return (name:gsub("^recipes%.", "sbx.recipes.")), word
end

local rows = {}
print('#include "bindings/embedded.h"')
for index = 3, #arg do
  local name, path = locate(arg[index])
  local file <close> = assert(io.open(path))
  -- A name that starts with "=" tells shipped code from a user's, whose names start with "@".
  local code = string.dump(assert(load(rename(file:read("a"), command), "=" .. name)), strip)
  local bytes = code:gsub(".", function(byte)
    return byte:byte() .. ","
  end)
  print(("static const unsigned char code%d[] = {%s};"):format(index, bytes))
  rows[#rows + 1] = ('    {"%s", code%d, %d},'):format(name, index, #code)
end
print("const struct sbx_module sbx_modules[] = {\n" .. table.concat(rows, "\n") .. "\n    {0}};")
