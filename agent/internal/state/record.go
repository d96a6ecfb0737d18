package state

import (
	"maps"
	"slices"
	"time"
)

// Ledger is what the agent has done to the machine. It tells a repair from a
// first change, and says what to undo when the desired state drops something.
type Ledger struct {
	Owned map[Key]Owned      `json:"owned,omitempty"`
	Units map[string]UnitRun `json:"units,omitempty"`
	// Trial is an agent update that has yet to reconnect, and Rejected one that never did.
	Trial       Release `json:"trial,omitzero"`
	Rejected    Release `json:"rejected,omitzero"`
	RejectedWhy string  `json:"rejectedWhy,omitempty"`
	// Controller is set from when another controller is wanted until that has proven itself.
	Controller ControllerUpdate `json:"controller,omitzero"`
}

// ControllerUpdate is the replacement of a control plane's controller.
type ControllerUpdate struct {
	// From is the build to put back.
	From Release `json:"from"`
	// Trial is the build whose turn has come, and Rejected one that failed it in the boot RejectedIn.
	Trial      Release `json:"trial,omitzero"`
	Rejected   Release `json:"rejected,omitzero"`
	RejectedIn string  `json:"rejectedIn,omitempty"`
	Why        string  `json:"why,omitempty"`
}

func (l Ledger) clone() Ledger {
	l.Owned, l.Units = maps.Clone(l.Owned), maps.Clone(l.Units)
	if l.Owned == nil {
		l.Owned = map[Key]Owned{}
	}
	if l.Units == nil {
		l.Units = map[string]UnitRun{}
	}
	return l
}

// Key names one thing on the machine, as "kind:name".
type Key string

// Owned is one thing that once matched its desired state.
type Owned struct {
	// Want is a fingerprint of that state.
	Want string `json:"want"`
	// Boot is set for what does not outlast a boot.
	Boot string `json:"boot,omitempty"`
	// Undo is what its kind needs to take it away again.
	Undo string `json:"undo,omitempty"`
}

// UnitRun is how a unit was last started.
type UnitRun struct {
	RestartKey string `json:"restartKey"`
	// SoundStart, as time since Boot, is its last start known to have read sound files.
	SoundStart time.Duration `json:"soundStart,omitempty"`
	Boot       string        `json:"boot,omitempty"`
}

// Release is one build of the agent or the controller.
type Release struct {
	Version string `json:"version"`
	SHA256  string `json:"sha256"`
}

// Contact is how to reach the cluster.
type Contact struct {
	CA          string   `json:"ca,omitempty"`
	Controllers []string `json:"controllers,omitempty"`
	ServerID    int64    `json:"serverID,omitempty"`
}

// Outcome is how far an operation got.
type Outcome string

// The outcomes of an operation.
const (
	Running   Outcome = "running"
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
)

// Operation is the record of an operation, made before it acts.
type Operation struct {
	ID      string  `json:"id"`
	Outcome Outcome `json:"outcome"`
	// Boot is the boot in which it began.
	Boot string `json:"boot,omitempty"`
	// Resumable marks one that a restart does not fail: a reboot, or with no Boot the founding of etcd.
	Resumable bool      `json:"resumable,omitempty"`
	Error     string    `json:"error,omitempty"`
	Output    []string  `json:"output,omitempty"`
	Path      string    `json:"path,omitempty"`
	Finished  time.Time `json:"finished,omitzero"`
}

// Essentials is what no controller can give back: without it the agent could
// not find its cluster, or would run an operation twice.
type Essentials struct {
	Version    int         `json:"version"`
	Contact    Contact     `json:"contact"`
	Operations []Operation `json:"operations,omitempty"`
	// OSSnapshot is the snapshot that ran before the last OS update.
	OSSnapshot string `json:"osSnapshot,omitempty"`
}

// Operation finds an operation's record.
func (e Essentials) Operation(id string) (Operation, bool) {
	i := slices.IndexFunc(e.Operations, func(op Operation) bool { return op.ID == id })
	if i < 0 {
		return Operation{}, false
	}
	return e.Operations[i], true
}
