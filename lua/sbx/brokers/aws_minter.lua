---Makes one profile's read-only credentials with the user's `aws`, and keeps them while they last.
local Tool = require("sbx.network.tool")
local dkjson = require("dkjson")
local net = require("sbx.core.net")
local text = require("sbx.text")

---@class sbx.AwsCredentials
---@field AccessKeyId string
---@field SecretAccessKey string
---@field SessionToken string
---@field Expiration string

---@class sbx.AwsMinter
---@field private loop sbx.Loop
---@field private aws sbx.Tool
---@field private route sbx.AwsRoute
---@field private account? string the profile's, if it had to be asked for
---@field private held? sbx.AwsCredentials
---@field private expires integer
---@field private failure? string
---@field private next_try number
local Minter = {}
Minter.__index = Minter

---The SDKs ask again at every call once less than 15 minutes are left.
local REFRESH_SECONDS = 20 * 60
local CALL_SECONDS, RETRY_SECONDS = 60, 1
local EXPIRED = { "sso", "expired", "refresh failed", "aws login" }
local FIRST_REGIONS =
  { aws = "us-east-1", ["aws-cn"] = "cn-north-1", ["aws-us-gov"] = "us-gov-west-1" }
local LOG_IN = "the login has expired or is missing; outside the sandbox, run `aws sso login%s`,"
  .. " or renew its keys"

---@param loop sbx.Loop
---@param aws sbx.Tool
---@param route sbx.AwsRoute
---@return sbx.AwsMinter
function Minter.new(loop, aws, route)
  return setmetatable({ loop = loop, aws = aws, route = route, expires = 0, next_try = 0 }, Minter)
end

---Seconds since 1970 of an ISO 8601 time. `os.time` would apply the local zone.
---@param stamp string
---@return integer?
function Minter.read_time(stamp)
  local fields = { stamp:match("^(%d%d%d%d)-(%d%d)-(%d%d)T(%d%d):(%d%d):(%d%d)[.%d]*(.*)$") }
  local sign, hours, minutes = (fields[7] or "")
    :gsub("^Z$", "+00:00")
    :match("^([+-])(%d%d):?(%d%d)$")
  if not sign then
    return nil
  end
  local year, month = tonumber(fields[1]), tonumber(fields[2])
  -- In years that begin in March, a leap day comes last.
  year, month = month <= 2 and year - 1 or year, (month + 9) % 12
  local days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5
  local offset = (sign .. hours) * 3600 + (sign .. minutes) * 60
  return (days + fields[3] - 719469) * 86400
    + fields[4] * 3600
    + fields[5] * 60
    + fields[6]
    - offset
end

---What the sandbox is told. It gets STS's own verdict, but nothing else that the CLI printed, since
---the user's credential helpers print there too.
---@param complaint string
---@param profile? string whose login was used
---@return string
local function explain(complaint, profile)
  local reason = Tool.last_words(complaint)
  local verdict = complaint:match("An error occurred %(%w+%) when calling the %w+ operation[^\n]*")
  local option = profile and " --profile " .. text.shell_word(profile) or ""
  local is_denial = (verdict or ""):find("(AccessDenied)", 1, true) -- it may name an SSO role
  for _, word in ipairs(is_denial and {} or EXPIRED) do
    if reason:lower():find(word, 1, true) then
      return LOG_IN:format(option)
    end
  end
  return verdict or "aws failed outside; sbx will say why when it ends"
end

