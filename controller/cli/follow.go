package cli

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/progress"
)

// lossLimit is how long a command does without a controller. It outlasts the reboot of a sole control plane.
const lossLimit = 3 * time.Minute

// reconnectWithProgress is for a command that shows its progress.
func reconnectWithProgress(tracker *progress.Tracker) client.Reconnect {
	return client.Reconnect{Limit: lossLimit, OnLost: func(err error) {
		tracker.Note("lost the controller; looking for one for up to %s", lossLimit)
		tracker.Detail("%s", client.Reason(err))
	}}
}

// reconnectWhileFollowing is for --follow and --watch.
func (a *app) reconnectWhileFollowing() client.Reconnect {
	return client.Reconnect{Limit: lossLimit, OnLost: func(err error) {
		a.log.Tonef(display.Caution, "Lost the controller (%s); looking for one for up to %s.", client.Reason(err), lossLimit)
	}}
}

// follow runs a stream once or, when following, until it is interrupted.
func (a *app) follow(ctx context.Context, s *session, follow bool, stream func(progress func()) error) error {
	if _, err := s.Connect(ctx); err != nil {
		return err
	}
	if !follow {
		return stream(func() {})
	}
	return unlessInterrupted(ctx, a.reconnectWhileFollowing().Run(ctx, func(progress func()) error {
		// A quiet stream has no message to show that the controller is back.
		if _, err := s.Connect(ctx); err != nil {
			return err
		}
		steady := time.Now().Add(5 * time.Second)
		err := stream(progress)
		if time.Now().After(steady) {
			progress()
		}
		return err
	}))
}

// unlessInterrupted drops the error of a command whose usual end is Ctrl-C.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return exitDone
	}
	return err
}
