package hetznerapi

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

const (
	// actionTimeout outlasts a change of type, the slowest action that hkctl waits for.
	actionTimeout = 10 * time.Minute
	minPoll       = 500 * time.Millisecond
	maxPoll       = 5 * time.Second
	// idsPerPoll is what Hetzner's own clients ask for at once.
	idsPerPoll = 25
)

// poller lets all waiters share their polls: whoever finds one due makes it for everyone.
type poller struct {
	mu       sync.Mutex
	pending  map[int64]*watch
	polling  bool
	lastPoll time.Time
}

type watch struct {
	since   time.Time
	waiters int
	done    chan struct{}
	result  *hcloud.Action
}

// Wait returns when the actions have succeeded, or one has failed. Nil actions are skipped.
func (c *Client) Wait(ctx context.Context, actions ...*hcloud.Action) error {
	watches := make([]*watch, len(actions))
	for i, action := range actions {
		if action != nil && action.Status == hcloud.ActionStatusRunning {
			watches[i] = c.poller.watch(action.ID)
			defer c.poller.forget(action.ID)
		}
	}
	deadline := time.Now().Add(actionTimeout)
	for i, action := range actions {
		if w := watches[i]; w != nil {
			if err := c.await(ctx, action, w, deadline); err != nil {
				return err
			}
			action = w.result
		}
		if action != nil && action.Status == hcloud.ActionStatusError {
			return failureOf(action)
		}
	}
	return nil
}

// failureOf is action.Error, which is nil unless Hetzner gave both a code and a message.
func failureOf(action *hcloud.Action) error {
	if err := action.Error(); err != nil {
		return err
	}
	return finding.ActionFailed.Errorf("Hetzner's action %d (%s) failed with no reason given", action.ID, action.Command)
}

// Finish waits for the action of an SDK call that returns one: c.Finish(ctx)(c.API.Server.Poweron(ctx, s)).
func (c *Client) Finish(ctx context.Context) func(*hcloud.Action, *hcloud.Response, error) error {
	return func(action *hcloud.Action, _ *hcloud.Response, err error) error {
		if err != nil {
			return err
		}
		return c.Wait(ctx, action)
	}
}

func (c *Client) await(ctx context.Context, action *hcloud.Action, w *watch, deadline time.Time) error {
	tick := time.NewTicker(minPoll)
	defer tick.Stop()
	for {
		select {
		case <-w.done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
		if time.Now().After(deadline) {
			return finding.ActionFailed.Errorf("Hetzner's action %d (%s) has not ended after %v", action.ID, action.Command, actionTimeout)
		}
		if ids := c.poller.claim(); len(ids) > 0 {
			if err := c.poll(ctx, ids); err != nil {
				return err
			}
		}
	}
}

func (c *Client) poll(ctx context.Context, ids []int64) error {
	seen, err := c.actions(ctx, ids)
	c.poller.publish(seen)
	return err
}

// Succeeded returns which of the actions have ended well, without waiting for any.
func (c *Client) Succeeded(ctx context.Context, ids []int64) (map[int64]bool, error) {
	seen, err := c.actions(ctx, ids)
	succeeded := make(map[int64]bool, len(seen))
	for _, action := range seen {
		succeeded[action.ID] = action.Status == hcloud.ActionStatusSuccess
	}
	return succeeded, Explain(err, "read actions")
}

// actions returns what it has read so far even with an error.
func (c *Client) actions(ctx context.Context, ids []int64) (seen []*hcloud.Action, err error) {
	for batch := range slices.Chunk(ids, idsPerPoll) {
		actions, _, err := c.API.Action.List(ctx, hcloud.ActionListOpts{ID: batch, ListOpts: hcloud.ListOpts{PerPage: pageSize}})
		if err != nil {
			return seen, err
		}
		seen = append(seen, actions...)
	}
	return seen, nil
}

func (p *poller) watch(id int64) *watch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending == nil {
		p.pending = map[int64]*watch{}
	}
	if p.pending[id] == nil {
		p.pending[id] = &watch{since: time.Now(), done: make(chan struct{})}
	}
	p.pending[id].waiters++
	return p.pending[id]
}

func (p *poller) forget(id int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending[id].waiters--; p.pending[id].waiters == 0 {
		delete(p.pending, id)
	}
}

// claim returns the IDs to poll if a poll is due. Polls slow down as the
// youngest action ages, and with the number of requests that one takes.
func (p *poller) claim() []int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.polling {
		return nil
	}
	var ids []int64
	interval := maxPoll
	for _, id := range slices.Sorted(maps.Keys(p.pending)) {
		if w := p.pending[id]; w.result == nil {
			ids = append(ids, id)
			interval = min(interval, max(minPoll, time.Since(w.since)/2))
		}
	}
	requests := (len(ids) + idsPerPoll - 1) / idsPerPoll
	if requests == 0 || time.Since(p.lastPoll) < interval*time.Duration(requests) {
		return nil
	}
	p.polling, p.lastPoll = true, time.Now()
	return ids
}

func (p *poller) publish(actions []*hcloud.Action) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.polling = false
	for _, action := range actions {
		if w := p.pending[action.ID]; w != nil && w.result == nil && action.Status != hcloud.ActionStatusRunning {
			w.result = action
			close(w.done)
		}
	}
}

// ServerAction is an action on a server that failed.
type ServerAction struct {
	// Command is Hetzner's name for it, such as "create_server" or "start_server".
	Command string
	// Err is why it failed. IsSoldOut understands it.
	Err error
}

// FailedServerActions returns, by server ID, the newest failure among the
// project's last 50. It takes one request, however many servers are starting.
func (c *Client) FailedServerActions(ctx context.Context) (map[int64]ServerAction, error) {
	actions, _, err := c.API.Server.Action.List(ctx, hcloud.ActionListOpts{
		ListOpts: hcloud.ListOpts{PerPage: pageSize}, Status: []hcloud.ActionStatus{hcloud.ActionStatusError}, Sort: []string{"id:desc"},
	})
	if err != nil {
		return nil, Explain(err, "list the servers' actions")
	}
	found := map[int64]ServerAction{}
	for _, action := range slices.Backward(actions) {
		entry := ServerAction{Command: action.Command, Err: Explain(failureOf(action), "%s", action.Command)}
		for _, resource := range action.Resources {
			// A failed create is the cause of whatever fails after it.
			if earlier := found[resource.ID]; resource.Type == hcloud.ActionResourceTypeServer && earlier.Command != "create_server" {
				found[resource.ID] = entry
			}
		}
	}
	return found, nil
}
