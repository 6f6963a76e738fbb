---From the user's AWS configuration to the roles that give each profile's read-only credentials.
---Pure functions.
local problem = require("sbx.problem")
local setup = require("sbx.brokers.setup")

local M = {}

---Without the last four, which make a chain of roles, each profile's own role is assumed under the
---ReadOnlyAccess policy.
---@class sbx.AwsSettings
---@field profiles string|string[]
---@field source_profile? string
---@field shared_services_account? string|integer
---@field source_role_pattern? string
---@field target_role? string

---@class sbx.AwsHop
---@field role string an ARN, in which "{account}" is the profile's if that is yet to be asked for
---@field policy? string
---@field external_id? string

---@class sbx.AwsRoute
---@field profile string
---@field region? string
---@field source? string the profile that makes the first hop; without one, the machine's identity
---@field hops sbx.AwsHop[]

---@alias sbx.AwsProfiles table<string, table<string, string>>

local CHAIN = require("sbx.brokers.options").CHAIN

---Adds the profiles in one of the CLI's two files to `profiles`.
---@param profiles sbx.AwsProfiles
---@param text string
---@param prefixed boolean whether sections are [profile NAME], as in the config file
---@return sbx.AwsProfiles
function M.parse(profiles, text, prefixed)
  local section, depth
  for line in text:gsub("^\239\187\191", ""):gmatch("[^\r\n]+") do
    local title = line:match("^%s*%[(.*)%]")
    local indent, key, value = line:match("^(%s*)([%w_]+)%s*[=:](.*)$")
    if title then
      title = title:match("^%s*(.*%S)") or ""
      local name = (not prefixed or title == "default") and title or title:match("^profile%s+(.*)$")
      name = name and (name:match('^"(.*)"$') or name:match("^'(.*)'$") or name)
      section, depth = name and (profiles[name] or {}), nil
      profiles[name or ""] = section
    elseif key and section and #indent <= (depth or #indent) then -- a deeper one is nested
      section[key:lower()], depth = value:match("^%s*(.*%S)"), #indent
    end
  end
  return profiles
end

---@param key string
---@return string
local function spelled(key)
  return ("--aws-%s (ISOLATE_AWS_%s)"):format(key:gsub("_", "-"), key:upper())
end

---@param given string
---@return string? id
local function account_id(given)
  local digits = given:gsub("[%s-]", "") -- the console shows 1234-5678-9012
  return #digits == 12 and digits:match("^%d+$") or nil
end

---@param settings sbx.AwsSettings
---@param profiles sbx.AwsProfiles
---@return table<string, string>?
local function read_chain(settings, profiles)
  local chain, missing = {}, {}
  for _, key in ipairs(CHAIN) do
    chain[key] = tostring(settings[key] or ""):match("^%s*(.*%S)")
    missing[#missing + 1] = not chain[key] and spelled(key) or nil
  end
  if #missing == #CHAIN then
    return nil
  elseif missing[1] then
    problem.raise("the chain of AWS roles also needs %s", table.concat(missing, " and "))
  end
  chain.source_profile = setup.choose(chain.source_profile, profiles, "AWS profile")
  chain.shared_services_account = account_id(chain.shared_services_account)
    or problem.raise(
      "%s needs 12 digits, not '%s'",
      spelled(CHAIN[2]),
      chain.shared_services_account
    )
  return chain
end

---@param profile table<string, string>
---@return string?
local function partition_of(profile)
  local region = profile.region or profile.sso_region or ""
  return (profile.role_arn or ""):match("^arn:([%l-]+):")
    or region:find("^cn%-") and "aws-cn"
    or region:find("^us%-gov%-") and "aws-us-gov"
    or nil
end

---@param chain table<string, string>
---@param name string
---@param profiles sbx.AwsProfiles
---@return sbx.AwsHop[]
local function chained_hops(chain, name, profiles)
  local profile = profiles[name]
  local partition = partition_of(profile) or partition_of(profiles[chain.source_profile]) or "aws"
  local function hop(account, key)
    local role = chain[key]:gsub("{name}", { ["{name}"] = name })
    if not role:find("^[%w_+=,.@/-]+$") then
      problem.raise(
        "%s gives '%s', which is not a role's name; only {name} is replaced",
        spelled(key),
        role
      )
    end
    return { role = ("arn:%s:iam::%s:role/%s"):format(partition, account, role) }
  end
  local account = (profile.role_arn or ""):match("^arn:[^:]*:iam::(%d+):")
    or profile.sso_account_id
    or profile.aws_account_id
  return {
    hop(chain.shared_services_account, "source_role_pattern"),
    hop(account and account_id(account) or "{account}", "target_role"),
  }
end

---@param name string
---@param profile table<string, string>
---@return sbx.AwsHop[]
local function own_hop(name, profile)
  local arn = profile.role_arn
  local is_role = arn and arn:find("^arn:[%l-]+:iam::%d+:role/")
  local lack = not arn and "has no role_arn"
    or not is_role and ("has a role_arn that is no role's ARN (%s)"):format(arn)
    or not (profile.source_profile or profile.credential_source) and "has no source_profile"
    or profile.source_profile == name and "is its own source_profile"
    or profile.mfa_serial and "asks for an MFA code"
  if lack then
    problem.raise(
      "the AWS profile '%s' %s, so sbx cannot narrow it; name a profile that assumes a role"
        .. " from another, or give a chain of roles that starts with %s",
      name,
      lack,
      spelled(CHAIN[1])
    )
  end
  local policy = ("arn:%s:iam::aws:policy/ReadOnlyAccess"):format(partition_of(profile))
  return { { role = profile.role_arn, policy = policy, external_id = profile.external_id } }
end

---@param settings sbx.AwsSettings
---@param profiles sbx.AwsProfiles
---@return sbx.AwsRoute[]
function M.routes(settings, profiles)
  local routes, chain = {}, read_chain(settings, profiles)
  for index, given in ipairs(setup.names(settings.profiles, "profiles")) do
    local name = setup.choose(given, profiles, "AWS profile")
    local source = chain and chain.source_profile or profiles[name].source_profile
    routes[index] = {
      profile = name,
      region = profiles[name].region or (profiles[source] or {}).region,
      source = source,
      hops = chain and chained_hops(chain, name, profiles) or own_hop(name, profiles[name]),
    }
  end
  return routes[1] and routes or problem.raise("name an AWS profile, with --aws-profile")
end

return M
