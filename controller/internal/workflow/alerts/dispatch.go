package alerts

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/adapter/webhookclient"
	"github.com/hkctl/hkctl/controller/internal/model/alert"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/webhook"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// dispatcher owns the state of the alerts. Only its requests run beside it.
type dispatcher struct {
	Workflow
	// look reports false while there is nothing to go by.
	look   func(clusterstate.World) (alert.Sight, bool)
	save   func(context.Context, *hkctlv1.Alerts) error
	report func(failing finding.List)

	state   *hkctlv1.Alerts
	unsaved bool
	tracker *alert.Tracker
	// hooks are those of file.
	file  *spec.Cluster
	hooks []*hook
}

// hook is one webhook.
type hook struct {
	alert.Subscriber
	pacer
	path   string
	target webhook.Target
	busy   bool
}

// outcome is how one request went.
type outcome struct {
	hook    *hook
	sent    webhook.Message
	failure *webhookclient.Failure
}

// run looks once a tick and not at every change, so that it costs a large cluster little.
func (d *dispatcher) run(ctx context.Context) {
	var sending sync.WaitGroup
	defer sending.Wait()
	tick, outcomes := time.NewTicker(clusterstate.Tick), make(chan outcome)
	defer tick.Stop()
	for stored := d.Store.Changed(); ; {
		select {
		case <-ctx.Done():
			return
		case <-stored:
			stored = d.Store.Changed()
			if len(d.hooks) > 0 {
				sight, _ := d.look(d.World())
				d.unsaved = alert.NoteTasks(d.state, sight.Record) || d.unsaved
			}
			continue
		case o := <-outcomes:
			o.hook.busy = false
			if o.hook.note(time.Now(), o.failure); o.failure == nil {
				o.hook.Took(d.state, o.sent.Notices, o.sent.Missed)
				d.unsaved = true
			}
		case <-tick.C:
		}
		w := d.World()
		if w.View == nil || !d.advance(ctx, w) {
			continue
		}
		var failing finding.List
		for _, h := range d.hooks {
			notices, missed := h.Due(d.state)
			if len(notices) == 0 {
				continue
			}
			failing = append(failing, h.complaint(w, finding.WebhookFailing, h.path)...)
			if h.busy || !h.ready(w) {
				continue
			}
			message := webhook.Message{Cluster: w.GetName(), ClusterID: w.GetClusterId(), Notices: notices, Missed: missed}
			body, taken := message.Encode(h.target.Format)
			message.Notices, h.busy = notices[:taken], true
			to := h.target.URL
			sending.Go(func() {
				select {
				case outcomes <- outcome{h, message, d.client().Send(ctx, to, body)}:
				case <-ctx.Done():
				}
			})
		}
		d.report(failing)
	}
}

// advance brings the state up to date and stores it. It reports whether messages may be sent.
func (d *dispatcher) advance(ctx context.Context, w clusterstate.World) bool {
	d.follow(w)
	if len(d.hooks) == 0 {
		// A later webhook hears of all that is wrong then.
		d.unsaved, d.state, d.tracker = d.unsaved || proto.Size(d.state) > 0, new(hkctlv1.Alerts), nil
	} else if sight, sound := d.look(w); sound {
		if d.tracker == nil {
			d.tracker = alert.NewTracker()
		}
		noted, stepped := alert.NoteTasks(d.state, sight.Record), d.tracker.Step(d.state, sight)
		d.unsaved = d.unsaved || noted || stepped
	}
	subscribers := make([]alert.Subscriber, len(d.hooks))
	for i, h := range d.hooks {
		subscribers[i] = h.Subscriber
	}
	if d.unsaved = alert.Tidy(d.state, subscribers) || d.unsaved; !d.unsaved {
		return true
	}
	err := d.save(ctx, d.state)
	d.unsaved = err != nil
	// The next controller would send it again. A full disk, though, must not keep its own alert from going out.
	return ctx.Err() == nil && !errors.Is(err, store.ErrReadOnly)
}

// follow makes the hooks those of the cluster file.
func (d *dispatcher) follow(w clusterstate.World) {
	if d.file == w.Spec {
		return
	}
	earlier := d.hooks
	d.file, d.hooks = w.Spec, nil
	for i, settings := range w.Spec.Notify {
		target, err := webhook.Parse(settings.Webhook.Reveal(), settings.Format)
		if err != nil {
			d.Log.Warn("a webhook is passed over", "index", i, "err", err) // hkctl refuses such a file.
			continue
		}
		sum := sha256.Sum256([]byte(w.GetClusterId() + target.URL.String()))
		h := &hook{Subscriber: alert.Subscriber{Key: hex.EncodeToString(sum[:8])}}
		if known := slices.IndexFunc(earlier, func(other *hook) bool { return other.Key == h.Key }); known >= 0 {
			h = earlier[known]
		}
		h.path, h.target, h.Severity = fmt.Sprintf("notify[%d].webhook", i), target, settings.Severity
		d.hooks = append(d.hooks, h)
	}
}
