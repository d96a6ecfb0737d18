package client

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"

	"github.com/hkctl/hkctl/controller/internal/sleep"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Patience says how long to do without a controller.
type Patience struct {
	// Limit is counted from the loss. Zero gives up at once.
	Limit time.Duration
	// OnLost, if set, is told of each loss once.
	OnLost func(error)
}

// Persist runs work again whenever it loses the controller, so work must be safe to
// repeat. Work calls progress when it hears from a controller, which renews the patience.
func (p Patience) Persist(ctx context.Context, work func(progress func()) error) error {
	const firstDelay, longestDelay = 200 * time.Millisecond, 4 * time.Second
	var lostAt time.Time
	delay := firstDelay
	for {
		err := work(func() { lostAt, delay = time.Time{}, firstDelay })
		if !Lost(err) || p.Limit == 0 {
			return err
		}
		if lostAt.IsZero() {
			lostAt = time.Now()
			if p.OnLost != nil {
				p.OnLost(err)
			}
		}
		if time.Since(lostAt) >= p.Limit {
			return err
		}
		if err := sleep.OrFail(ctx, delay/2+rand.N(delay/2)); err != nil {
			return err
		}
		delay = min(2*delay, longestDelay)
	}
}

// Receive passes each message of a stream to handle, until the stream ends or either fails.
func Receive[M any](stream grpc.ServerStreamingClient[M], handle func(*M) error) error {
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = handle(message)
		}
		if err != nil {
			return err
		}
	}
}

// Snapshot returns the cluster's status now.
func (c *Client) Snapshot(ctx context.Context) (*hkctlv1.ClusterStatus, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Status(ctx, &hkctlv1.StatusRequest{})
	if err != nil {
		return nil, err
	}
	reply, err := stream.Recv()
	return reply.GetStatus(), err
}

// standbyLimit is how long a watch stays with a standby before it looks for the active controller again.
const standbyLimit = 5 * time.Second

// Watch passes each status to handle, across reconnections, until handle is done or fails.
func (c *Client) Watch(ctx context.Context, patience Patience, handle func(*hkctlv1.ClusterStatus) (done bool, err error)) error {
	return patience.Persist(ctx, func(progress func()) error {
		for {
			done, err := c.watchOne(ctx, func(current *hkctlv1.ClusterStatus) (bool, error) {
				progress()
				return handle(current)
			})
			if done || err != nil {
				return err
			}
			c.Close()
			if err := sleep.OrFail(ctx, 100*time.Millisecond); err != nil {
				return err
			}
		}
	})
}

// watchOne watches one controller. It returns false and nil when it is time to look for another.
func (c *Client) watchOne(parent context.Context, handle func(*hkctlv1.ClusterStatus) (bool, error)) (bool, error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	stream, err := c.Status(ctx, &hkctlv1.StatusRequest{Watch: true})
	if err != nil {
		return false, err
	}
	leave := time.AfterFunc(standbyLimit, cancel)
	defer leave.Stop()
	for leaving := true; ; {
		reply, err := stream.Recv()
		if errors.Is(err, io.EOF) || err != nil && ctx.Err() != nil {
			return false, parent.Err()
		} else if err != nil {
			return false, err
		}
		current := reply.GetStatus()
		if current.GetControllerActive() {
			leave.Stop()
		} else if !leaving {
			leave.Reset(standbyLimit)
		}
		leaving = !current.GetControllerActive()
		c.mu.Lock()
		c.learn(current.GetControllerAddresses())
		c.mu.Unlock()
		if done, err := handle(current); done || err != nil {
			return done, err
		}
	}
}
