#!/bin/bash
# Starts etcd, an API server and a stand-in for a kubelet at a site, with a few objects in them.
set -e
PATH=$SITE/tools/bin:$PATH
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kubelet -keyout key.pem -out cert.pem
echo 'real-token,admin,1,system:masters' >tokens.csv
cat >audit.json <<END
{"apiVersion": "audit.k8s.io/v1", "kind": "Policy",
 "omitStages": ["ResponseStarted", "ResponseComplete"],
 "rules": [{"level": "Metadata", "users": ["admin"]}]}
END
mkdir store www
mount -t tmpfs none store
etcd --data-dir store &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs --secure-port 6443 \
  --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
  --token-auth-file tokens.csv --authorization-mode RBAC --service-cluster-ip-range 10.0.0.0/24 \
  --service-account-key-file key.pem --service-account-signing-key-file key.pem \
  --service-account-issuer https://localhost --disable-admission-plugins ServiceAccount \
  --audit-policy-file audit.json --audit-log-path audit.log &

# All that logs need of a kubelet is a file served over TLS.
mkdir -p www/containerLogs/team/web
echo 'a line of the log' >www/containerLogs/team/web/web
(cd www && exec openssl s_server -quiet -WWW -accept 127.0.0.1:10250 \
  -cert ../cert.pem -key ../key.pem) </dev/null &

cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: main
clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users:
- {name: admin, user: {token: real-token}}
- name: lapsed
  user:
    exec: {apiVersion: client.authentication.k8s.io/v1, command: "false", interactiveMode: Never}
contexts:
- {name: main, context: {cluster: c, user: admin, namespace: team}}
- {name: "arn:aws:eks:x:1:cluster/\"other\"", context: {cluster: c, user: admin}}
- {name: lapsed, context: {cluster: c, user: lapsed}}
END
export KUBECONFIG=$SITE/kubeconfig HOME=$SITE
until kubectl get --raw /readyz && kubectl get namespace default; do
  ((SECONDS < 90))
  sleep 0.3
done
kubectl create namespace team
kubectl create secret generic password --from-literal=value=hidden
kubectl create -f - <<END
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"},
 "status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}}
END
kubectl run web --image=none --overrides='{"spec": {"nodeName": "node"}}'
kubectl patch pod web --subresource=status -p '{"status": {"phase": "Running"}}'
