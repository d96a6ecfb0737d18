// Package diagnose turns evidence into findings. Its rules are pure, and run
// from the bottom layer up: Hetzner, the OS, k3s, Kubernetes. A fault in one
// layer hides what follows from it in those above.
package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// blip outlasts a routine restart, and still names a fault within ten seconds.
	blip = 6 * time.Second
	// hopelessAfter is how long an apply waits on a named fault that might pass by itself.
	hopelessAfter = time.Minute
)

// Evidence is all that is known at one moment.
type Evidence struct {
	*record.View
	observed.Snapshot
	*node.Roster
	Now time.Time
	// Desired returns a node's desired state.
	Desired func(name string) *hkctlv1.DesiredState
}

// subject is the evidence about one node.
type subject struct {
	*Evidence
	node  *hkctlv1.NodeRecord
	name  string
	agent observed.Agent
}

// joined reports whether the node has ever been Ready. Until then, more is excused and less is waited out.
func (s subject) joined() bool { return node.HasJoined(s.node) }

// OfNode returns what is wrong with one node: its warnings, and the errors of the lowest layer that has any.
func (e *Evidence) OfNode(n *hkctlv1.NodeRecord) finding.List {
	s := subject{Evidence: e, node: n, name: n.GetName(), agent: e.Agents[n.GetName()]}
	if !s.agent.Connected || e.IsOff(n) {
		return s.label(s.absence())
	}
	var found finding.List
	for _, layer := range []func() finding.List{s.system, s.k3s, s.kubernetes} {
		if found = append(found, layer()...); found.HasError() || !node.RunsK3s(n) {
			break
		}
	}
	return s.label(found)
}

func (s subject) label(findings finding.List) finding.List {
	if len(findings) == 0 {
		return nil
	}
	// An apply must not stop over a fault that its own change may be about to mend,
	// nor over a server that the autoscaler will give up on by itself.
	pending := s.node.GetRevision() != s.Current().GetNumber() || s.agent.Connected && s.agent.Health.GetHeldDigest() != s.Desired(s.name).GetDigest()
	for _, f := range findings {
		f.Node = s.name
		if !node.IsReplaceable(s.node) {
			f.Fix = strings.ReplaceAll(f.GetFix(), "`hkctl node replace NODE`", "`hkctl node remove NODE` and invite it again")
		}
		if v := s.Spec.Network.VSwitch; v != nil && node.IsExternal(s.node) && (finding.K3sServerUnreachable.Is(f) || finding.NodeNotReady.Is(f)) {
			f.Fix += fmt.Sprintf(" In Robot, check that the server is in vSwitch %d, that its VLAN is %d, and that the server's firewall lets %s in.", v.ID, v.VLAN, s.Spec.Network.CIDR)
		}
		f.Fix = finding.Fill(f.GetFix(), s.name, nodespec.K3sUnit(s.node))
		f.Blocking = f.GetBlocking() && (!pending || !s.agent.Connected) && !node.IsAutoscaled(s.node) && !slices.Contains(s.Current().GetDeletableNodes(), s.name)
	}
	return findings
}

// Cluster returns the root causes among every node's findings and those that the workflows report.
// Work under way hides only the faults that it causes.
func (e *Evidence) Cluster(reported finding.List, busy map[string]string) finding.List {
	var found finding.List
	serversHealthy := 0
	for _, n := range e.SortedNodes() {
		if node.IsLeaving(n) {
			continue
		}
		if explained := e.WorkExplains(n, busy); explained || taskqueue.Running(e.Record, n.GetName()) != nil {
			found = append(found, e.duringWork(n, explained)...)
		} else {
			found = append(found, e.OfNode(n)...)
		}
		if node.IsControlPlane(n) && e.Agents[n.GetName()].K3sActive() {
			serversHealthy++
		}
	}
	serverFault := slices.ContainsFunc(found, func(f *hkctlv1.Finding) bool {
		return f.GetSeverity() == hkctlv1.Severity_SEVERITY_ERROR && node.IsControlPlane(e.Node(f.GetNode())) && !follows(f, true, true)
	})
	foundation := foundationFault(reported)
	found = slices.DeleteFunc(found, func(f *hkctlv1.Finding) bool { return follows(f, serverFault, foundation) })
	reported = e.ownFaults(withTokenVictims(reported), found)
	return slices.Concat(e.apiServer(serversHealthy, serverFault || e.workExplainsAPI() || reported.Has(finding.K3sWrongCluster)), found, reported)
}

