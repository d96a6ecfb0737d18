// Package link keeps the agent connected to a controller: it enrols, renews,
// reconnects, and carries desired state in and health out.
package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/agent/internal/status"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Link is the agent's side of the connection.
type Link struct {
	Host   host.Host
	Store  *state.Store
	Status *status.Collector
	Log    *slog.Logger
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	// OnJoin is called when the join file has been read, and OnDesired when a
	// controller has sent desired state.
	OnJoin    func(layout.Join)
	OnDesired func()
	// Jobs run for as long as a session does, and again whenever they fail.
	Jobs []Job

	join layout.Join
	// facts is set while a machine applies with an invitation.
	facts      *pb.MachineFacts
	credential atomic.Pointer[credential]
	refused    atomic.Bool

	mu      sync.Mutex
	current pb.NodeServiceClient
	address string
}

// Job is a stream that a session can outlive.
type Job struct {
	Name string
	Run  func(context.Context, pb.NodeServiceClient) error
}

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 5 * time.Second
	// The pauses stay at firstRetry for eagerFor: a first server is claimed some seconds after it boots.
	eagerFor = 4 * time.Second
	// retryGrowth keeps a pause under a sixteenth of the outage so far, so little time is lost to waiting.
	retryGrowth = 1.045
	// newRetry is the longest pause of a new server, for newFor: its controller may boot beside it, and be claimed minutes later.
	newRetry = 500 * time.Millisecond
	newFor   = 10 * time.Minute
	// refusedRetry is added when a controller answers, and turns the agent away.
	refusedRetry = 500 * time.Millisecond
	// A session that lasted this long was progress.
	settled = 2 * time.Second
)

// errCloser starts another round, so that a session that may last for months runs over the private network.
var errCloser = errors.New("enrolled; the controller has a private address, which is tried next")

// Run returns only when ctx ends.
func (l *Link) Run(ctx context.Context) {
	l.credential.Store(credentialOf(l.Store.Certificate(), l.Host.OS.Now()))
	retries := pause.Jittered(firstRetry, lastRetry, retryGrowth)
	lost := time.Now()
	var logged string
	var loggedAt time.Time
	for {
		lasted, err := l.tryControllers(ctx)
		if ctx.Err() != nil {
			return
		}
		code := grpcstatus.Code(err)
		l.refused.Store(code == codes.PermissionDenied || code == codes.Unauthenticated || errors.Is(err, state.ErrErased))
		if lasted >= settled {
			lost, logged = time.Now(), ""
		}
		if time.Since(lost) < eagerFor {
			retries.Reset()
		}
		// An error's text may vary with each attempt, by a port number, say.
		if since := time.Since(loggedAt); logged == "" || since > time.Minute || err.Error() != logged && since > lastRetry {
			l.Log.Warn("no controller", "err", err)
			logged, loggedAt = err.Error(), time.Now()
		}
		delay := retries.NextBackOff()
		if code == codes.ResourceExhausted || code == codes.PermissionDenied {
			delay = min(delay+refusedRetry, lastRetry)
		} else if l.credential.Load() == nil && time.Since(lost) < newFor || errors.Is(err, errCloser) {
			delay = min(delay, newRetry)
		}
		if !pause.For(ctx, delay) {
			return
		}
	}
}

// Refused reports whether the last try at a session ended with a controller turning the node's key away.
func (l *Link) Refused() bool { return l.refused.Load() }

// tryControllers tries each controller in order, until one holds a session. It returns
// how long that lasted, and why it or all the attempts ended.
func (l *Link) tryControllers(ctx context.Context) (time.Duration, error) {
	contact, err := l.contact()
	if err != nil {
		return 0, err
	}
	var failures []error
	var tried []string
	var lasted time.Duration
	for queue := contact.Controllers; len(queue) > 0 && ctx.Err() == nil; {
		address := queue[0]
		if queue = queue[1:]; slices.Contains(tried, address) {
			continue
		}
		tried = append(tried, address)
		answered, err := l.holdSession(ctx, endpoint{address, contact.CA})
		failures = append(failures, fmt.Errorf("%s: %w", address, err))
		active := redirect(err)
		if !answered.IsZero() {
			lasted = time.Since(answered)
			if queue = nil; len(active) == 0 {
				break
			}
		}
		queue = slices.Concat(active, queue)
	}
	return lasted, errors.Join(failures...)
}

// holdSession gets a certificate if need be, and holds a session. It returns when the
// controller first answered with desired state, if it did.
func (l *Link) holdSession(ctx context.Context, to endpoint) (answered time.Time, err error) {
	if l.credential.Load() == nil {
		if err := l.certify(ctx, to); err != nil {
			return answered, err
		}
		if known := l.Store.Essentials().Contact.Controllers; len(known) > 0 && known[0] != to.address && !slices.Contains(l.join.Controllers, known[0]) {
			return answered, errCloser
		}
	}
	used := l.credential.Load()
	answered, err = l.session(ctx, to, used)
	if grpcstatus.Code(err) != codes.Unauthenticated {
		return answered, err
	}
	if l.credential.Load() == used {
		if err := l.certify(ctx, to); err != nil {
			return answered, err
		}
	}
	return l.session(ctx, to, l.credential.Load())
}

func redirect(err error) []string {
	for _, detail := range grpcstatus.Convert(err).Details() {
		if to, ok := detail.(*pb.Redirect); ok {
			return to.GetAddresses()
		}
	}
	return nil
}
