package observed

import (
	"maps"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/signature"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Agent is what is known of one node's agent.
type Agent struct {
	Connected bool
	// Since is when it connected or disconnected; zero if it never reached this controller.
	Since time.Time
	// Health is its last report, and HeardAt when that came.
	Health  *hkctlv1.NodeHealth
	HeardAt time.Time
	// Refusal says why its last enrolment or renewal was refused.
	Refusal string
	// Tail is the last lines by or about k3s.
	Tail []string
	// Signs are the known failure signatures that k3s has logged.
	Signs map[signature.ID]Sign
	// Exit is what k3s said when it last gave up.
	Exit Exit
	// Reconfigured is when k3s was last restarted with new settings, by the node's clock.
	Reconfigured time.Time
	// Instructed is when it last got another desired state after k3s was first started, by the node's clock.
	Instructed time.Time
	// Dropped counts the journal lines that were left out, the last of them at DroppedAt.
	Dropped   uint64
	DroppedAt time.Time

	session uint64
	run     run
}

// Now returns the time by the node's own clock.
func (a Agent) Now(now time.Time) time.Time {
	return a.Health.GetClock().AsTime().Add(now.Sub(a.HeardAt))
}

// Unit returns a unit's health, or nil.
func (a Agent) Unit(name string) *hkctlv1.UnitHealth {
	for _, unit := range a.Health.GetUnits() {
		if unit.GetName() == name {
			return unit
		}
	}
	return nil
}

// K3s returns the health of whichever k3s unit the node has, or nil.
func (a Agent) K3s() *hkctlv1.UnitHealth {
	if server := a.Unit(layout.K3sServerUnit); server != nil {
		return server
	}
	return a.Unit(layout.K3sAgentUnit)
}

// K3sActive reports whether the agent is connected and k3s has told systemd that it is up.
// For whether it does its job, see Snapshot.K3sUp.
func (a Agent) K3sActive() bool { return a.Connected && a.K3s().GetActiveState() == "active" }

// Result returns an operation's result, or nil before it has begun.
func (a Agent) Result(id string) *hkctlv1.OperationResult {
	for _, result := range a.Health.GetOperations() {
		if result.GetId() == id {
			return result
		}
	}
	return nil
}

// Agent returns what is known of a node's agent.
func (s *State) Agent(name string) Agent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshot.Agents[name]
}

// editAgents is apart from edit, so that no other change pays for a copy of a thousand agents.
func (s *State) editAgents(change func(map[string]Agent) bool) {
	s.edit(func(n *Snapshot) bool {
		if s.agentsLent {
			n.Agents, s.agentsLent = maps.Clone(n.Agents), false
		}
		return change(n.Agents)
	})
}

func (s *State) editAgent(name string, change func(*Agent) bool) {
	s.editAgents(func(agents map[string]Agent) bool {
		agent := agents[name]
		changed := change(&agent)
		agents[name] = agent
		return changed
	})
}

// Session is one Report stream. A newer one for the same node supersedes it,
// since the end of a broken connection may be noticed late.
type Session struct {
	state *State
	node  string
	id    uint64
}

// Connect starts a session with the agent's first report.
func (s *State) Connect(name string, health *hkctlv1.NodeHealth) Session {
	session := Session{state: s, node: name}
	s.editAgent(name, func(a *Agent) bool {
		a.session++
		session.id = a.session
		a.Connected, a.Since, a.Refusal = true, time.Now(), ""
		a.setHealth(health)
		return true
	})
	return session
}

func (a *Agent) setHealth(health *hkctlv1.NodeHealth) {
	before := *a
	a.Health, a.HeardAt = health, time.Now()
	// The state that first starts k3s mends nothing, though its report may come after k3s's first lines.
	if before.K3s().GetRestartKey() != "" && before.Health.GetHeldDigest() != health.GetHeldDigest() {
		a.Instructed = health.GetClock().AsTime()
	}
	// What k3s logged under other settings says nothing of these.
	if key := before.K3s().GetRestartKey(); key != "" && key != a.K3s().GetRestartKey() {
		a.Signs, a.Exit, a.Reconfigured = nil, Exit{}, health.GetClock().AsTime()
	}
}

// SetHealth records a further report.
func (s Session) SetHealth(health *hkctlv1.NodeHealth) {
	news := isNews(s.state.Agent(s.node).Health, health)
	s.state.editAgent(s.node, func(a *Agent) bool {
		if a.session == s.id {
			a.setHealth(health)
		}
		return news
	})
}

// isNews is false for a heartbeat, whose readings can wait for the loops' next
// tick. A thousand agents send fifty a second.
func isNews(before, now *hkctlv1.NodeHealth) bool {
	if before == nil {
		return true
	}
	steady := proto.CloneOf(before)
	steady.Clock, steady.MemoryAvailableBytes, steady.Disks = now.GetClock(), now.GetMemoryAvailableBytes(), now.GetDisks()
	return !proto.Equal(steady, now)
}

// Close marks the agent as disconnected, unless it has connected again.
func (s Session) Close() {
	s.state.editAgent(s.node, func(a *Agent) bool {
		if a.session == s.id {
			a.Connected, a.Since = false, time.Now()
		}
		return true
	})
}

// Refuse records why a node was refused a certificate.
func (s *State) Refuse(name, reason string) {
	s.editAgent(name, func(a *Agent) bool {
		changed := a.Refusal != reason
		a.Refusal = reason
		return changed
	})
}

// Forget drops the agents that are no longer members.
func (s *State) Forget(member func(name string) bool) {
	s.editAgents(func(agents map[string]Agent) bool {
		maps.DeleteFunc(agents, func(name string, a Agent) bool { return !a.Connected && !member(name) })
		return false
	})
}
