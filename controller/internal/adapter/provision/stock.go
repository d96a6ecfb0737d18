package provision

import (
	"context"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const (
	// stockMemory is how long a type that was sold out is tried last, and one that was not is trusted.
	stockMemory = 2 * time.Minute
	// maxCreates bounds the requests that are wasted when a quota or the stock runs out.
	maxCreates = 50
)

// stock keeps a burst of creates from all meeting the same refusal. The first
// order of a type goes alone, and a refusal also answers the orders that were
// already waiting. Later ones ask Hetzner again.
type stock struct {
	slots semaphore

	mu          sync.Mutex
	orders      int
	byPlacement map[spec.Placement]*availability
}

type availability struct {
	probe           semaphore
	proven, soldOut time.Time
	// refusal answers the orders numbered up to refusedUpTo.
	refusal     error
	refusedUpTo int
}

func newStock() *stock {
	return &stock{slots: make(semaphore, maxCreates), byPlacement: map[spec.Placement]*availability{}}
}

// begin numbers an order, and moves what was lately sold out to the end of its candidates.
func (s *stock) begin(candidates []spec.Placement) (order int, sorted []spec.Placement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var doubtful []spec.Placement
	for _, at := range candidates {
		if time.Since(s.availabilityAt(at).soldOut) < stockMemory {
			doubtful = append(doubtful, at)
		} else {
			sorted = append(sorted, at)
		}
	}
	s.orders++
	return s.orders, append(sorted, doubtful...)
}

// try calls create, unless a refusal since the order began already answers it.
func (s *stock) try(ctx context.Context, order int, at spec.Placement, create func() error) error {
	probe, proven, _ := s.look(order, at)
	if !proven {
		if err := probe.take(ctx); err != nil {
			return err
		}
		if _, proven, _ = s.look(order, at); proven {
			probe.release()
		} else {
			defer probe.release()
		}
	}
	if err := s.slots.take(ctx); err != nil {
		return err
	}
	defer s.slots.release()
	if _, _, refusal := s.look(order, at); refusal != nil {
		return refusal
	}
	err := create()
	s.note(at, err)
	return err
}

func (s *stock) look(order int, at spec.Placement) (probe semaphore, proven bool, refusal error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.availabilityAt(at)
	if order <= known.refusedUpTo {
		refusal = known.refusal
	}
	return known.probe, time.Since(known.proven) < stockMemory, refusal
}

func (s *stock) note(at spec.Placement, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.availabilityAt(at)
	switch code := hetznerapi.Code(err); {
	case hetznerapi.IsSoldOut(err):
		known.soldOut = time.Now()
		fallthrough
	case code == hcloud.ErrorCodeResourceLimitExceeded, code == hcloud.ErrorCodeUnauthorized, code == hcloud.ErrorCodeForbidden:
		known.refusal, known.refusedUpTo, known.proven = err, s.orders, time.Time{}
	default:
		// Any other failure is that server's own, and must not make the rest go one by one.
		known.proven = time.Now()
	}
}

func (s *stock) markSoldOut(at spec.Placement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.availabilityAt(at).soldOut = time.Now()
}

func (s *stock) availabilityAt(at spec.Placement) *availability {
	if s.byPlacement[at] == nil {
		s.byPlacement[at] = &availability{probe: newSemaphore()}
	}
	return s.byPlacement[at]
}
