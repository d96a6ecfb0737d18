package client

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// CurrentStatus returns the cluster's status now.
func (c *Client) CurrentStatus(ctx context.Context) (current *hkctlv1.ClusterStatus, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err = c.acrossTakeover(ctx, true, func() error {
		stream, err := c.Status(ctx, &hkctlv1.StatusRequest{})
		if err != nil {
			return err
		}
		reply, err := stream.Recv()
		current = reply.GetStatus()
		return err
	})
	return current, err
}

// standbyLimit is how long a watch stays with a standby before it looks for the active controller again.
const standbyLimit = 5 * time.Second

// Watch passes each status to handle, across reconnections, until handle is done or fails.
func (c *Client) Watch(ctx context.Context, reconnect Reconnect, handle func(*hkctlv1.ClusterStatus) (done bool, err error)) error {
	return reconnect.Run(ctx, func(progress func()) error {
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
