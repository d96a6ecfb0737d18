package display

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Status is the JSON form of a cluster's status.
type Status struct {
	Name              string    `json:"name"`
	ClusterID         string    `json:"cluster_id,omitempty"`
	Ready             bool      `json:"ready"`
	Verdict           string    `json:"verdict,omitempty"`
	Revision          uint64    `json:"revision,omitempty"`
	K3sVersion        string    `json:"k3s_version,omitempty"`
	Controller        string    `json:"controller,omitempty"`
	ControllerActive  bool      `json:"controller_active"`
	ControllerVersion string    `json:"controller_version,omitempty"`
	WaitingFor        []string  `json:"waiting_for,omitempty"`
	Endpoints         Endpoints `json:"endpoints"`
	ActiveNAT         string    `json:"active_nat,omitempty"`
	Findings          []Finding `json:"findings"`
	Nodes             []Node    `json:"nodes"`
	Addons            []Addon   `json:"addons"`
	// Invitations are those that are still open.
	Invitations []Invitation `json:"invitations,omitempty"`
}

// Node is the JSON form of a node's status.
type Node struct {
	Name           string       `json:"name"`
	Pool           string       `json:"pool"`
	Role           string       `json:"role"`
	ServerID       int64        `json:"server_id"`
	Connected      bool         `json:"connected"`
	Ready          bool         `json:"ready"`
	K3sVersion     string       `json:"k3s_version"`
	Phase          string       `json:"phase"`
	Detail         string       `json:"detail,omitempty"`
	ServerType     string       `json:"server_type,omitempty"`
	Location       string       `json:"location,omitempty"`
	PublicIP       string       `json:"public_ip,omitempty"`
	PrivateIP      string       `json:"private_ip,omitempty"`
	AgentVersion   string       `json:"agent_version,omitempty"`
	Autoscaled     bool         `json:"autoscaled,omitempty"`
	External       bool         `json:"external,omitempty"`
	JournalDropped uint64       `json:"journal_dropped,omitempty"`
	Timeline       []PhaseStart `json:"timeline,omitempty"`
}

// PhaseStart is when a node first reached a phase.
type PhaseStart struct {
	Phase string    `json:"phase"`
	Time  time.Time `json:"time"`
}

// Addon is the JSON form of an add-on's status.
type Addon struct {
	Name    string    `json:"name"`
	Version string    `json:"version,omitempty"`
	Ready   bool      `json:"ready"`
	Detail  string    `json:"detail,omitempty"`
	ReadyAt time.Time `json:"ready_at,omitzero"`
}

func timeOf(stamp *timestamppb.Timestamp) time.Time {
	if stamp == nil {
		return time.Time{}
	}
	return stamp.AsTime()
}

// VerdictOf returns the verdict as a word, or "" for a controller of a version that gives none.
func VerdictOf(s *hkctlv1.ClusterStatus) string {
	if s.GetVerdict() == hkctlv1.Verdict_VERDICT_UNSPECIFIED {
		return ""
	}
	return Word(s.GetVerdict())
}

// StatusOf returns the JSON form of a status.
func StatusOf(s *hkctlv1.ClusterStatus) Status {
	return Status{
		Name: s.GetName(), ClusterID: s.GetClusterId(), Ready: s.GetReady(), Verdict: VerdictOf(s), Revision: s.GetRevision(), K3sVersion: s.GetK3SVersion(),
		Controller: s.GetController(), ControllerActive: s.GetControllerActive(), ControllerVersion: s.GetControllerVersion(),
		WaitingFor: s.GetWaitingFor(), Endpoints: endpointsOf(s.GetEndpoints()), ActiveNAT: s.GetActiveNat(),
		Findings: FindingsOf(s.GetFindings()), Nodes: each(s.GetNodes(), nodeOf), Invitations: each(s.GetInvitations(), InvitationOf),
		Addons: each(s.GetAddons(), func(a *hkctlv1.AddonStatus) Addon {
			return Addon{Name: a.GetName(), Version: a.GetVersion(), Ready: a.GetReady(), Detail: a.GetDetail(), ReadyAt: timeOf(a.GetReadyAt())}
		}),
	}
}

func nodeOf(n *hkctlv1.NodeStatus) Node {
	return Node{
		Name: n.GetName(), Pool: n.GetPool(), Role: Word(n.GetRole()), ServerID: n.GetServerId(),
		Connected: n.GetConnected(), Ready: n.GetReady(), K3sVersion: n.GetK3SVersion(), Phase: Word(n.GetPhase()), Detail: n.GetDetail(),
		ServerType: n.GetServerType(), Location: n.GetLocation(), PublicIP: n.GetPublicIp(), PrivateIP: n.GetPrivateIp(),
		AgentVersion: n.GetAgentVersion(), Autoscaled: n.GetAutoscaled(), External: n.GetExternal(), JournalDropped: n.GetJournalDropped(),
		Timeline: each(n.GetTimeline(), func(start *hkctlv1.PhaseStart) PhaseStart {
			return PhaseStart{Phase: Word(start.GetPhase()), Time: timeOf(start.GetTime())}
		}),
	}
}

