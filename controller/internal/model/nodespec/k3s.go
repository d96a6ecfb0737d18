package nodespec

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"golang.org/x/mod/semver"

	"github.com/hkctl/hkctl/controller/internal/model/k3sversion"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// The settings are those of k3s's own installer. Restart=always matters, since
// k3s exits with 0 on many fatal errors; KillMode=process keeps pods running.
const k3sUnitText = `[Unit]
Description=k3s %[1]s, managed by hkctl
Documentation=https://k3s.io
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStartPre=-/sbin/modprobe br_netfilter
ExecStartPre=-/sbin/modprobe overlay
%[2]sExecStart=` + layout.K3sBinary + ` %[1]s
KillMode=process
Delegate=yes
LimitNOFILE=1048576
LimitNPROC=infinity
LimitCORE=infinity
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=5s

[Install]
WantedBy=multi-user.target
`

var k3sAgentUnitText = fmt.Sprintf(k3sUnitText, "agent", "")

// k3s writes its passwords to this file at every start, and a changed agent-token
// never to etcd. At the next start it would die of a file that is newer than etcd's copy.
const forgetPasswords = "ExecStartPre=-/bin/rm -f " + layout.K3sDataDir + "/server/cred/passwd\n"

// K3sUnit returns the name of a node's k3s unit.
func K3sUnit(n *hkctlv1.NodeRecord) string {
	if node.IsControlPlane(n) {
		return layout.K3sServerUnit
	}
	return layout.K3sAgentUnit
}

// RestartK3s returns the operation that restarts a node's k3s.
func RestartK3s(id string, n *hkctlv1.NodeRecord) *hkctlv1.Operation {
	return &hkctlv1.Operation{Id: id, Action: &hkctlv1.Operation_RestartUnit{RestartUnit: &hkctlv1.RestartUnit{Name: K3sUnit(n)}}}
}

func (b builder) addK3s(state *hkctlv1.DesiredState) {
	release, arch := b.revision.GetK3S(), b.node.GetServer().GetArch()
	sum := release.GetSha256Amd64()
	if arch == hkctlv1.Arch_ARCH_ARM64 {
		sum = release.GetSha256Arm64()
	}
	state.Binaries = append(state.Binaries, &hkctlv1.Binary{
		Path: layout.K3sBinary, Sha256: sum, Version: release.GetVersion(),
		Url:   k3sversion.FileURL(b.view.GetEndpoints().GetK3SReleases(), release.GetVersion(), k3sversion.Binary(arch)),
		Links: []string{"/usr/local/bin/kubectl", "/usr/local/bin/crictl"},
	})
	var text []byte
	text, *b.ownEntries = b.k3sConfig().yamlFrom(b.poolEntries, *b.ownEntries)
	state.Files = append(state.Files, &hkctlv1.File{Path: layout.K3sConfig, Content: text, Mode: 0o600})
	// A control plane that is removed from etcd while it runs would restart and join again.
	leaving := node.IsControlPlane(b.node) && node.IsLeaving(b.node)
	if join := b.join(); join != nil && !leaving {
		state.Files = append(state.Files, &hkctlv1.File{Path: layout.K3sJoinDropIn, Content: join, Mode: 0o600})
	}
	if b.registries != nil {
		state.Files = append(state.Files, &hkctlv1.File{Path: layout.K3sRegistries, Content: b.registries, Mode: 0o600})
	}
	if narrowsFlannel(b.spec) {
		state.Files = append(state.Files, flannelFile(b.spec))
	}
	// A reset of etcd must run with the recorded token.
	if node.IsControlPlane(b.node) && node.HoldOf(b.node) == node.NoHold {
		state.OtherK3SToken = b.view.OtherK3sToken()
	}
	state.Units = append(state.Units, b.k3sUnit())
	if b.founds() {
		state.Operations = append(state.Operations, &hkctlv1.Operation{
			Id: "found-etcd", Stage: hkctlv1.Stage_STAGE_BEFORE_UNITS,
			Action: &hkctlv1.Operation_FoundEtcd{FoundEtcd: &hkctlv1.FoundEtcd{}},
		})
	}
}

// founds is true of one node, and only until etcd is seen to exist.
func (b builder) founds() bool {
	founding := b.view.GetFounding()
	return founding.GetFounder() == b.node.GetName() && founding.GetK3SCaHash() == ""
}

func (p *poolParts) sharedConfig(view *record.View, nodeGroup string) config {
	settings := startSettings(p.spec, p.pool)
	// Labels and taints follow the newest revision at once, so a restart must not bring old ones back.
	if pool, ok := view.Spec.Pool(p.pool.Name); ok {
		addRegistration(settings, view.Spec, pool, nodeGroup)
	} else {
		addRegistration(settings, p.spec, p.pool, nodeGroup)
	}
	if view.Quarantined() {
		settings.add("node-taint", record.RestoringTaint+"=true:NoSchedule")
	}
	keepJournal(settings)
	return settings
}

func (b builder) k3sConfig() config {
	settings := maps.Clone(b.poolConfig)
	// Left to itself, k3s would use the address of the default route: the public one.
	address := b.view.ClusterAddress(b.node)
	settings.set("node-name", b.node.GetName())
	settings.add("node-ip", address)
	b.addProviderID(settings)
	if node.IsControlPlane(b.node) {
		balancer := b.view.GetInfrastructure().GetApiLoadBalancer()
		settings.set("advertise-address", address)
		settings.set("token", b.view.GetSecrets().GetK3SServerPassword())
		settings.set("agent-token", b.view.K3sAgentPassword(b.node))
		settings.add("tls-san", b.node.GetServer().GetPublicIpv4(), balancer.GetPublicIpv4(), balancer.GetPublicIpv6(), balancer.GetPrivateIp())
	}
	return settings
}

