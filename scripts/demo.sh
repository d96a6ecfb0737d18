#!/bin/sh
# Applies three control planes and three workers in the lab, shows them, and destroys them.
# With HKLAB_K3S and HKLAB_IMAGES set, they run that real k3s.
set -eu

if [ "${1:-}" != --inside ]; then
	checkout=$(cd "$(dirname "$0")/.." && pwd)
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	trap 'exit 130' INT TERM
	# hk-lab takes systemd machines where it can, and otherwise says why it takes sim ones.
	"$checkout/bin/hk-lab" run ${MACHINES:+--machines "$MACHINES"} -- "$checkout/scripts/demo.sh" --inside "$scratch"
	exit
fi
cd "$2"

show() {
	printf '\n$ %s\n' "$*" >&2
	"$@"
}

cat >cluster.yaml <<'YAML'
version: 1
name: demo
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
workers:
  - {name: general, type: cx33, location: fsn1, count: 3}
YAML
show cat cluster.yaml
show hkctl apply --yes
show hkctl status

if [ "$HKLAB_MACHINES" = systemd ]; then
	show hkctl kubeconfig >kubeconfig.yaml
	export KUBECONFIG="$PWD/kubeconfig.yaml" KUBECACHEDIR="$PWD/kubecache"
	show kubectl wait --for=condition=Ready nodes --all --timeout=2m
	show kubectl get nodes -o 'custom-columns=NAME:.metadata.name,READY:.status.conditions[?(@.type=="Ready")].status,VERSION:.status.nodeInfo.kubeletVersion,PROVIDER ID:.spec.providerID'
	show kubectl run hello --image=localhost/busybox:lab --image-pull-policy=Never --restart=Never -- echo 'Hello from a pod'
	show kubectl wait '--for=jsonpath={.status.phase}=Succeeded' pod/hello --timeout=2m
	show kubectl logs hello
else
	printf '\nThese are sim machines: hkctl, its controller and its agents are real, but no Kubernetes runs.\n' >&2
fi

show hkctl destroy --yes
