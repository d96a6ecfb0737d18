package enrol

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
)

const (
	// An address may be refused so many times at once, and then once a second.
	refusalBurst = 30
	// The pause between look-ups at Hetzner for a refused address doubles up to this.
	maxLookupPause = 10 * time.Minute
	// maxAddresses bounds the memory that strangers can take.
	maxAddresses = 4096
)

var errTooMany = status.Error(codes.ResourceExhausted, "too many refused attempts from this address; wait and try again")

// refusals remembers the addresses that were refused lately.
type refusals struct {
	mu        sync.Mutex
	addresses map[netip.Addr]*refused
}

type refused struct {
	allowance  *rate.Limiter
	last       time.Time
	nextLookup time.Time
	pauses     *sleep.Backoff
}

func newRefusals() *refusals { return &refusals{addresses: map[netip.Addr]*refused{}} }

// add counts a refusal, and reports whether it is the address's first for a while.
func (r *refusals) add(source netip.Addr, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry, known := r.addresses[source]
	first := !known || now.Sub(entry.last) > maxLookupPause
	if first {
		if len(r.addresses) >= maxAddresses {
			maps.DeleteFunc(r.addresses, func(netip.Addr, *refused) bool { return len(r.addresses) > maxAddresses/2 })
		}
		entry = &refused{allowance: rate.NewLimiter(1, refusalBurst), pauses: sleep.Doubling(time.Second, maxLookupPause)}
		r.addresses[source] = entry
	}
	entry.last = now
	entry.allowance.AllowN(now, 1)
	return first
}

func (r *refusals) exhausted(source netip.Addr, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry, known := r.addresses[source]
	return known && entry.allowance.TokensAt(now) < 1
}

func (r *refusals) deservesLookup(source netip.Addr, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	entry, known := r.addresses[source]
	if !known {
		return true
	}
	if now.Before(entry.nextLookup) {
		return false
	}
	entry.nextLookup = now.Add(entry.pauses.NextBackOff())
	return true
}
