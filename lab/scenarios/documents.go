package scenarios

import (
	"slices"
	"time"
)

// These are hkctl's JSON as a script would declare it, so a test fails if the promised names change.

// Finding is a mistake or a fault.
type Finding struct {
	Severity, Code, Message, Fix, File, Path, Node, Addon string
	Line                                                  int
	Evidence                                              []string
}

// Report is any document that has findings.
type Report struct{ Findings []Finding }

// Find returns the first finding of a code.
func (r Report) Find(code string) (Finding, bool) {
	if i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Code == code }); i >= 0 {
		return r.Findings[i], true
	}
	return Finding{}, false
}

// Status is the result of status, and of apply.
type Status struct {
	Report
	Name, Controller  string
	ClusterID         string `json:"cluster_id"`
	ControllerVersion string `json:"controller_version"`
	ActiveNAT         string `json:"active_nat"`
	Ready             bool
	Revision          int
	Nodes             []Node
	Addons            []Addon
	Endpoints         struct{ API, Ingress, Egress []string }
	Verdict           string
	WaitingFor        []string `json:"waiting_for"`
}

// Node returns the node of a name, or the zero Node.
func (s Status) Node(name string) Node {
	if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return s.Nodes[i]
	}
	return Node{}
}

// Node is one node of a Status.
type Node struct {
	Name, Pool, Role, Phase, Location string
	ServerID                          int64  `json:"server_id"`
	ServerType                        string `json:"server_type"`
	K3sVersion                        string `json:"k3s_version"`
	AgentVersion                      string `json:"agent_version"`
	PublicIP                          string `json:"public_ip"`
	PrivateIP                         string `json:"private_ip"`
	Connected, Ready, External        bool
}

// Addon is one add-on of a Status.
type Addon struct {
	Name, Version, Detail string
	Ready                 bool
}

// Event is something that happened.
type Event struct {
	Time                                 time.Time
	Severity, Kind, Node, Message, Actor string
	Evidence                             []string
}

// Events returns all that `hkctl events` shows.
func (w *World) Events(flags ...string) []Event {
	w.T.Helper()
	return Decode[struct{ Events []Event }](w.Hkctl(append([]string{"events", "-o", "json"}, flags...)...).Expect(0)).Events
}
