package hetzner

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
)

type action = schema.Action

// job is the work behind an action.
type job struct {
	command string
	// locks refuse other actions until this one ends; touches are only listed.
	locks, touches []resource
	// delay replaces the usual time that an action takes.
	delay *time.Duration
	// after is a job that must succeed first.
	after *outcome
	// outcome, if given, is where the next job learns how this one went.
	outcome *outcome
	// work runs without the API's lock. By default it pushes the servers among
	// the job's resources to their machines.
	work func(ctx context.Context) error
	// finish runs under the lock, whether or not the work succeeded.
	finish func(err error)
}

type outcome struct {
	done chan struct{}
	err  error
}

func newOutcome() *outcome { return &outcome{done: make(chan struct{})} }

// start begins an action. The caller holds the API's lock.
func (p *project) start(j job) *action {
	a := &action{ID: p.newID(), Command: j.command, Status: "running", Started: now()}
	all := slices.Concat(j.locks, j.touches)
	a.Resources = collect(all, func(r resource) schema.ActionResourceReference {
		return schema.ActionResourceReference{ID: idOf(r), Type: r.base().kind}
	})
	p.actions, p.actionByID[a.ID] = append(p.actions, a), a
	for _, r := range j.locks {
		r.base().busy++
	}
	if j.work == nil {
		j.work = func(ctx context.Context) error { return p.push(ctx, serversAmong(all)...) }
	}
	if p.faults.failedActions.take(j.command) {
		j.work = func(context.Context) error { return errors.New("Action failed") } //nolint:staticcheck // Hetzner's words.
	}
	p.background(func(ctx context.Context) {
		err := p.perform(ctx, j)
		p.locked(func() { conclude(a, j, err) })
	})
	return a
}

func (p *project) perform(ctx context.Context, j job) error {
	if j.after != nil {
		<-j.after.done
		if j.after.err != nil {
			return j.after.err
		}
	}
	if !broadcast.Sleep(ctx, valueOr(j.delay, p.options.Delays.Action)) {
		return ctx.Err()
	}
	return j.work(ctx)
}

func conclude(a *action, j job, err error) {
	a.Status, a.Progress, a.Finished = "success", 100, new(now())
	if err != nil {
		a.Status, a.Error = "error", &schema.ActionError{Code: "action_failed", Message: err.Error()}
	}
	for _, r := range j.locks {
		r.base().busy--
	}
	if j.finish != nil {
		j.finish(err)
	}
	if j.outcome != nil {
		j.outcome.err = err
		close(j.outcome.done)
	}
}

func serversAmong(all []resource) []*server {
	var servers []*server
	for _, r := range all {
		if s, ok := r.(*server); ok {
			servers = append(servers, s)
		}
	}
	return servers
}

func mountActions(r routes) {
	r["GET /actions"] = listActionsByID
	r["GET /actions/{id}"] = showAction
	for _, kind := range []string{"server", "image", "network", "firewall", "load_balancer", "volume", "floating_ip", "primary_ip"} {
		list := func(c *call) (reply, error) { return listActionsOf(c, kind) }
		r["GET /"+kind+"s/actions"] = list
		r["GET /"+kind+"s/{id}/actions"] = list
		r["GET /"+kind+"s/actions/{id}"] = showAction
		r["GET /"+kind+"s/{id}/actions/{id}"] = showAction
	}
}

func showAction(c *call) (reply, error) {
	a := c.actionByID[c.ids[len(c.ids)-1]]
	if a == nil {
		return refuse(fail("not_found", "action not found"))
	}
	return replyOK(object{"action": a})
}

func listActionsByID(c *call) (reply, error) {
	if !c.query.Has("id") {
		return refuse(invalid("id", "is required"))
	}
	var found []*action
	for _, text := range c.query["id"] {
		id, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return refuse(invalid("id", "must be a number"))
		}
		if a := c.actionByID[id]; a != nil && c.wants("status", a.Status) {
			found = append(found, a)
		}
	}
	return page(c, "actions", found, itself)
}

func listActionsOf(c *call, kind string) (reply, error) {
	found := filter(c.actions, func(a *action) bool {
		return c.wants("status", a.Status) && c.wants("id", strconv.FormatInt(a.ID, 10)) &&
			slices.ContainsFunc(a.Resources, func(r schema.ActionResourceReference) bool {
				return r.Type == kind && (len(c.ids) == 0 || r.ID == c.ids[0])
			})
	})
	if strings.HasSuffix(c.query.Get("sort"), ":desc") {
		slices.Reverse(found)
	}
	return page(c, "actions", found, itself)
}
