package alert

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// maxOutboxBytes is about a hundred notices. The outbox is in the record, which must fit one Secret.
const maxOutboxBytes = 32 << 10

// Subscriber is a webhook, as the outbox knows it.
type Subscriber struct {
	// Key stays the same for as long as its URL does.
	Key      string
	Severity spec.Severity
}

func (s Subscriber) awaits(state *hkctlv1.Alerts, n *hkctlv1.Notice) bool {
	least := hkctlv1.Severity_SEVERITY_INFO
	switch s.Severity {
	case spec.SeverityWarning:
		least = hkctlv1.Severity_SEVERITY_WARNING
	case spec.SeverityError:
		least = hkctlv1.Severity_SEVERITY_ERROR
	default:
	}
	return n.GetFinding().GetSeverity() >= least && n.GetSequence() > state.GetDeliveries()[s.Key].GetSequence()
}

// Due returns what a webhook has yet to take. A new URL is due all that is left, so a corrected one loses nothing.
func (s Subscriber) Due(state *hkctlv1.Alerts) (notices []*hkctlv1.Notice, missed uint32) {
	notices = slices.DeleteFunc(slices.Clone(state.GetOutbox()), func(n *hkctlv1.Notice) bool { return !s.awaits(state, n) })
	return notices, state.GetDeliveries()[s.Key].GetMissed()
}

// Took notes that a webhook has taken some notices, and has been told how many it missed.
func (s Subscriber) Took(state *hkctlv1.Alerts, notices []*hkctlv1.Notice, missed uint32) {
	d := s.delivery(state)
	d.Sequence, d.Missed = notices[len(notices)-1].GetSequence(), d.GetMissed()-min(missed, d.GetMissed())
}

func (s Subscriber) delivery(state *hkctlv1.Alerts) *hkctlv1.Delivery {
	if state.Deliveries == nil {
		state.Deliveries = map[string]*hkctlv1.Delivery{}
	}
	if state.Deliveries[s.Key] == nil {
		state.Deliveries[s.Key] = new(hkctlv1.Delivery)
	}
	return state.Deliveries[s.Key]
}

// Tidy drops the notices that no webhook awaits, and the oldest of too many. It reports whether the state changed.
func Tidy(state *hkctlv1.Alerts, subscribers []Subscriber) (changed bool) {
	before, size := len(state.GetOutbox())+len(state.GetDeliveries()), 0
	maps.DeleteFunc(state.Deliveries, func(key string, _ *hkctlv1.Delivery) bool {
		return !slices.ContainsFunc(subscribers, func(s Subscriber) bool { return s.Key == key })
	})
	state.Outbox = slices.DeleteFunc(state.Outbox, func(n *hkctlv1.Notice) bool {
		return !slices.ContainsFunc(subscribers, func(s Subscriber) bool { return s.awaits(state, n) })
	})
	changed = before != len(state.GetOutbox())+len(state.GetDeliveries())
	for _, n := range state.GetOutbox() {
		size += proto.Size(n)
	}
	for ; size > maxOutboxBytes; changed = true {
		oldest := state.GetOutbox()[0]
		for _, s := range subscribers {
			if s.awaits(state, oldest) {
				s.delivery(state).Missed++
			}
		}
		state.Outbox, size = state.Outbox[1:], size-proto.Size(oldest)
	}
	return changed
}
