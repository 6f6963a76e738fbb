-- What the checks of both brokers share.
local Site = require("tests.network.site")
local World = require("tests.support.world")

local M = {}

-- The command that starts a confined recipe with the brokers' options.
M.SBX = "sbx isolate"

-- The programs are mounted at the site, since the checkout may be closed to the tester.
local PROLOGUE = [[
[ -x "$CHECKOUT/build/brokers/bin/aws" ] || { echo "run scripts/setup brokers"; exit 1; }
mkdir tools bin
mount --bind "$CHECKOUT/build/brokers" tools
ln -s ../tools/bin/kubectl bin/kubectl
printf '#!/bin/sh\nexec %s/python %s/aws "$@"\n' $SITE/tools/bin $SITE/tools/bin >bin/aws
chmod 755 bin/aws
]]

function M.each_user(title, script, body)
  Site.each_user(title, PROLOGUE .. script, function(w, site)
    require("busted").before_each(function()
      w.env.PATH = site.path .. "/bin:" .. w.env.PATH
      w.seconds = 30
    end)
    body(w, site)
  end)
end

-- The command line that runs `script` in a sandbox.
function M.inside(options, script)
  return ("%s %s bash -c %s"):format(M.SBX, options, World.quote(script))
end

return M
