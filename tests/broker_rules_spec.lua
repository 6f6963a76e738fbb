-- The brokers' decisions, as pure functions. `make test-brokers` runs them with the real programs.
require("sbx")
local Minter = require("sbx.brokers.aws_minter")
local aws_profiles = require("sbx.brokers.aws_profiles")
local filter = require("sbx.brokers.kubernetes_filter")
local http = require("sbx.network.http")
local problem = require("sbx.problem")

describe("the Kubernetes filter", function()
  local function judge(line, headers)
    local request = http.parse_request(line .. " HTTP/1.1" .. (headers and "\r\n" .. headers or ""))
    local segments = request and filter.split(request.path)
    return not segments and "malformed" or filter.judge(request, segments) or "allowed"
  end

  it("judges a path as the server reads it", function()
    for verdict, list in pairs({
      allowed = [[/version /api /api/ /apis/apps/v1 /openapi/v3/apis/apps/v1?hash=1
        /api/v1/pods?watch=1
        /api/v1/namespaces/secrets /api/v1/namespaces/secrets/status /api/v1/namespaces/secrets/pods
        /api/v1/namespaces/a/pods/exec/log /api/v1/namespaces/a/configmaps/secrets
        /api/v1/watch/pods
        /apis/apps/v1/namespaces/a/deployments/b/scale /apis/r/v1/clusterroles/system%3Anode]],
      ["access to Secrets"] = [[/api/v1/secrets /api/v1/secrets/ /api/v1/namespaces/a/secrets/b
        /api/v1/watch/secrets /api/v1/watch/namespaces/a/secrets /api/v1/namespaces/a/%73ecrets]],
      exec = "/api/v1/namespaces/a/pods/b/exec?command=sh",
      attach = "/api/v1/namespaces/a/pods/b/attach",
      ["port-forward"] = "/api/v1/namespaces/a/pods/b/portforward",
      proxying = [[/api/v1/nodes/a/proxy/log /api/v1/namespaces/a/services/b:80/proxy
        /api/v1/proxy/nodes]],
      ["that subresource"] = "/api/v1/namespaces/a/serviceaccounts/b/token /api/v1/nodes/a/log/b",
      ["a path outside the API"] = "/ /metrics /debug/pprof/ /logs/",
      malformed = [[/api/v1//secrets /api/v1/pods/../secrets /version/%2e%2e/metrics api
        /api/v1/namespaces/a%2Fsecrets /api/v1/%2573ecrets /api/v1/a%0d%0ab http://a/api]],
    }) do
      for path in list:gmatch("%S+") do
        assert.equal(verdict, judge("GET " .. path), path)
      end
    end
  end)

  it("refuses other methods, identities, protocols and bodies", function()
    for method in ("POST PUT PATCH DELETE CONNECT OPTIONS GETS"):gmatch("%S+") do
      assert.equal(("a write (%s)"):format(method), judge(method .. " /api/v1/pods"))
    end
    for header, verdict in pairs({
      ["IMPERSONATE-Extra-a: b"] = "impersonation",
      ["Upgrade: websocket"] = "a change of protocol",
      ["Transfer-Encoding: chunked"] = "a read with a body",
      ["Content-Length: 0\r\nContent-Length: 5"] = "a read with a body",
      ["Accept: a\rImpersonate-User: b"] = "malformed",
      ["Accept: a\r\n Impersonate-User: b"] = "malformed",
    }) do
      assert.equal(verdict, judge("GET /api", header), header)
    end
  end)

  it("passes on only the headers that it knows", function()
    local request = http.parse_request("GET /api/%20?a=b HTTP/1.0\nAuthorization: x\nACCEPT:  y")
    assert.equal(
      "GET /api/%20?a=b HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\naccept: y\r\n\r\n",
      filter.rewrite(request, filter.split(request.path))
    )
  end)
end)

describe("the way to an AWS profile's credentials", function()
  local profiles = aws_profiles.parse({}, "\239\187\191" .. ([[
[default]
region = eu-west-1
[sso-session work]
region = nowhere
[ profile  "two words" ] # a comment
ROLE_ARN=arn:aws-cn:iam::000000000001:role/path/admin
sso_account_id = 999999999999
source_profile = default
s3 =
  region = nested
# region = commented
[profile sso]
  sso_account_id = 000000000002
[profile keys]
[profile mfa]
role_arn = arn:aws:iam::000000000001:role/admin
source_profile = default
mfa_serial = 1
]]):gsub("\n", "\r\n"), true)

  local function chain(changes)
    local settings = {
      profiles = "SSO, keys",
      source_profile = " default ",
      shared_services_account = "1111-2222-3333",
      source_role_pattern = "my-{name}-plan",
      target_role = "reader",
    }
    for key, value in pairs(changes) do
      settings[key] = value
    end
    return settings
  end

  it("is the profile's own role, narrowed", function()
    local hop = {
      role = "arn:aws-cn:iam::000000000001:role/path/admin",
      policy = "arn:aws-cn:iam::aws:policy/ReadOnlyAccess",
    }
    assert.same(
      { { profile = "two words", region = "eu-west-1", source = "default", hops = { hop } } },
      aws_profiles.routes({ profiles = { "two words" } }, profiles)
    )
  end)

  it("is a chain of two roles, if one is given", function()
    local routes = aws_profiles.routes(chain({}), profiles)
    assert.same({
      { role = "arn:aws:iam::111122223333:role/my-sso-plan" },
      { role = "arn:aws:iam::000000000002:role/reader" },
    }, routes[1].hops)
    assert.equal("arn:aws:iam::{account}:role/reader", routes[2].hops[2].role)
  end)

  it("names what is missing or wrong", function()
    for cause, settings in pairs({
      ["also needs --aws-target-role (ISOLATE_AWS_TARGET_ROLE)"] = chain({ target_role = "" }),
      ["needs 12 digits, not '123'"] = chain({ shared_services_account = 123 }),
      ["only {name} is replaced"] = chain({ source_role_pattern = "{0}" }),
      ["no AWS profile 'work'; there are: default, keys, mfa, sso, two words"] = {
        profiles = "work",
      },
      ["'sso' has no role_arn"] = { profiles = "sso" },
      ["'mfa' asks for an MFA code"] = { profiles = "mfa" },
      ["name an AWS profile"] = { profiles = {} },
    }) do
      assert.matches(
        cause,
        select(2, problem.attempt(aws_profiles.routes, settings, profiles)),
        1,
        true
      )
    end
  end)

  it("knows when credentials expire, in any zone", function()
    for time = 0, 4200000000, 7654321 do
      assert.equal(time, Minter.read_time(os.date("!%Y-%m-%dT%H:%M:%SZ", time)))
    end
    assert.equal(951868800, Minter.read_time("2000-02-29T18:30:00.123-05:30"))
    assert.is_nil(Minter.read_time("tomorrow"))
  end)
end)
