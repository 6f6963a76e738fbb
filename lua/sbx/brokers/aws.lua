---Read-only AWS: a made-up config inside, whose credential_process asks the broker over a socket
---that exists only in the sandbox.
local Loop = require("sbx.network.loop")
local Minter = require("sbx.brokers.aws_minter")
local Tool = require("sbx.network.tool")
local aws_profiles = require("sbx.brokers.aws_profiles")
local client = require("sbx.brokers.aws_client")
local fs = require("sbx.core.fs")
local json = require("sbx.json")
local net = require("sbx.core.net")
local problem = require("sbx.problem")
local setup = require("sbx.brokers.setup")
local text = require("sbx.text")
local user = require("sbx.user")

local M = {}

local PROGRAM = client.DIRECTORY .. "/sbx"
local MOST_CONNECTIONS, REQUEST_SECONDS = 128, 10
local SETTINGS = {
  profiles = "string|table",
  source_profile = "string",
  shared_services_account = "string|number",
  source_role_pattern = "string",
  target_role = "string",
}

---Each holds credentials, or would outrank the made-up profiles.
local WITHHELD = [[ACCESS_KEY_ID SECRET_ACCESS_KEY SESSION_TOKEN SECURITY_TOKEN ACCESS_KEY
  SECRET_KEY CREDENTIAL_EXPIRATION CREDENTIAL_FILE DEFAULT_PROFILE ROLE_ARN WEB_IDENTITY_TOKEN_FILE
  CONTAINER_CREDENTIALS_FULL_URI CONTAINER_CREDENTIALS_RELATIVE_URI CONTAINER_AUTHORIZATION_TOKEN
  CONTAINER_AUTHORIZATION_TOKEN_FILE]]

---@class sbx.AwsBroker
---@field files string[] the user's config and credentials
---@field profiles sbx.AwsProfiles
---@field routes sbx.AwsRoute[]

---@param loop sbx.Loop
---@param minters sbx.AwsMinter[]
---@param socket sbx.Socket
local function answer(loop, minters, socket)
  local request = loop:read_until(socket, "\n", 64, net.clock() + REQUEST_SECONDS)
  local minter = minters[tonumber(request or "")]
  local credentials, failure
  if minter then
    credentials, failure = minter:credentials()
  end
  local line = credentials and '{"Version":1,' .. json.encode(credentials):sub(2)
    or text.printable(failure or "this sandbox was not given that AWS profile")
  loop:write(socket, line .. "\n", net.clock() + REQUEST_SECONDS)
  socket:close()
end

---The files that the CLI runs to get the credentials that the routes start from.
---@param broker sbx.AwsBroker
---@return string[]
local function programs_of(broker)
  local files, seen = {}, {}
  for _, route in ipairs(broker.routes) do
    for _, name in ipairs({ route.profile, route.source }) do
      local profile = broker.profiles[name]
      while profile and not seen[profile] do
        setup.add_named_files(files, profile.credential_process or "")
        seen[profile], profile = true, broker.profiles[profile.source_profile or ""]
      end
    end
  end
  return files
end

---@param box sbx.Box
---@param broker sbx.AwsBroker
---@param sandbox sbx.Sandbox
---@return fun(leash: integer): string[]
local function start(box, broker, sandbox)
  setup.check_out_of_reach(box, broker.files)
  setup.check_out_of_reach(box, programs_of(broker))
  local aws = Tool.find(box, "aws", "the AWS broker")
  aws.variables.AWS_CONFIG_FILE, aws.variables.AWS_SHARED_CREDENTIALS_FILE =
    table.unpack(broker.files)
  local listener = problem.check(net.listen_at(sandbox, client.SOCKET))
  return function(leash)
    local loop <close> = Loop.new()
    local minters = {}
    for index, route in ipairs(broker.routes) do
      minters[index] = Minter.new(loop, aws, route)
    end
    loop:serve(listener, function(socket)
      answer(loop, minters, socket)
    end, MOST_CONNECTIONS)
    loop:run_beside(sandbox, leash)
    return loop.notes
  end
end

---@param box sbx.Box
---@return string
local function own_program(box)
  local is_sbx = package.loaded["sbx.cli.main"] ~= nil -- or else we are a library in some other
  local path = is_sbx and fs.readlink("/proc/self/exe")
  path = path and fs.stat(path) and path -- a launcher may have come from memory
  return (box:resolve(path or Tool.find(box, "sbx", "the AWS broker").path))
end

---@param box sbx.Box
---@return sbx.AwsBroker
local function prepare(box)
  local broker = { files = {}, profiles = {}, routes = {} }
  for index, variable in ipairs({ "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE" }) do
    local given = (os.getenv(variable) or ""):match(".+")
    local file =
      setup.conceal(box, given or (index == 1 and "~/.aws/config" or "~/.aws/credentials"))
    broker.files[index] = file
    aws_profiles.parse(
      broker.profiles,
      fs.stat(file) and problem.check(fs.read(file)) or "",
      index == 1
    )
  end
  setup.conceal(box, "~/.aws")
  for suffix in WITHHELD:gmatch("%S+") do
    local file = suffix:find("_FILE$") and user.path_variable("AWS_" .. suffix)
    if file then
      box:hide(file)
    end
    box:env("AWS_" .. suffix, false)
  end
  box:env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")
  box:env("AWS_EC2_METADATA_DISABLED", "true")
  box:add_rule(PROGRAM, { kind = "bind", source = own_program(box), read_only = true })
  box.sockets[#box.sockets + 1] = client.DIRECTORY
  box:service(function(sandbox)
    return start(box, broker, sandbox)
  end)
  return broker
end

---A profile is asked for by number, so that its name is never part of a command line.
---@param routes sbx.AwsRoute[]
---@return string
local function made_up_config(routes)
  local lines = {}
  for index, route in ipairs(routes) do
    local name = route.profile
    local title = name == "default" and name or "profile " .. text.shell_word(name)
    lines[#lines + 1] = ("[%s]\ncredential_process = %s --aws-credentials %d\n"):format(
      title,
      PROGRAM,
      index
    )
    lines[#lines + 1] = route.region and ("region = %s\n"):format(route.region)
  end
  return table.concat(lines)
end

---@param box sbx.Box
---@param settings sbx.AwsSettings
function M.add(box, settings)
  problem.check_keys("box:aws", settings, SETTINGS)
  local broker = rawget(box, "aws_broker") or prepare(box)
  rawset(box, "aws_broker", broker)
  local routes, places = broker.routes, {}
  for index, route in ipairs(routes) do
    places[route.profile] = index
  end
  for _, route in ipairs(aws_profiles.routes(settings, broker.profiles)) do
    places[route.profile] = places[route.profile] or #routes + 1
    routes[places[route.profile]] = route
  end
  box:env("AWS_CONFIG_FILE", setup.place_config(box, client.DIRECTORY, made_up_config(routes)))
  box:env("AWS_PROFILE", routes[places[os.getenv("AWS_PROFILE") or ""] or 1].profile)
end

return M
