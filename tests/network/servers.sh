#!/bin/bash
# Sets up the site of the network's specs: see site.lua.
set -e
ip address add 203.0.113.7/32 dev lo
cat >hosts <<END
127.0.0.1 localhost inward.test
203.0.113.7 allowed.test other.test wild.test a.wild.test
END
printf 'nameserver 127.0.0.1\nsearch .\noptions timeout:30 attempts:1\n' >resolv.conf
mount --bind hosts /etc/hosts
mount --bind resolv.conf /etc/resolv.conf

mkdir www
echo hello >www/index.html
git init -q --bare --initial-branch=main www/repo.git
export GIT_DIR=www/repo.git
tree=$(git mktree </dev/null)
git update-ref refs/heads/main \
  "$(git -c user.name=t -c user.email=t@example.invalid commit-tree -m first "$tree")"
git update-server-info
unset GIT_DIR

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=allowed.test \
  -keyout key.pem -out cert.pem
ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f user_key
chmod 644 user_key
cat >sshd_config <<END
HostKey $SITE/host_key
AuthorizedKeysFile $SITE/user_key.pub
StrictModes no
KexAlgorithms curve25519-sha256
END
python3 "$CHECKOUT/tests/network/servers.py" </dev/null
