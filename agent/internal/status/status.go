// Package status gathers what the agent's loops have to report.
package status

import (
	"log/slog"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Part is one loop's share of a health report.
type Part int

// The loops that report.
const (
	Convergence Part = iota
	Machine
	parts
)

// Board holds the latest health. It is safe for concurrent use.
type Board struct {
	// Changed is raised when there is something new to send.
	Changed pause.Signal

	version string
	os      host.OS
	store   *state.Store
	log     *slog.Logger

	mu    sync.Mutex
	parts [parts]*pb.NodeHealth
}

// NewBoard returns an empty board.
func NewBoard(version string, os host.OS, store *state.Store, log *slog.Logger) *Board {
	return &Board{Changed: pause.NewSignal(), version: version, os: os, store: store, log: log}
}

// Post replaces one part, which must not change afterwards. Unless it is
// urgent and differs, it waits for the next report.
func (b *Board) Post(part Part, health *pb.NodeHealth, urgent bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if urgent && !proto.Equal(b.parts[part], health) {
		b.Changed.Raise()
	}
	b.parts[part] = health
}

// Health returns a whole report.
func (b *Board) Health() *pb.NodeHealth {
	health := &pb.NodeHealth{
		AgentVersion: b.version, BootId: b.os.BootID(), Clock: timestamppb.New(b.os.Now()),
		HeldDigest: b.store.Desired().GetDigest(),
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, part := range b.parts {
		if part != nil {
			proto.Merge(health, part)
		}
	}
	return health
}

// Event logs an event, and queues it for the controller.
func (b *Board) Event(severity pb.Severity, kind, message string, evidence ...string) {
	event := &pb.Event{
		Time: timestamppb.New(b.os.Now()), Severity: severity, Kind: kind,
		Node: b.store.Desired().GetNodeName(), Message: fault.Text(message),
	}
	attributes := []any{"what", event.GetMessage()}
	for _, line := range evidence {
		event.Evidence = append(event.Evidence, fault.Text(line))
		attributes = append(attributes, "evidence", line)
	}
	b.log.Info(kind, attributes...)
	b.store.AddEvent(event)
	b.Changed.Raise()
}
