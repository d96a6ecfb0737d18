package faults

import (
	"strings"
	"time"
)

const (
	server = "prod-cp-1"
	worker = "prod-general-1"
	// newcomer is the node that the file grown adds.
	newcomer = "prod-general-2"

	// silence is the stated deadline for an agent that stops answering and closes nothing.
	silence = 15 * time.Second
	// bootTimeout is the stated deadline for a new node, in the file impatient.
	bootTimeout = 20 * time.Second
)

const base = `version: 1
name: prod
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 1}
workers:
  - {name: general, type: cx33, location: fsn1, count: 1}
`

var (
	grown     = strings.Replace(base, "cx33, location: fsn1, count: 1", "cx33, location: fsn1, count: 2", 1)
	impatient = grown + "controller: {boot_timeout: " + bootTimeout.String() + "}\n"
)

// fault is something done to a healthy cluster, and what must come of it.
type fault struct {
	layer, name string
	// inject is the arguments of `hk-lab fault`; it may be empty.
	inject string
	// file, if set, is then applied.
	file string

	// repair is a part of the event that tells of the repair.
	repair string
	// code is that of the finding, for a fault that is not repaired.
	code string
	// node is the one that the event or the finding must name, if any.
	node string
	// evidence must be in the finding's message or evidence.
	evidence string
	// deadline is the stated wait for something that never arrives, which is not counted.
	deadline time.Duration
	// passes marks a fault whose finding ends by itself.
	passes bool
	// systemd marks a fault that systemd machines have too, and recover from.
	systemd bool
}

func repaired(name, event string) fault {
	return fault{layer: "os", name: name, inject: name + " " + worker, node: worker, repair: event, systemd: true}
}

func k3sFails(node, failure, code, evidence string) fault {
	return fault{layer: "k3s", name: failure, inject: "k3s-failure " + node + " " + failure, node: node, code: code, evidence: evidence}
}

func atHetzner(name, inject, file, code string) fault {
	return fault{layer: "hetzner", name: name, inject: inject, file: file, code: code}
}

var table = []fault{
	{layer: "hetzner", name: "power-off", inject: "power-off " + worker, code: "node-server-off", node: worker},
	{layer: "hetzner", name: "delete-server", inject: "delete-server " + worker, code: "node-server-gone", node: worker},
	{layer: "hetzner", name: "revoke-token", inject: "revoke-token", code: "token-rejected", systemd: true},
	{layer: "hetzner", name: "never-dials", inject: "never-dials " + newcomer, file: impatient, code: "node-never-dialled", node: newcomer, evidence: "running", deadline: bootTimeout},
	atHetzner("sold-out", "sold-out-unlisted cx33", grown, "sold-out"),
	atHetzner("quota", "quota 2", grown, "quota-exceeded"),
	atHetzner("read-only-token", "read-only-token", grown, "token-read-only"),
	atHetzner("server-error", "server-error always", "", "hetzner-unavailable"),

	{layer: "os", name: "wrong-label", inject: "wrong-label " + worker, node: worker, repair: "user_tmp_t"},
	repaired("wrong-mode", "had mode 0644"),
	repaired("missing-binary", "k3s was missing"),
	repaired("corrupt-binary", "had SHA-256"),
	repaired("edit-config", "config.yaml had been edited"),
	repaired("delete-config", "config.yaml was missing"),
	repaired("edit-unit", ".service had been edited"),
	repaired("delete-unit", ".service was missing"),
	repaired("stop-unit", "stopped"),
	repaired("disable-unit", "was disabled"),
	{layer: "os", name: "late-interface", inject: "late-interface " + worker + " 6s", node: worker, repair: "late", code: "private-interface-missing"},
	{layer: "os", name: "no-interface", inject: "no-interface " + worker, node: worker, code: "private-interface-missing", systemd: true},
	{layer: "os", name: "full-disk", inject: "full-disk " + worker, node: worker, code: "disk-full", systemd: true},
	{layer: "os", name: "out-of-memory", inject: "out-of-memory " + worker, node: worker, code: "out-of-memory", evidence: "Killed process", passes: true},
	{layer: "os", name: "clock-skew", inject: "clock-skew " + worker, node: worker, code: "clock-skew", evidence: "1h0m0s ahead"},
	{layer: "os", name: "dns", inject: "dns " + newcomer, file: grown, node: newcomer, code: "dns-failing"},
	{layer: "os", name: "unreachable-download", inject: "unreachable-download " + newcomer, file: grown, node: newcomer, code: "download-unreachable"},
	{layer: "os", name: "no-policy", inject: "no-policy " + newcomer, file: grown, node: newcomer, code: "selinux-policy-missing"},
	{layer: "os", name: "partition", inject: "partition " + worker, node: worker, code: "node-unreachable", deadline: silence, systemd: true},
	{layer: "os", name: "stop-agent", inject: "stop-agent " + worker, node: worker, code: "node-unreachable"},

	k3sFails(worker, "unknown-flag", "k3s-bad-key", "cluster-cidr"),
	k3sFails(worker, "kubelet-flag", "k3s-bad-argument", "--max-pod"),
	k3sFails(worker, "invalid-label", "k3s-bad-label", "'config'"),
	k3sFails(worker, "node-password", "k3s-node-password", "Node password rejected"),
	k3sFails(worker, "ca-hash", "k3s-wrong-cluster", "CA hash"),
	k3sFails(worker, "not-authorized", "k3s-bad-token", "not authorized"),
	k3sFails(worker, "no-node-ip", "k3s-interface", "10.0.0.99"),
	k3sFails(worker, "crash", "k3s-restarting", "no rule knows"),
	k3sFails(server, "critical-mismatch", "k3s-config-mismatch", "mismatch"),
	k3sFails(server, "newer-files", "k3s-credentials-changed", "server-ca.crt"),
	k3sFails(server, "duplicate-member", "etcd-stale-member", "duplicate node name"),
	k3sFails(server, "not-a-member", "etcd-not-a-member", "10.0.0.9"),
	k3sFails(server, "database-full", "etcd-full", "space exceeded"),

	{layer: "kubernetes", name: "ccm-crash", inject: "ccm-crash " + server, code: "addon-crashing", evidence: "nil pointer"},
	{layer: "kubernetes", name: "addon-crash", inject: "addon-crash " + server + " traefik", code: "addon-crashing", evidence: "pod traefik/"},
	{layer: "kubernetes", name: "bad-image", inject: "bad-image " + server + " metrics-server", code: "addon-image-invalid", evidence: "not found"},
	{layer: "kubernetes", name: "unschedulable", inject: "unschedulable " + server + " traefik", code: "addon-unschedulable", evidence: "nodes are available"},
	{layer: "kubernetes", name: "bad-value", file: base + "addons: {metrics-server: {values: {replicas: -1}}}\n", code: "addon-rejected", evidence: "spec.replicas"},
}
