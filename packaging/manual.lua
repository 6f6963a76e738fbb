-- Run by the build: writes the man pages, from docs/ and from the tables that --help is made of.
-- Usage: manual.lua NAME DIR PAGE.md...   The module sbx.so must be on LUA_CPATH.
local sbx = require("sbx")
local interface = require("sbx.cli.interface")
local rename = require("packaging.rename")
local roff = require("packaging.roff")

local name, directory = arg[1], arg[2]
local MAIN_PAGE = "command-line.md"

---@type { name: string, section: integer, summary: string, body: string }[]
local pages = {}
local references = { [MAIN_PAGE] = name .. "(1)" }

local function read(path)
  local file <close> = assert(io.open(path))
  return rename(file:read("a"), name)
end

local function add_command(command)
  local lines = {
    ".SH SYNOPSIS",
    ("\\fB%s\\fR %s"):format(
      roff.escape(name .. " " .. command.name),
      roff.escape(command.synopsis)
    ),
    ".SH OPTIONS",
  }
  local function add_entry(tag, help)
    lines[#lines + 1] = (".TP\n\\fB%s\\fR\n%s"):format(
      roff.escape(tag),
      roff.escape(rename(help, name))
    )
  end
  for _, argument in ipairs(command.arguments) do
    add_entry(argument.name:upper(), argument.help)
  end
  for _, option in ipairs(command.options) do
    local short = option.short and "-" .. option.short .. ", " or ""
    local value = option.value and (option.bare and "[=%s]" or " %s"):format(option.value) or ""
    add_entry(
      short .. "--" .. option.name .. value,
      option.help .. (option.many and "; may be repeated" or "")
    )
  end
  lines[#lines + 1] = (".SH SEE ALSO\n\\fB%s\\fR(1)\n"):format(roff.escape(name))
  pages[#pages + 1] = {
    name = name .. "-" .. command.name,
    section = 1,
    summary = command.summary,
    body = table.concat(lines, "\n"),
  }
end

local function convert(path)
  return roff.convert(read(path), function(file)
    return references[file]
  end)
end

for _, command in ipairs(interface.names()) do
  add_command(interface.describe(command))
end

local main
for index = 3, #arg do
  local file = arg[index]:match("[^/]*$")
  references[file] = references[file] or ("%s-%s(7)"):format(name, file:sub(1, -4))
end
for index = 3, #arg do
  local title, body = convert(arg[index])
  local page_name, section = references[arg[index]:match("[^/]*$")]:match("^(.*)%((%d)%)$")
  local page = { name = page_name, section = tonumber(section), summary = title, body = body }
  main = page_name == name and page or main
  pages[#pages + 1] = page
end

main.summary = "run a command in a sandbox that sees your system"
main.body = main.body:gsub("^%.SH DESCRIPTION", ".SH SYNOPSIS") .. ".SH SEE ALSO\n"
for _, page in ipairs(pages) do
  if page ~= main then
    local entry = ".TP\n\\fB%s\\fR(%d)\n%s\n"
    main.body = main.body
      .. entry:format(roff.escape(page.name), page.section, roff.escape(page.summary))
  end
end

for _, page in ipairs(pages) do
  local path = ("%s/man%d/%s.%d"):format(directory, page.section, page.name, page.section)
  local file <close> = assert(io.open(path, "w"))
  assert(file:write(
    ('.TH %s %d "" "sbx %s" "sbx manual"\n'):format(page.name:upper(), page.section, sbx.version),
    -- Ragged and unhyphenated, since a hyphen in a path or an option would mislead.
    ".ad l\n.nh\n.ds AD l\n.nr HY 0\n",
    (".SH NAME\n%s \\- %s\n"):format(roff.escape(page.name), roff.escape(page.summary)),
    page.body
  ))
end