// foundationFault reports whether the token, the CCM or the CNI fails, without which no node gets Ready.
func foundationFault(reported finding.List) bool {
	return reported.Has(finding.TokenRejected) || slices.ContainsFunc(reported, func(f *hkctlv1.Finding) bool {
		return f.GetSeverity() == hkctlv1.Severity_SEVERITY_ERROR && slices.Contains([]spec.AddonName{spec.AddonCCM, spec.AddonCilium, spec.AddonCalico}, spec.AddonName(f.GetAddon()))
	})
}

// follows reports whether a finding is only what a fault of a control plane, or of the CCM or the CNI, causes.
func follows(f *hkctlv1.Finding, serverFault, foundationFault bool) bool {
	return serverFault && isOneOf(f, finding.K3sServerUnreachable, finding.K3sStuck, finding.NodeUnregistered, finding.EtcdJoinBlocked, finding.EtcdNoQuorum) ||
		foundationFault && isOneOf(f, finding.K3sStuck, finding.NodeUninitialized, finding.CNIMissing, finding.NodeNotReady)
}

func (e *Evidence) apiServer(serversHealthy int, explained bool) finding.List {
	if e.Kubernetes.Up || !e.Founded() || e.Now.Sub(e.Kubernetes.Since) < blip {
		return nil
	}
	members := len(e.Members())
	patience := apiStartWithin
	if e.Kubernetes.Nodes != nil && len(e.ControlPlanes()) == members {
		patience = apiReturnWithin
	}
	switch {
	case members == 2 && e.workExplainsAPI(): // No restart keeps the quorum of two.
		return nil
	case members > 1 && serversHealthy < node.Quorum(members) && (e.Now.Sub(e.Standing.Since) > node.ReconnectWithin || e.membersLeft() < node.Quorum(members)):
		return one(finding.EtcdNoQuorum.Newf("only %d of %d control planes are known to run k3s, and etcd needs a majority", serversHealthy, members), e.Kubernetes.Error)
	case explained || e.Now.Sub(e.Kubernetes.Since) < patience:
		return nil
	}
	return one(finding.KubernetesDown.Newf("the Kubernetes API has not answered since %s", clock(e.Kubernetes.Since)), e.Kubernetes.Error)
}

// membersLeft counts those whose servers still exist. The others are not worth waiting for.
func (e *Evidence) membersLeft() (n int) {
	for _, member := range e.Members() {
		if !node.IsGone(member) && e.Listing.Machines[member.GetName()].Status != observed.StatusGone {
			n++
		}
	}
	return n
}

const (
	// apiStartWithin is how long k3s may take to serve after a boot, or while etcd admits a member.
	apiStartWithin = time.Minute
	// apiReturnWithin is how long an API server that has served may be away, with no work to explain it.
	apiReturnWithin = 20 * time.Second
)

func one(f *hkctlv1.Finding, evidence ...string) finding.List {
	f.Evidence = slices.DeleteFunc(slices.Clone(evidence), func(line string) bool { return line == "" })
	return finding.List{f}
}

// clock gives a moment, not an age, so that a finding's text stays the same while it lasts.
func clock(t time.Time) string { return t.UTC().Format("15:04:05 UTC") }

func mebibytes(bytes uint64) string { return fmt.Sprintf("%d MiB", bytes>>20) }
