---The brokers' options, and isolate's variables for the same. This is loaded at every start of a
---confined recipe, so the work is left to the brokers' own modules.
---@class sbx.BrokerOptions
---@field [integer] sbx.Option
local M = {
  {
    name = "kube",
    help = "Let it read from the current Kubernetes context, with no credentials inside",
  },
  { name = "kube-context", value = "NAME", many = true, help = "The same, for this context" },
  {
    name = "aws-profile",
    value = "NAME",
    many = true,
    help = "Give it read-only AWS credentials for this profile",
  },
  {
    name = "aws-source-profile",
    value = "NAME",
    help = "Get those through a chain of roles that starts from this profile",
  },
  {
    name = "aws-shared-services-account",
    value = "ID",
    help = "The account of the chain's first role",
  },
  {
    name = "aws-source-role-pattern",
    value = "NAME",
    help = "The chain's first role; {name} stands for the profile",
  },
  {
    name = "aws-target-role",
    value = "NAME",
    help = "The chain's second role, in the profile's own account",
  },
}

---The settings that make a chain of AWS roles.
M.CHAIN = { "source_profile", "shared_services_account", "source_role_pattern", "target_role" }

---Adds the brokers that are asked for. An option wins over its variable.
---@param box sbx.Box
---@param args sbx.Args
function M.configure(box, args)
  if args.kube then
    box:kubernetes()
  end
  local contexts = args.kube_context or not args.kube and os.getenv("ISOLATE_KUBE_CONTEXTS")
  if contexts then
    box:kubernetes(contexts)
  end

  local profiles = args.aws_profile or (os.getenv("ISOLATE_AWS_PROFILES") or ""):match("%S.*")
  local settings = { profiles = profiles }
  for _, key in ipairs(M.CHAIN) do
    local given = args["aws_" .. key]
    if given and not profiles then
      require("sbx.problem").misuse("--aws-%s needs --aws-profile NAME", (key:gsub("_", "-")))
    end
    settings[key] = given or profiles and os.getenv("ISOLATE_AWS_" .. key:upper())
  end
  if profiles then
    box:aws(settings)
  end
end

return M
