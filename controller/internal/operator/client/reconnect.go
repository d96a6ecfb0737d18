package client

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
)

// Reconnect says how long to do without a controller.
type Reconnect struct {
	// Limit is counted from the loss. Zero gives up at once.
	Limit time.Duration
	// OnLost, if set, is told of each loss once.
	OnLost func(error)
}

// Run runs work again whenever it loses the controller, so work must be safe to
// repeat. Work calls progress when it hears from a controller, which starts the limit again.
func (r Reconnect) Run(ctx context.Context, work func(progress func()) error) error {
	var lostAt time.Time
	retries := sleep.Doubling(150*time.Millisecond, 3*time.Second)
	for {
		err := work(func() {
			lostAt = time.Time{}
			retries.Reset()
		})
		if !Lost(err) || r.Limit == 0 {
			return err
		}
		if lostAt.IsZero() {
			lostAt = time.Now()
			if r.OnLost != nil {
				r.OnLost(err)
			}
		}
		if time.Since(lostAt) >= r.Limit {
			return err
		}
		if err := sleep.OrFail(ctx, retries.NextBackOff()); err != nil {
			return err
		}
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
