local World = require("tests.support.world")
local fixture = require("tests.brokers.fixture")

local inside = fixture.inside
local OTHER = 'arn:aws:eks:x:1:cluster/"other"'

fixture.each_user("the Kubernetes broker", '"$CHECKOUT/tests/brokers/cluster.sh"', function(w, site)
  before_each(function()
    w:sh("mkdir ~/.kube; cp $SITE/kubeconfig ~/.kube/config")
  end)

  -- What the API server has been asked since the last call.
  local seen = 0
  local function audit()
    local log = site:read("audit.log")
    local fresh = log:sub(seen + 1)
    seen = #log
    return fresh
  end

  it("reads, describes and fetches logs, with or without a network", function()
    for _, options in ipairs({ "--kube", "--kube --no-network", "--kube --allow-host a.test" }) do
      local out, err = w:sh(inside(options, [[set -e; kubectl get pods -o name; kubectl logs web]]))
      assert.equal("pod/web\na line of the log\n", out)
      assert.equal("", err)
    end
    local out = w:sh(inside(
      "--kube",
      [[set -e; kubectl get --raw /readyz; echo
      kubectl describe pod web | grep -c ^Node:; kubectl explain pod | grep -c ^KIND
      kubectl get clusterrole system:node -o name; kubectl get all -A -o name | grep -c pod/]]
    ))
    assert.equal("ok\n1\n1\nclusterrole.rbac.authorization.k8s.io/system:node\n1\n", out)
  end)

  it("streams a watch", function()
    local out = w:sh(
      ([[kubectl create configmap first >&2
      %s >seen &
      until grep -q first seen; do sleep 0.01; done; kubectl create configmap second >&2
      until grep -q second seen; do sleep 0.01; done; kill $!; cat seen
      kubectl delete configmap first second >&2]]):format(
        inside("--kube", "exec kubectl get configmaps -w -o name")
      )
    )
    assert.equal("configmap/first\nconfigmap/second\n", out)
  end)

  it("refuses all but reading, says so, and lets none of it reach the server", function()
    local refused = {
      { "delete pod web", "a write (DELETE)" },
      { "create configmap new", "a write (POST)" },
      { "label pod web a=b", "a write (PATCH)" },
      { "exec web -- true", "exec" },
      { "attach web", "attach" },
      { "port-forward web :80", "port-forward" },
      { "get --raw /api/v1/nodes/node/proxy/pods", "proxying" },
      { "get --raw /api/v1/namespaces/team/pods/web/proxy/", "proxying" },
      { "get secret password", "access to Secrets" },
      { "get secrets -A", "access to Secrets" },
      { "get pods --as=other", "impersonation" },
      { "get pods --as-group=system:masters", "impersonation" },
    }
    local script = {}
    for index, case in ipairs(refused) do
      script[index] = ("kubectl %s 2>&1 && echo SUCCEEDED; echo ---"):format(case[1])
    end
    audit()
    local answers = w:sh(inside("--kube", table.concat(script, "\n"))):gmatch("(.-)%-%-%-\n")
    for _, case in ipairs(refused) do
      local answer = answers()
      assert.matches("sbx: " .. case[2] .. " is forbidden", answer, 1, true)
      assert.not_matches("SUCCEEDED", answer)
    end
    local log = audit()
    assert.matches('"verb":"get"', log)
    for line in log:gmatch("[^\n]+") do
      assert.is_truthy(line:find('"verb":"get"') or line:find('"verb":"list"'), line)
      assert.is_falsy(
        line:find("subresource") or line:find("secrets") or line:find("impersonated"),
        line
      )
    end
  end)

  it("answers one request on a connection, with the user's identity only", function()
    audit()
    local out = w:sh(inside(
      "--kube",
      [[
      IFS=/: read -r _ _ _ host port key <<<"$(grep -o 'http://[^"]*' $KUBECONFIG)"
      exec 3<>/dev/tcp/$host/$port
      printf 'GET /%s/readyz HTTP/1.1\r\nAuthorization: Bearer other\r\n\r\n' $key >&3
      printf 'GET /api/v1/secrets HTTP/1.1\r\nHost: localhost\r\n\r\n' >&3
      grep -a ^HTTP <&3]]
    ))
    assert.equal("HTTP/1.1 200 OK\r\n", out)
    -- The API server writes its log after it has answered.
    w:as_root(
      ("until tail -c +%d %s/audit.log | grep -q readyz; do sleep 0.01; done"):format(
        seen + 1,
        site.path
      )
    )
    assert.same({ '"/readyz"' }, { audit():match('^[^\n]*"requestURI":(%b"")[^\n]*\n$') })
  end)

  it("shows no credentials and no proxy's socket inside, wherever the kubeconfig is", function()
    local out = w:sh("cp ~/.kube/config mine; KUBECONFIG=mine " .. inside(
      "--kube",
      [[
      kubectl get pods -o name; grep -rs real-token ~ /run/sbx /proc/*/environ
      find ~ /run -type s]]
    ))
    assert.equal("pod/web\n", out)
  end)

  it(
    "hides a token that a kubeconfig points to, and runs no login program of the project's",
    function()
      w:sh([[printf real-token >~/token; touch login
      sed -i 's|token: real-token|tokenFile: ../token|' ~/.kube/config
      sed -i 's|"false"|../project/login|' ~/.kube/config]])
      assert.equal("pod/web\n", w:sh(inside("--kube", "cat ~/token; kubectl get pods -o name")))
      w:fails(
        125,
        "project/login, which a broker uses outside",
        inside("--kube-context lapsed", "true")
      )
    end
  )

  it("takes contexts from isolate's variable or from options", function()
    local script = "kubectl config get-contexts -o name; kubectl config current-context"
    assert.equal("main\nmain\n", w:sh("ISOLATE_KUBE_CONTEXTS= " .. inside("", script)))
    w.env.ISOLATE_KUBE_CONTEXTS = " " .. OTHER .. "  MAIN\r\n"
    assert.equal(
      OTHER .. "\nmain\nmain\nservice/kubernetes\n",
      w:sh(inside("", script .. "; kubectl get services -o name --context " .. World.quote(OTHER)))
    )
    assert.equal("lapsed\nlapsed\n", w:sh(inside("--kube-context lapsed", script)))
  end)

  it("reaches a server whose URL has a path", function()
    local script = [[kubectl proxy --port 8001 --api-prefix /below/ >ready &
      until [ -s ready ]; do sleep 0.01; done; cp ~/.kube/config ~/moved
      sed -i 's|https://127.0.0.1:6443|http://127.0.0.1:8001/below|' ~/moved; KUBECONFIG=~/moved ]]
    assert.equal("pod/web\n", w:sh(script .. inside("--kube", "kubectl get pods -o name")))
  end)

  it("starts only when asked for", function()
    local function services(options)
      local run = inside(options, "touch up; until [ -e done ]; do sleep 0.01; done")
      return (w:sh(run .. " & await up; pgrep -cx service || true; touch done; wait; rm up done"))
    end
    assert.equal("1\n", services("")) -- the guard
    assert.equal("2\n", services("--kube"))
  end)

  it("names the fix for a wrong context, a missing kubectl and a lapsed login", function()
    w:fails(
      125,
      "no Kubernetes context 'prod'; there are: arn:",
      inside("--kube-context prod", "true")
    )
    w:fails(125, "kubectl has no current context", "KUBECONFIG=~/none " .. inside("--kube", "true"))
    w:fails(
      1,
      "the context lapsed needs a new login",
      inside("--kube-context lapsed", "kubectl get --raw /api")
    )
    w:fails(
      125,
      "the sandbox could write",
      "KUBECONFIG=absent:~/.kube/config " .. inside("--kube", "true")
    )
    w:fails(
      125,
      "the Kubernetes broker needs kubectl; install it",
      inside("--kube", "true"),
      "for file in $(which -a kubectl); do mount --bind /dev/null $file; done"
    )
  end)

  it("does not start if the sandbox could edit a script that a login is given", function()
    w:sh([[touch login.sh; kubectl config set-credentials scripted --exec-command=sh \
        --exec-arg=$PWD/login.sh --exec-api-version=client.authentication.k8s.io/v1beta1
      kubectl config set-context --current --user=scripted]])
    w:fails(125, "project/login.sh, which a broker uses", inside("--kube", "true"))
  end)

  it("serves nobody outside, and ends when sbx is killed", function()
    local out = w:sh(
      ([[
      %s &
      await up; url=$(cat url); sbx=$!
      curl -s $url/api/v1/pods | grep -o 'this port serves one sandbox'
      stat -c %%a ~/.local/state/sbx/.brokers; pgrep -fc 'kubectl proxy --context=main'
      kill -KILL $sbx; gone 'kubectl proxy --context=main'
      while curl -s $url >/dev/null || ls ~/.local/state/sbx/.brokers | grep -q .; do
        sleep 0.01
      done]]):format(
        inside(
          "--kube",
          [[kubectl get pods >&2; grep -o 'http://[^/]*' $KUBECONFIG >url; touch up; sleep 100]]
        )
      )
    )
    assert.equal("this port serves one sandbox\n700\n1\n", out)
  end)
end)
