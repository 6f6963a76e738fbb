local World = require("tests.support.world")
local dkjson = require("dkjson")
local fixture = require("tests.brokers.fixture")

local inside = fixture.inside

local CONFIG = [[
[profile base]
region = eu-west-1
[profile prod]
role_arn = arn:aws:iam::000000000022:role/admin
source_profile = base
external_id = ours
[profile two words]
role_arn = arn:aws:iam::000000000022:role/brief
source_profile = base
[profile denied]
role_arn = arn:aws:iam::000000000022:role/denied
source_profile = base
[profile login]
sso_start_url = https://login.invalid/start
sso_region = eu-west-1
sso_account_id = 000000000033
sso_role_name = admin
[profile late]
role_arn = arn:aws:iam::000000000022:role/admin
source_profile = stale
]]
local KEYS = [[
[base]
aws_access_key_id = source-key
aws_secret_access_key = source-secret
[stale]
aws_access_key_id = stale
aws_secret_access_key = source-secret
]]
local STS = 'python3 "$CHECKOUT/tests/brokers/sts.py" </dev/null'
local WHOAMI = "aws sts get-caller-identity --query Arn --output text"
local ASK = "/run/sbx/aws/sbx --aws-credentials 1"

fixture.each_user("the AWS broker", STS, function(w, site)
  before_each(function()
    w:sh("mkdir -p ~/.aws/sso; cd ~/.aws; echo source-secret | tee sso/cache config credentials")
    World.write(w.home .. "/.aws/config", CONFIG)
    World.write(w.home .. "/.aws/credentials", KEYS)
    w.env.AWS_ENDPOINT_URL, w.env.AWS_EC2_METADATA_DISABLED = "http://127.0.0.1:4566", "true"
    w.env.USER = "me; you"
    site:take("sts.log")
  end)

  local function requests()
    local list = {}
    for line in site:take("sts.log"):gmatch("[^\n]+") do
      list[#list + 1] = dkjson.decode(line)
    end
    return list
  end

  local function assumption(role, fields)
    fields.Action, fields.RoleArn = "AssumeRole", "arn:aws:iam::" .. role
    fields.RoleSessionName, fields.DurationSeconds = "sbx-meyou", "3600"
    return fields
  end

  it("follows the chain that isolate's variables name, once for many calls", function()
    w.env.ISOLATE_AWS_PROFILES, w.env.ISOLATE_AWS_SOURCE_PROFILE = "login prod", "base"
    w.env.ISOLATE_AWS_SHARED_SERVICES_ACCOUNT = "000000000011"
    w.env.ISOLATE_AWS_SOURCE_ROLE_PATTERN, w.env.ISOLATE_AWS_TARGET_ROLE =
      "my-{name}-plan", "reader"
    local out = w:sh(inside("", ("for i in 1 2 3; do %s >&2 & done; wait; %s"):format(ASK, WHOAMI)))
    assert.equal("key-reader\n", out)
    assert.same({
      assumption("000000000011:role/my-login-plan", { key = "source-key" }),
      assumption(
        "000000000033:role/reader",
        { key = "key-my-login-plan", token = "token-my-login-plan" }
      ),
      { Action = "GetCallerIdentity", key = "key-reader", token = "token-reader" },
    }, requests())
  end)

  it("asks for an account that the profile does not name", function()
    w:sh(
      inside(
        "--aws-profile base --aws-source-profile base --aws-shared-services-account 000000000011"
          .. " --aws-source-role-pattern hop --aws-target-role reader",
        ASK
      )
    )
    local list = requests()
    assert.same({ Action = "GetCallerIdentity", key = "source-key" }, list[2])
    assert.equal("arn:aws:iam::000000000044:role/reader", list[3].RoleArn)
  end)

  it("narrows a profile's own role, with no network, and lets no source credential in", function()
    w.env.AWS_ACCESS_KEY_ID, w.env.AWS_SECRET_ACCESS_KEY = "from-env", "source-secret"
    w.env.AWS_WEB_IDENTITY_TOKEN_FILE = w.home .. "/token"
    w:sh("echo source-secret >~/token")
    local out = w:sh(inside(
      "--aws-profile prod --no-network",
      [[aws configure export-credentials
      grep -rs source-secret ~ /run/sbx/aws/config /proc/*/environ; stat -c %a /run/sbx/aws]]
    ))
    local credentials, after = dkjson.decode(out)
    assert.equal("secret-admin", credentials.SecretAccessKey)
    assert.equal("\n700\n", out:sub(after))
    assert.same({
      assumption("000000000022:role/admin", {
        key = "source-key",
        ExternalId = "ours",
        ["PolicyArns.member.1.arn"] = "arn:aws:iam::aws:policy/ReadOnlyAccess",
      }),
    }, requests())
  end)

  it("refreshes credentials that are near their end", function()
    local out =
      w:sh(inside("--aws-profile 'two words'", ("%s >&2; sleep 1.1; %s"):format(ASK, WHOAMI)))
    assert.equal("key-brief\n", out)
    local list = requests()
    assert.same(
      { "AssumeRole", "AssumeRole", "GetCallerIdentity" },
      { list[1].Action, list[2].Action, list[3].Action }
    )
  end)

  it("names the fix for an expired login, and recovers once it is renewed", function()
    local out, err = w:sh(
      ([[
      %s &
      await failed; sed -i 's/= stale/= renewed/' ~/.aws/credentials
      wait $!]]):format(
        inside(
          "--aws-profile late",
          ("%s 2>&1; touch failed; until %s 2>/dev/null; do sleep 0.2; done"):format(WHOAMI, ASK)
        )
      )
    )
    assert.matches(
      "outside the sandbox, run `aws sso login --profile stale`, or renew its keys",
      out,
      1,
      true
    )
    assert.matches('"AccessKeyId":"key-admin"', out, 1, true)
    assert.matches("sbx: no AWS credentials for the profile late", err, 1, true)
  end)

  it("names the fix for a missing login, a denial and a missing variable", function()
    local chain = "--aws-profile prod --aws-source-profile login"
      .. " --aws-shared-services-account 000000000011"
      .. " --aws-source-role-pattern hop"
    w:fails(125, "also needs --aws-target-role (ISOLATE_AWS_TARGET_ROLE)", inside(chain, "true"))
    w:fails(1, "run `aws sso login --profile login`", inside(chain .. " --aws-target-role r", ASK))
    w:fails(
      1,
      "(AccessDenied) when calling the AssumeRole operation",
      inside("--aws-profile denied", ASK)
    )
    w:fails(125, "--aws-target-role needs --aws-profile", inside("--aws-target-role r", "true"))
  end)

  it("gives no profile but those asked for", function()
    w:fails(1, "was not given that AWS profile", inside("--aws-profile prod", ASK .. "0"))
    assert.same({}, requests())
  end)

  it("does not start if the sandbox could edit the script that gives the credentials", function()
    w:sh([[touch 'my creds.sh'
      printf '[profile proc]\ncredential_process = sh "%s/my creds.sh" -v\n' $PWD >>~/.aws/config
      printf '[profile p]\nsource_profile = proc\n' >>~/.aws/config
      echo 'role_arn = arn:aws:iam::000000000022:role/admin' >>~/.aws/config]])
    w:fails(125, "project/my creds.sh, which a broker uses", inside("--aws-profile p", "true"))
  end)

  it("has no socket outside, and ends a call in progress when sbx is killed", function()
    local out = w:sh(
      ([[
      printf '[profile stuck]\ncredential_process = sleep 4444\n' >>~/.aws/config
      printf '[profile p]\nsource_profile = stuck\n' >>~/.aws/config
      echo 'role_arn = arn:aws:iam::000000000022:role/admin' >>~/.aws/config
      %s &
      until pgrep -f '^sleep 4444' >/dev/null; do sleep 0.01; done
      test -e /run/sbx/aws/socket || echo absent
      kill -KILL $!; gone '^sleep 4444'; gone 'sts assume-role'; gone aws-profile]]):format(
        inside("--aws-profile p", ASK)
      )
    )
    assert.equal("absent\n", out)
  end)
end)