// joinTarget is what a node joins with.
type joinTarget struct{ address, token string }

// join returns the drop-in that names a server to join, or nil if there is none.
func (b builder) join() []byte {
	token, via := b.view.K3sToken(b.node), b.view.JoinVia(b.node)
	if token == "" || via == nil || node.IsDetached(b.node) {
		return nil
	}
	target := joinTarget{b.view.ClusterAddress(via), token}
	return b.shared.joins.get(target, target.yaml)
}

func (t joinTarget) yaml() []byte {
	join := config{}
	join.set("server", "https://"+net.JoinHostPort(t.address, strconv.Itoa(layout.APIPort)))
	join.set("token", t.token)
	return join.yaml()
}

func (b builder) k3sUnit() *hkctlv1.Unit {
	unit := &hkctlv1.Unit{Name: K3sUnit(b.node), WaitingFor: b.waitingFor(), RestartKey: b.restartKey}
	unit.Running = unit.GetWaitingFor() == ""
	if !node.IsControlPlane(b.node) {
		unit.Content = k3sAgentUnitText
		return unit
	}
	// With none of these, k3s would silently start a new, empty cluster.
	unit.StartConditions = []string{layout.K3sEtcdData, layout.K3sJoinDropIn, layout.K3sFoundDropIn}
	beforeStart := ""
	if b.view.Current().GetTokenEpoch() > 0 || b.view.OtherK3sToken() != "" {
		beforeStart = forgetPasswords
	}
	unit.Content = fmt.Sprintf(k3sUnitText, "server", beforeStart)
	return unit
}

// waitingFor says why k3s may not start yet. Only a hold ever stops it on a node that has joined.
func (b builder) waitingFor() string {
	switch {
	case node.HoldOf(b.node) != node.NoHold:
		return string(node.HoldOf(b.node))
	case node.HasJoined(b.node):
		return ""
	case b.view.ClusterAddress(b.node) == "":
		return "its private address from Hetzner"
	case len(b.awaitedVolumes()) > 0:
		return "its volumes to be attached"
	case b.view.GetFounding().GetFounder() == b.node.GetName(), node.IsDetached(b.node):
		return ""
	case b.join() == nil:
		return "the first control plane to start"
	case !b.spec.Network.Private.On() && !slices.Contains(b.view.GetPeers(), record.Peer(b.node)):
		return "the other nodes' firewalls to admit it"
	case node.IsControlPlane(b.node) && !node.HasVoted(b.node) && b.predecessor() != "":
		return b.predecessor() + " to leave etcd"
	case node.IsControlPlane(b.node) && !node.HasVoted(b.node) && b.wouldBeRefused():
		return "the other control planes to be reconfigured"
	case !node.IsControlPlane(b.node) && b.outrunsServers():
		return "the control planes to be upgraded"
	}
	return ""
}

// predecessor names a control plane that must leave etcd before another joins:
// with a member down, etcd admits none. The last member cannot leave first.
func (b builder) predecessor() string {
	if len(b.view.Members()) == 1 && node.IsLeaving(b.view.Members()[0]) {
		return ""
	}
	for _, other := range b.view.SortedNodes() {
		if !node.IsControlPlane(other) {
			break
		}
		if other != b.node && node.IsLeaving(other) && node.HasEnrolled(other) {
			return other.GetName()
		}
	}
	return ""
}

// wouldBeRefused reports whether a member that stays may still run with another ServiceLB, on which k3s's servers must agree.
func (b builder) wouldBeRefused() bool {
	return b.spec.ServiceLB() == b.view.Spec.ServiceLB() && slices.ContainsFunc(b.view.Members(), func(member *hkctlv1.NodeRecord) bool {
		_, running := b.view.Revision(member.GetRevision())
		return node.HasMachine(member) && !node.IsLeaving(member) && (restarting(b.view, member) || running.ServiceLB() != b.spec.ServiceLB())
	})
}

// restarting reports whether a node's k3s may still run the revision before the one that its record names.
func restarting(view *record.View, n *hkctlv1.NodeRecord) bool {
	return slices.ContainsFunc(view.GetRollout().GetTasks(), func(task *hkctlv1.Task) bool {
		acts := task.GetStep() == hkctlv1.TaskStep_TASK_STEP_ACT || task.GetStep() == hkctlv1.TaskStep_TASK_STEP_VERIFY
		return acts && task.GetKind() == hkctlv1.TaskKind_TASK_KIND_RECONFIGURE && task.GetNode() == n.GetName()
	})
}

// outrunsServers reports whether the node's kubelet would be newer than an API server, which Kubernetes forbids.
func (b builder) outrunsServers() bool {
	own := semver.MajorMinor(b.revision.GetK3S().GetVersion())
	return slices.ContainsFunc(b.view.ControlPlanes(), func(server *hkctlv1.NodeRecord) bool {
		revision, _ := b.view.Revision(server.GetRevision())
		return semver.Compare(own, semver.MajorMinor(revision.GetK3S().GetVersion())) > 0
	})
}
