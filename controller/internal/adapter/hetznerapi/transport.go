package hetznerapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
)

const (
	// attemptTimeout is far above the second or two that a create call takes.
	attemptTimeout = 30 * time.Second
	budgetTimeout  = 10 * time.Minute
	// busyTimeout outlasts the usual action that holds a resource.
	busyTimeout           = 2 * time.Minute
	firstRetry, lastRetry = 625 * time.Millisecond, 10 * time.Second
	// maxFailures names an outage within about five seconds.
	maxFailures = 4
	maxInFlight = 100
	// maxReply is many times a full page of servers.
	maxReply = 32 << 20
)

var errNoBudget = errors.New("no room in the rate limit")

// transport holds the retry policy, below the SDK, whose own would repeat any POST.
type transport struct {
	next   http.RoundTripper
	budget *budget
	slots  chan struct{}
}

// outcome is what one attempt says about trying again.
type outcome int

const (
	final outcome = iota
	// limited and busy requests were refused, so had no effect.
	limited
	busy
	// unsent requests never left this machine.
	unsent
	// unknown requests may have had their effect.
	unknown
)

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	ctx, cancel := context.WithTimeoutCause(request.Context(), budgetTimeout, errNoBudget)
	defer cancel()
	whenBusy, whenFailed := sleep.Doubling(firstRetry, lastRetry), sleep.Doubling(firstRetry, lastRetry)
	var failures int
	var busyFor time.Duration
	for {
		if err := t.budget.take(ctx, request.Method != http.MethodGet); err != nil {
			return nil, err
		}
		reply, body, err := t.attempt(request)
		t.budget.settle(reply)
		var delay time.Duration
		switch result := classify(reply, body, err); {
		case request.Context().Err() != nil:
			return reply, err
		case result == limited:
			delay = trickle
		case result == busy && busyFor < busyTimeout:
			delay = whenBusy.NextBackOff()
			busyFor += delay
		case failures+1 < maxFailures && (result == unsent || result == unknown && request.Method != http.MethodPost):
			delay = whenFailed.NextBackOff()
			failures++
		default:
			return reply, err
		}
		if err := sleep.OrFail(ctx, delay); err != nil {
			return nil, err
		}
	}
}

// attempt sends the request once, and reads the whole reply within the deadline.
func (t *transport) attempt(request *http.Request) (*http.Response, []byte, error) {
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
	case <-request.Context().Done():
		return nil, nil, request.Context().Err()
	}
	ctx, cancel := context.WithTimeout(request.Context(), attemptTimeout)
	defer cancel()
	clone := request.Clone(ctx)
	if request.GetBody != nil {
		var err error
		if clone.Body, err = request.GetBody(); err != nil {
			return nil, nil, err
		}
	}
	reply, err := t.next.RoundTrip(clone)
	var body []byte
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(reply.Body, maxReply))
		reply.Body.Close()
	}
	switch {
	case err != nil && ctx.Err() != nil && request.Context().Err() == nil:
		return nil, nil, fmt.Errorf("no answer within %v", attemptTimeout)
	case err != nil:
		return nil, nil, err
	}
	reply.Body, reply.Request = io.NopCloser(bytes.NewReader(body)), request
	return reply, body, nil
}

func classify(reply *http.Response, body []byte, err error) outcome {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return unsent
	}
	switch {
	case err != nil, reply.StatusCode >= http.StatusInternalServerError:
		return unknown
	case reply.StatusCode == http.StatusTooManyRequests:
		return limited
	case reply.StatusCode >= http.StatusBadRequest:
		if code := readError(body).Code; code == hcloud.ErrorCodeLocked || code == hcloud.ErrorCodeConflict {
			return busy
		}
	}
	return final
}

// errorBody has the details that the SDK drops.
type errorBody struct {
	Code    hcloud.ErrorCode `json:"code"`
	Details struct {
		Limits []struct {
			Name string `json:"name"`
		} `json:"limits"`
	} `json:"details"`
}

func readError(body []byte) errorBody {
	var reply struct {
		Error errorBody `json:"error"`
	}
	_ = json.Unmarshal(body, &reply) // A proxy's page has no code, which is an answer too.
	return reply.Error
}
