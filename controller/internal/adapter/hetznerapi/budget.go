package hetznerapi

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// hourlyLimit holds until a reply says otherwise.
	hourlyLimit = 3600
	// reserveShare of the budget is left to the CCM, the CSI driver and the autoscaler.
	reserveShare = 0.1
	// trickle paces requests inside the reserve. At half of Hetzner's refill
	// the reserve recovers, yet another greedy client cannot starve us.
	trickle = 2 * time.Second
)

// budget estimates what is left of the project's rate limit.
type budget struct {
	onWait func(*hkctlv1.Finding)
	// writeTurn admits one write at a time, so that a read never queues behind hundreds of creates.
	writeTurn chan struct{}

	mu        sync.Mutex
	limit     float64
	remaining float64
	at        time.Time
	lastSent  time.Time
	inFlight  int
	sent      int
	waiting   int
	announced bool
}

func newBudget(onWait func(*hkctlv1.Finding)) *budget {
	return &budget{onWait: onWait, writeTurn: make(chan struct{}, 1), limit: hourlyLimit, remaining: hourlyLimit, at: time.Now()}
}

// take waits until a request may be sent. The caller then owes a call to settle.
func (b *budget) take(ctx context.Context, write bool) error {
	if write {
		select {
		case b.writeTurn <- struct{}{}:
			defer func() { <-b.writeTurn }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	delay := b.try()
	if delay == 0 {
		return nil
	}
	defer b.startWaiting()()
	for ; delay > 0; delay = b.try() {
		if err := sleep.OrFail(ctx, delay); err != nil {
			return err
		}
	}
	return nil
}

// try spends a request and returns 0, or returns how long to wait.
func (b *budget) try() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.remaining = min(b.limit, b.remaining+now.Sub(b.at).Hours()*b.limit)
	b.at = now
	switch reserve := b.limit * reserveShare; {
	case b.remaining > 2*reserve:
		b.announced = false
	case b.remaining-1 < reserve:
		if delay := b.lastSent.Add(trickle).Sub(now); delay > 0 {
			return delay
		}
	}
	b.remaining = max(0, b.remaining-1)
	b.lastSent = now
	b.inFlight++
	b.sent++
	return 0
}

// settle corrects the estimate from a reply, which is nil if there was none.
func (b *budget) settle(reply *http.Response) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	if reply == nil {
		return
	}
	if limit, err := strconv.Atoi(reply.Header.Get("RateLimit-Limit")); err == nil && limit > 0 {
		b.limit = float64(limit)
	}
	if remaining, err := strconv.Atoi(reply.Header.Get("RateLimit-Remaining")); err == nil {
		b.remaining, b.at = float64(max(0, remaining-b.inFlight)), time.Now()
	}
	if reply.StatusCode == http.StatusTooManyRequests {
		b.remaining, b.at = 0, time.Now()
	}
}

func (b *budget) startWaiting() (stop func()) {
	b.mu.Lock()
	b.waiting++
	announce := !b.announced && b.onWait != nil
	b.announced = true
	warning := b.describe()
	b.mu.Unlock()
	if announce {
		b.onWait(warning)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiting--
	}
}

func (b *budget) warning() *hkctlv1.Finding {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == 0 {
		return nil
	}
	return b.describe()
}

func (b *budget) describe() *hkctlv1.Finding {
	return finding.RateLimited.Newf("waiting for Hetzner's rate limit: about %.0f of the project's %.0f requests an hour are left", b.remaining, b.limit)
}

func (b *budget) spent() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sent
}
