---The options that every recipe takes: one table for parsing, for help and for their effect.
local network = require("sbx.network.options")
local problem = require("sbx.problem")

local M = {}

---@class sbx.Option
---@field name string as typed, without the dashes
---@field help string
---@field value? string what help calls its value; without it, the option is a flag
---@field read? "duration"|"size"|"count"|"cpus" how the value becomes a number
---@field choices? string[]
---@field bare? string the value when none is given; one can then be given only with "="
---@field many? boolean it may be repeated, and its value is a list
---@field short? string one letter
---@field effect? fun(box: sbx.Box, value: any) called after the recipe's `configure`

---@param method string
---@return fun(box: sbx.Box, value: any)
local function calls(method)
  return function(box, value)
    box[method](box, value)
  end
end

---@param key string
---@return fun(box: sbx.Box, value: any)
local function limits(key)
  return function(box, value)
    box:limit({ [key] = value })
  end
end

---@type sbx.Option[]
M.common = {
  {
    name = "timeout",
    value = "TIME",
    read = "duration",
    effect = limits("timeout"),
    help = "End everything after this long (30, 1.5m): TERM, then KILL 2 s later",
  },
  {
    name = "memory",
    value = "SIZE",
    read = "size",
    effect = limits("memory"),
    help = "End everything if it needs more memory than this (512M, 1.5GiB)",
  },
  {
    name = "pids",
    value = "COUNT",
    read = "count",
    effect = limits("pids"),
    help = "Allow this many processes and threads at once",
  },
  {
    name = "cpus",
    value = "COUNT",
    read = "cpus",
    effect = limits("cpus"),
    help = "Allow the time of this many CPUs (2, 0.5)",
  },
  {
    name = "hide-secrets",
    effect = calls("hide_secrets"),
    help = "Hide keys and logins, and withhold secret variables",
  },
  { name = "private-tmp", effect = calls("private_tmp"), help = "Give it an empty /tmp" },
  {
    name = "writable",
    value = "PATH",
    many = true,
    effect = calls("writable"),
    help = "Let writes here go straight to the host",
  },
  {
    name = "hide",
    value = "PATH",
    many = true,
    effect = function(box, path)
      box:hide(path)
      require("sbx.project").warn_of_hiding(box, box:resolve(path))
    end,
    help = "Hide this path",
  },
  {
    name = "show",
    value = "PATH",
    many = true,
    effect = calls("show"),
    help = "Show a path that would be hidden",
  },
  {
    name = "env",
    value = "NAME[=VALUE]",
    many = true,
    effect = function(box, text)
      local name, value = text:match("^([^=]*)=(.*)$")
      box:env(name or text, value or true)
    end,
    help = "Set a variable, or pass one that would be withheld",
  },
  {
    name = "unset",
    value = "NAME",
    many = true,
    effect = function(box, name)
      box:env(name, false)
    end,
    help = "Keep this variable from it",
  },
  {
    name = "no-network",
    effect = function(box)
      box:unshare("network")
      box.offline = true
    end,
    help = "Give it only a loopback of its own",
  },
  network.common[1],
  network.common[2],
  {
    name = "allow-socket",
    value = "PATH",
    many = true,
    effect = calls("socket"),
    help = "Let it connect to this socket of the host",
  },
  {
    name = "allow-docker",
    effect = function(box)
      box:allow_engine("docker")
    end,
    help = "Let it reach Docker, which is as good as root",
  },
  {
    name = "allow-podman",
    effect = function(box)
      box:allow_engine("podman")
    end,
    help = "Let it reach Podman, which can run anything as you",
  },
  { name = "allow-gh", effect = calls("allow_gh"), help = "Pass it the GitHub CLI's token" },
  {
    name = "allow-nesting",
    effect = calls("allow_nesting"),
    help = "Let a confined command, or root's, make a sandbox of its own",
  },
  { name = "no-ssh-agent", help = "Keep the SSH agent from it" },
  {
    name = "device",
    value = "PATH",
    many = true,
    effect = calls("device"),
    help = "Give it this device, or directory of devices",
  },
  { name = "gpu", effect = calls("gpu"), help = "Give it the NVIDIA, DRI, ROCm and WSL devices" },
  {
    name = "root",
    effect = calls("root"),
    help = "Appear as root, with the system writable in the overlay",
  },
  { name = "verbose", short = "v", help = "Say what is set up, and what differs from the host" },
  { name = "debug", help = "Print the plan, and run nothing" },
  { name = "help", short = "h", help = "Show this help" },
  { name = "version", short = "V", help = "Show the version" },
}

---@type sbx.Option[]
M.changeset = {
  { name = "name", value = "NAME", help = "Keep the changes under this name, or resume them" },
  { name = "upper", value = "DIR", help = "Keep the changes in this directory, or resume them" },
  {
    name = "apply",
    value = "all",
    choices = { "project", "all" },
    bare = "project",
    help = "If the command succeeds, apply the project's changes, or all",
  },
}

---The key of an option's value in `args`.
---@param option sbx.Option
---@return string
function M.key(option)
  return (option.name:gsub("%-", "_"))
end

---@param option sbx.Option
---@param text string
---@return any
function M.read(option, text)
  local value, hint = text, nil ---@type any, string?
  if option.read then
    value, hint = require("sbx.quantity")[option.read](text)
  elseif option.choices then
    value, hint = nil, table.concat(option.choices, " or ")
    for _, choice in ipairs(option.choices) do
      value = value or (choice == text:lower():match("^%s*(.-)%s*$") and choice)
    end
  elseif text == "" then
    value, hint = nil, "a " .. option.value
  end
  return value or problem.misuse("--%s needs %s, not '%s'", option.name, hint, text)
end

---Puts the options that were given in force.
---@param options sbx.Option[]
---@param box sbx.Box
---@param args sbx.Args
function M.take_effect(options, box, args)
  for _, option in ipairs(options) do
    local given = option.effect and args[M.key(option)]
    for _, value in ipairs(given and (option.many and given or { given }) or {}) do
      local _, message = problem.attempt(option.effect, box, value)
      if message then
        problem.misuse("--%s: %s", option.name, message)
      end
    end
  end
end

return M