// PhaseCell returns a phase's name in its tone.
func PhaseCell(phase hkctlv1.Phase) Cell {
	tone := Busy
	switch phase {
	case hkctlv1.Phase_PHASE_READY:
		tone = Good
	case hkctlv1.Phase_PHASE_DOWN:
		tone = Bad
	case hkctlv1.Phase_PHASE_WAITING, hkctlv1.Phase_PHASE_UNKNOWN, hkctlv1.Phase_PHASE_UNSPECIFIED:
		tone = Faint
	}
	return Cell{Word(phase), tone}
}

// ReadyCell says whether something is ready.
func ReadyCell(ready bool) Cell {
	if ready {
		return Cell{"ready", Good}
	}
	return Cell{"not ready", Busy}
}

// Tally says how many nodes and add-ons are ready. A node that a rollout has yet to finish is not.
func Tally(s *hkctlv1.ClusterStatus) string {
	done := slices.DeleteFunc(slices.Clone(s.GetNodes()), func(n *hkctlv1.NodeStatus) bool {
		return n.GetQueued() || n.GetPhase() == hkctlv1.Phase_PHASE_UPDATING || n.GetPhase() == hkctlv1.Phase_PHASE_LEAVING
	})
	text := fmt.Sprintf("%d of %s", countReady(done), Count(len(s.GetNodes()), "node"))
	if len(s.GetAddons()) > 0 {
		text += fmt.Sprintf(" and %d of %s", countReady(s.GetAddons()), Count(len(s.GetAddons()), "add-on"))
	}
	return text + " ready"
}

func countReady[T interface{ GetReady() bool }](items []T) (n int) {
	for _, item := range items {
		if item.GetReady() {
			n++
		}
	}
	return n
}

// Status prints a cluster's nodes, add-ons and findings.
func (p *Printer) Status(s *hkctlv1.ClusterStatus) {
	standby := ""
	if !s.GetControllerActive() {
		standby = " (read-only)"
	}
	if s.GetController() == "" {
		p.Tonef(Strong, "Cluster %s (ID %s): no controller answers", s.GetName(), s.GetClusterId())
	} else {
		p.Tonef(Strong, "Cluster %s is %s: %s", s.GetName(), ReadyCell(s.GetReady()).Text, Tally(s))
		p.Tonef(Faint, "ID %s, revision %d, k3s %s, controller %s on %s%s",
			s.GetClusterId(), s.GetRevision(), s.GetK3SVersion(), s.GetControllerVersion(), s.GetController(), standby)
	}
	rows := [][]Cell{Row(Faint, "NODE", "ROLE", "PHASE", "K3S", "TYPE", "LOCATION", "ADDRESS")}
	for _, n := range s.GetNodes() {
		row := append(Row(Plain, n.GetName(), Word(n.GetRole())), PhaseCell(n.GetPhase()))
		rows = append(rows, append(row, Row(Plain, cmp.Or(n.GetK3SVersion(), "-"), typeOf(n),
			cmp.Or(n.GetLocation(), "-"), cmp.Or(n.GetPublicIp(), n.GetPrivateIp(), "-"), n.GetDetail())...))
	}
	if len(s.GetNodes()) > 0 {
		p.Blank()
		p.Table("", rows)
	}
	if len(s.GetAddons()) > 0 {
		rows = [][]Cell{Row(Faint, "ADD-ON", "VERSION", "STATE")}
		for _, a := range s.GetAddons() {
			rows = append(rows, append(Row(Plain, a.GetName(), cmp.Or(a.GetVersion(), "-")), ReadyCell(a.GetReady()), Cell{Text: a.GetDetail()}))
		}
		p.Blank()
		p.Table("", rows)
	}
	p.invitations(s.GetInvitations())
	p.Endpoints(s.GetEndpoints())
	if nat := s.GetActiveNat(); nat != "" {
		p.Linef("Outbound traffic of private-only nodes leaves by %s.", nat)
	}
	if len(s.GetWaitingFor())+len(s.GetFindings()) > 0 {
		p.Blank()
	}
	if len(s.GetWaitingFor()) > 0 {
		p.Linef("Waiting for: %s", Some(s.GetWaitingFor(), 5, "; "))
	}
	p.Findings(s.GetFindings())
}
