package client

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// probeTimeout outlasts a TLS handshake with a loaded server on another continent.
	probeTimeout = 6 * time.Second
	// discoverAfter is how long the saved addresses have before Hetzner's request budget is touched.
	discoverAfter = time.Second
	// activeGrace is how long a standby's answer waits for the active controller's.
	activeGrace = 2 * time.Second
)

// Unreachable is the error when no controller answered.
type Unreachable struct {
	// Attempts has one line for each address, with what went wrong there.
	Attempts []string
}

func (u *Unreachable) Error() string {
	if len(u.Attempts) == 0 {
		return "no address of a controller is known"
	}
	return "no controller answered: " + strings.Join(u.Attempts, "; ")
}

// controller is one that answered.
type controller struct {
	address string
	conn    *grpc.ClientConn
	// info is the active controller's, if this one forwards to it.
	info *hkctlv1.InfoResponse
}

func (c *controller) forwards() bool { return c.info.GetForwardedBy() != "" }

func (c *controller) betterThan(other *controller) bool {
	switch {
	case other == nil:
		return true
	case c.info.GetActive() != other.info.GetActive():
		return c.info.GetActive()
	case c.info.GetConnectedNodes() != other.info.GetConnectedNodes():
		return c.info.GetConnectedNodes() > other.info.GetConnectedNodes()
	default:
		return c.info.GetSequence() > other.info.GetSequence()
	}
}

// outcome is what came of asking one address, or of asking Hetzner.
type outcome struct {
	source string
	found  *controller
	// leads are further addresses to ask.
	leads []string
	err   error
}

// search is one run of find. Only find's goroutine touches it.
type search struct {
	client   *Client
	tasks    sync.WaitGroup
	outcomes chan outcome
	pending  int
	asked    []string
	best     *controller
	failures []string
	// refusal is a controller's own reason not to serve this operator.
	refusal error
}

// find asks every address at once. It takes the active controller or, failing that, the one with most nodes.
func (c *Client) find(parent context.Context, addresses []string) (*controller, error) {
	s := &search{client: c, outcomes: make(chan outcome)}
	defer s.tasks.Wait()
	ctx, cancel := context.WithCancel(parent)
	defer cancel()

	s.ask(ctx, addresses)
	discover := c.options.Discover
	overdue := time.After(discoverAfter)
	var settled <-chan time.Time
	for late := false; s.best == nil || !s.best.info.GetActive(); {
		if discover != nil && (late || s.pending == 0) {
			s.discover(ctx, discover)
			discover = nil
		}
		if s.pending == 0 {
			break
		}
		select {
		case result := <-s.outcomes:
			s.take(ctx, result)
			if s.best != nil && settled == nil {
				settled = time.After(activeGrace)
			}
		case <-overdue:
			late = true
		case <-settled:
			s.pending, discover = 0, nil
		case <-ctx.Done():
			s.pending, discover = 0, nil
		}
	}
	switch {
	case s.best != nil && s.best.info.GetStandby() && s.refusal != nil:
		// A standby hears of a revocation a moment after the active controller.
		s.best.conn.Close()
		return nil, s.refusal
	case s.best != nil && s.best.info.GetStandby():
		return c.pastStandby(parent, s.best)
	case s.best != nil && !s.best.info.GetActive() && len(s.best.info.GetControllerAddresses()) == 1:
		return c.busiestBehind(parent, s.best), nil
	case s.best != nil:
		return s.best, nil
	case s.refusal != nil:
		return nil, s.refusal
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	slices.Sort(s.failures)
	return nil, &Unreachable{Attempts: s.failures}
}

func (s *search) start(ctx context.Context, task func(context.Context) outcome) {
	s.pending++
	s.tasks.Go(func() {
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		result := task(limited)
		select {
		case s.outcomes <- result:
		case <-ctx.Done():
			if result.found != nil {
				result.found.conn.Close()
			}
		}
	})
}

func (s *search) discover(ctx context.Context, list func(context.Context) ([]string, error)) {
	s.start(ctx, func(ctx context.Context) outcome {
		addresses, err := list(ctx)
		return outcome{source: "Hetzner", leads: addresses, err: err}
	})
}

func (s *search) ask(ctx context.Context, addresses []string) {
	probe := s.client.probe
	if len(addresses) == 1 {
		probe = s.client.probeBalancer
	}
	for _, address := range addresses {
		if !slices.Contains(s.asked, address) {
			s.asked = append(s.asked, address)
			s.start(ctx, func(ctx context.Context) outcome { return probe(ctx, address) })
		}
	}
}

func (c *Client) probe(ctx context.Context, address string) outcome {
	conn, err := Open(c.options.Dial, address, c.tls)
	if err != nil {
		return outcome{source: address, err: err}
	}
	info, err := hkctlv1.NewClusterServiceClient(conn).Info(ctx, &hkctlv1.InfoRequest{})
	if err != nil {
		conn.Close()
		return outcome{source: address, err: err}
	}
	return outcome{source: address, found: &controller{address, conn, info}, leads: info.GetControllerAddresses()}
}

func (s *search) take(ctx context.Context, result outcome) {
	s.pending--
	if code := status.Code(result.err); code == codes.Unauthenticated || code == codes.PermissionDenied {
		s.refusal = result.err
	} else if result.err != nil {
		s.failures = append(s.failures, fmt.Sprintf("%s: %s", result.source, Reason(result.err)))
	}
	loser := result.found
	if loser != nil && loser.betterThan(s.best) {
		s.best, loser = loser, s.best
	}
	if loser != nil {
		loser.conn.Close()
	}
	if s.best == nil || !s.best.info.GetActive() {
		s.ask(ctx, result.leads)
	}
}

// Reason says why a call failed, without gRPC's wrapping.
func Reason(err error) string {
	if status.Code(err) == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded) {
		return "no answer"
	}
	text := status.Convert(err).Message()
	if _, inner, ok := strings.Cut(text, `desc = "`); ok {
		text = strings.TrimSuffix(inner, `"`)
	}
	return wrapping.ReplaceAllString(text, "")
}

// wrapping is what gRPC and package net put before the cause. Callers name the address themselves.
var wrapping = regexp.MustCompile(`^(transport: )?(Error while dialing: )?(dial tcp \S+: )?(connect: )?`)
