-- Run by `make rockspec`: turns the development rockspec on standard input into that of a release.
local text = io.read("a"):gsub("^%-%-[^\n]*\n", "")

local function replace(pattern, format, ...)
  local count
  text, count = text:gsub(pattern, (format:format(...):gsub("%%", "%%%%")), 1)
  assert(count == 1, pattern)
end

local name = os.getenv("NAME")
replace('version = "scm%-1"', "version = %q", os.getenv("VERSION") .. "-1")
replace('url = "[^"]*"', "url = %q", os.getenv("SOURCE"))
replace('NAME = "sbx"', "NAME = %q", name)
replace("bin = { sbx =", "bin = { [%q] =", name)
io.write(text)
