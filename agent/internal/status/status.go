// Package status gathers what the agent's loops have to report.
package status

import (
	"log/slog"
	"sync"
	"time"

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

// Collector holds the latest health. It is safe for concurrent use.
type Collector struct {
	// Changed is raised when there is something new to send.
	Changed pause.Signal

	version string
	os      host.OS
	store   *state.Store
	log     *slog.Logger

	mu    sync.Mutex
	parts [parts]*pb.NodeHealth
	// due raises Changed, unless a report is made first.
	due *time.Timer
}

// NewCollector returns an empty collector.
func NewCollector(version string, os host.OS, store *state.Store, log *slog.Logger) *Collector {
	return &Collector{Changed: pause.NewSignal(), version: version, os: os, store: store, log: log}
}

// Post replaces one part, which must not change afterwards. Unless it is
// urgent and differs, it waits for the next report.
func (c *Collector) Post(part Part, health *pb.NodeHealth, urgent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if urgent && !proto.Equal(c.parts[part], health) {
		c.Changed.Raise()
	}
	c.parts[part] = health
}

// ReportWithin makes sure of a report within a time, and adds none if one comes anyway.
func (c *Collector) ReportWithin(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.due == nil {
		c.due = time.AfterFunc(d, c.Changed.Raise)
	}
}

// Health returns a whole report.
func (c *Collector) Health() *pb.NodeHealth {
	c.mu.Lock()
	if c.due != nil {
		c.due.Stop()
		c.due = nil
	}
	c.mu.Unlock()
	health := &pb.NodeHealth{
		AgentVersion: c.version, BootId: c.os.BootID(), Clock: timestamppb.New(c.os.Now()),
		HeldDigest: c.store.Desired().GetDigest(),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, part := range c.parts {
		if part != nil {
			proto.Merge(health, part)
		}
	}
	return health
}

// Event logs an event, and queues it for the controller.
func (c *Collector) Event(severity pb.Severity, kind, message string, evidence ...string) {
	event := &pb.Event{
		Time: timestamppb.New(c.os.Now()), Severity: severity, Kind: kind,
		Node: c.store.Desired().GetNodeName(), Message: fault.Text(message),
	}
	attributes := []any{"what", event.GetMessage()}
	for _, line := range evidence {
		event.Evidence = append(event.Evidence, fault.Text(line))
		attributes = append(attributes, "evidence", line)
	}
	c.log.Info(kind, attributes...)
	c.store.AddEvent(event)
	c.Changed.Raise()
}