---The CLI will not call STS without a region, though the credentials work in all.
---@param route sbx.AwsRoute
---@return string
local function sts_region(route)
  return route.region
    or (os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION") or ""):match("%S+")
    or FIRST_REGIONS[route.hops[1].role:match("^arn:([^:]*)")]
    or FIRST_REGIONS.aws
end

---@private
---@param arguments string[]
---@param profile? string
---@param caller? sbx.AwsCredentials used in place of the profile's own
---@return table? answer, string? failure
function Minter:call(arguments, profile, caller)
  local variables = { AWS_PAGER = "", AWS_CLI_AUTO_PROMPT = "off", AWS_DEFAULT_PROFILE = false }
  variables.AWS_PROFILE = profile or false
  if not profile then -- the default profile must not stand in for the machine's identity
    variables.AWS_CONFIG_FILE, variables.AWS_SHARED_CREDENTIALS_FILE = "/dev/null", "/dev/null"
  end
  if caller then -- not as arguments, which any user can read
    variables.AWS_ACCESS_KEY_ID, variables.AWS_SECRET_ACCESS_KEY =
      caller.AccessKeyId, caller.SecretAccessKey
    variables.AWS_SESSION_TOKEN, variables.AWS_SECURITY_TOKEN = caller.SessionToken, false
    variables.AWS_CREDENTIAL_EXPIRATION = false
  elseif profile then -- as an option, it outranks keys in the environment
    table.insert(arguments, "--profile=" .. profile)
  end
  arguments[#arguments + 1] = "--region=" .. sts_region(self.route)
  arguments[#arguments + 1] = "--output=json"
  local output, complaint = self.aws:run(self.loop, CALL_SECONDS, arguments, variables)
  local answer = output and dkjson.decode(output)
  if type(answer) == "table" then
    return answer
  end
  self.loop:note("aws: %s", Tool.last_words(complaint or ""):gsub("^aws: ", ""))
  return nil, explain(complaint or "", profile)
end

---@private
---@param hop sbx.AwsHop
---@param caller? sbx.AwsCredentials
---@return sbx.AwsCredentials? credentials, string? failure
function Minter:assume(hop, caller)
  if hop.role:find("{account}", 1, true) and not self.account then
    local identity, failure = self:call({ "sts", "get-caller-identity" }, self.route.profile)
    self.account = identity and tostring(identity.Account):match("^%d+$")
    if not self.account then
      return nil, failure or "aws named no account; add aws_account_id to the profile"
    end
  end
  local person = (os.getenv("USER") or ""):gsub("[^%w_.@-]", ""):sub(1, 60)
  local arguments = {
    "sts",
    "assume-role",
    "--role-arn=" .. hop.role:gsub("{account}", self.account or ""),
    "--role-session-name=" .. (person == "" and "sbx" or "sbx-" .. person),
    "--duration-seconds=3600", -- the most that one role may ask of another
  }
  arguments[#arguments + 1] = hop.policy and "--policy-arns=arn=" .. hop.policy
  arguments[#arguments + 1] = hop.external_id and "--external-id=" .. hop.external_id
  local answer, failure = self:call(arguments, self.route.source, caller)
  local given, credentials = answer and answer.Credentials, {}
  for _, key in ipairs({ "AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration" }) do
    credentials[key] = type(given) == "table" and given[key]
    if type(credentials[key]) ~= "string" or not credentials[key]:find("^[!-~]+$") then
      return nil, failure or ("aws gave no " .. key)
    end
  end
  return credentials
end

---@private
function Minter:refresh()
  local credentials, failure
  for _, hop in ipairs(self.route.hops) do
    credentials, failure = self:assume(hop, credentials)
    if not credentials then
      break
    end
  end
  local expires = credentials and Minter.read_time(credentials.Expiration)
  if expires then
    self.held, self.expires = credentials, expires
  end
  failure = failure
    or expires and "they had expired; check this machine's clock"
    or "aws gave no time of expiry"
  self.failure = ("no AWS credentials for the profile %s: %s"):format(self.route.profile, failure)
  self.next_try = net.clock() + RETRY_SECONDS
end

---If a refresh fails, those that are held are given for as long as they work.
---@return sbx.AwsCredentials? credentials, string? failure
function Minter:credentials()
  if self.expires - os.time() < REFRESH_SECONDS and net.clock() >= self.next_try then
    self.loop:share(self, function()
      self:refresh()
    end)
  end
  if self.expires > os.time() then
    return self.held
  end
  self.loop:note("%s", self.failure)
  return nil, self.failure
end

return Minter
