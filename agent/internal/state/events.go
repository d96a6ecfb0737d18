package state

import (
	"slices"
	"time"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const eventLimit = 200

// AddEvent numbers an event and keeps it until it is acknowledged.
func (s *Store) AddEvent(event *pb.Event) {
	_ = s.change(func() { s.addEvent(event) }) // Flush reports a failure.
}

func (s *Store) addEvent(event *pb.Event) {
	// Starting from the time keeps the numbers rising when the database is lost.
	s.sequence = max(s.sequence+1, uint64(max(time.Now().UnixMicro(), 0)))
	event.Sequence = s.sequence
	s.events = append(slices.Clip(s.events[max(len(s.events)-eventLimit+1, 0):]), event)
	s.unsaved[eventsPart] = true
}

// EventsAfter returns the unacknowledged events that follow a sequence number.
func (s *Store) EventsAfter(sequence uint64) []*pb.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return after(s.events, sequence)
}

// Acknowledge forgets the events up to a sequence number.
func (s *Store) Acknowledge(sequence uint64) {
	_ = s.change(func() { // Flush reports a failure.
		if rest := after(s.events, sequence); len(rest) < len(s.events) {
			s.events, s.unsaved[eventsPart] = rest, true
		}
	})
}

func after(events []*pb.Event, sequence uint64) []*pb.Event {
	for len(events) > 0 && events[0].GetSequence() <= sequence {
		events = events[1:]
	}
	return events
}
