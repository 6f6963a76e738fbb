---The commands that do not run a recipe, and their command lines.
local argparse = require("argparse")
local problem = require("sbx.problem")
local text = require("sbx.text")

local M = {}

---@param args table
---@return integer status
local function list_recipes(args)
  local recipes, rows = require("sbx.recipe"), {}
  for _, name in ipairs(recipes.names()) do
    local ok, recipe = pcall(recipes.find, name, "/")
    rows[#rows + 1] = {
      name = name,
      summary = ok and recipe and recipe.summary or nil,
      file = ok and recipe and recipe.file or nil,
      error = not ok and tostring(recipe) or nil,
    }
  end
  if args.json then
    io.stdout:write(require("sbx.json").encode({ recipes = rows }), "\n")
    return 0
  end
  for _, row in ipairs(rows) do
    local words = row.error and "broken: " .. row.error or row.summary or ""
    io.stdout:write(
      ("%-17s %s%s\n"):format(row.name, text.printable(words), row.file and " (yours)" or "")
    )
  end
  return 0
end

M.DESCRIPTIONS = {
  recipes = "List the recipes that are built in, and your own.",
  doctor = "Try each feature on this host, and print the fix for what it lacks.",
  list = "List the changesets in the store, and the sandboxes that are running.",
  status = "Show what a changeset changes.",
  diff = "Show a changeset as a patch. Piped, it is one that `git apply` takes in the project.",
  apply = "Put a changeset on the host, unless the host has changed the same paths.",
  undo = "Take the last apply back, and make its changes pending again.",
  discard = "Drop pending changes for good.",
  attach = "Run a shell, or a command, in a sandbox that is running.",
  serve = "Speak the JSON-lines protocol for editors on standard input and output.",
}

---@param name string
---@return table parser
function M.parser_for(name)
  local parser = argparse("sbx " .. name, M.DESCRIPTIONS[name]):help_max_width(100)
  if name == "attach" then
    parser:argument("name", "As `sbx list` shows it; by default the one in this project"):args("?")
    parser:argument("command", "Follows --; by default your shell"):args("*")
  end
  if name == "attach" or name == "serve" then
    return parser
  elseif name ~= "recipes" and name ~= "list" and name ~= "doctor" then
    parser:argument("changeset", "A name or a directory; by default the newest from here"):args("?")
    parser:argument("path", "Only these; without a changeset they follow --"):args("*")
  end
  if name == "status" then
    parser:flag("-a --all", "Fold nothing")
    parser:flag("--exit-code", "Exit with 1 if there are changes")
  elseif name == "apply" or name == "undo" then
    parser:flag("-f --force", "Overwrite what the host has changed; the changeset keeps that")
  end
  parser:flag("--json", "Print JSON")
  return parser
end

---@param words string[] starting with the command's name
---@param cwd string
---@return integer status
function M.main(words, cwd)
  local name, dashes = words[1], #words + 1
  for index = #words, 2, -1 do
    dashes = words[index] == "--" and index or dashes
  end
  local first = dashes + 1
  if name == "attach" and dashes > 3 and not words[2]:find("^%-") then
    dashes, first = 3, 3 -- as after a recipe, the dashes may be left out
  end
  local ok, args = M.parser_for(name):pparse(table.move(words, 2, dashes - 1, 1, {}))
  if not ok then
    problem.misuse("%s; see `sbx %s --help`", args:gsub("\n", "; "), name)
  elseif name == "recipes" then
    return list_recipes(args)
  elseif name == "doctor" then
    return require("sbx.cli.doctor").main(args)
  elseif name == "attach" then
    return require("sbx.cli.attach").main(args.name, table.move(words, first, #words, 1, {}), cwd)
  elseif name == "serve" then
    return require("sbx.cli.serve").main()
  end
  args.cwd, args.path = cwd, args.path or {}
  for _, path in ipairs(table.move(words, dashes + 1, #words, #args.path + 1, args.path)) do
    if path == "" then
      problem.misuse("a path cannot be empty")
    end
    args.paths = args.paths or {}
    table.insert(args.paths, require("sbx.path").expand(path, cwd, require("sbx.user").home))
  end
  return require("sbx.cli.changesets").main(name, args)
end

return M
