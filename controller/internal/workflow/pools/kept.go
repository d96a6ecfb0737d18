package pools

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// KeptSource names the report of WatchKept.
const KeptSource observed.Source = "kept"

// recheckEvery is how soon a warning ends once the user has deleted what it names. With no warning nothing is asked.
const recheckEvery = 2 * time.Minute

// kept is what a look at Hetzner found to be unused.
type kept struct {
	unused hetznerdata.Holdings
	prices *hetznerdata.Prices
	at     time.Time
}

// WatchKept looks after the volumes and floating IPs that no slot uses. It deletes
// the addresses whose loss is approved, and warns of all else, which still bills.
func (f Workflow) WatchKept(ctx context.Context) {
	jobs := f.NewJobs(ctx, finding.HetznerUnavailable)
	defer jobs.Wait()
	var last atomic.Pointer[kept]
	last.Store(&kept{})
	var attempt uint64
	f.Reconcile(ctx, KeptSource, func(w clusterstate.World) observed.Report {
		if attempt != w.GetAttempt() {
			attempt = w.GetAttempt()
			jobs.Forgive()
		}
		report := observed.Report{Attempt: attempt}
		// A token of another project would find every volume deleted.
		if w.HetznerChecked != attempt || !w.HetznerSound {
			return report
		}
		look := func(ctx context.Context) error {
			found, err := f.tidyKept(ctx, last.Load().prices)
			if err == nil {
				last.Store(found)
			}
			return err
		}
		use := slots.UseOf(w.Record, w.Spec)
		// What a first apply has only just made is all in use.
		if idle := idleIn(w, use); (attempt > 1 || idle != "") && !jobs.Once("tidy", fmt.Sprint(attempt, idle), look) {
			report.WaitingFor = []string{"a look at the volumes and addresses that no node uses"}
		}
		seen := last.Load()
		if len(seen.unused.Volumes)+len(seen.unused.FloatingIPs)+len(seen.unused.PrimaryIPs) > 0 {
			if len(report.WaitingFor) == 0 && w.Now.Sub(seen.at) > recheckEvery {
				jobs.Once("recheck", seen.at.String(), look)
			}
			report.Findings = slots.Warnings(use.Unused(seen.unused), seen.prices)
		}
		report.Findings = append(report.Findings, jobs.Findings()...)
		return report
	})
}

// idleIn returns a text that changes whenever a volume or an address may have fallen out of use, and is empty if none has.
func idleIn(w clusterstate.World, use slots.Use) string {
	var idle []string
	for id, used := range use.Volumes {
		if !used {
			idle = append(idle, fmt.Sprint(id))
		}
	}
	// One that made way for an address of the user's is in no slot any more, so those in use count too.
	deleting := loss.ApprovedIn(w.Record).AllowsAny(hkctlv1.LossKind_LOSS_KIND_FLOATING_IP)
	for address, used := range use.Addresses {
		if !used || deleting {
			idle = append(idle, fmt.Sprint(address, used))
		}
	}
	releasing := loss.ApprovedIn(w.Record).AllowsAny(hkctlv1.LossKind_LOSS_KIND_PRIMARY_IP)
	for id, used := range use.PrimaryIPs {
		if !used || releasing {
			idle = append(idle, fmt.Sprint(id, used))
		}
	}
	// A node that goes may have been bought something that was never recorded.
	for _, n := range w.SortedNodes() {
		if pool, _ := w.Spec.Pool(n.GetPool()); node.IsGone(n) && (len(pool.Volumes) > 0 || pool.FloatingIP) {
			idle = append(idle, n.GetName())
		}
	}
	if len(idle) == 0 {
		return ""
	}
	slices.Sort(idle)
	return fmt.Sprint(idle)
}

func (f Workflow) tidyKept(ctx context.Context, prices *hetznerdata.Prices) (*kept, error) {
	client := f.Hetzner()
	held, err := provision.SlotHoldings(ctx, client, f.Store.View().Record)
	if err != nil {
		return nil, err
	}
	view, deleted := f.Store.View(), held.DeletedFloatingIPs
	found := &kept{unused: slots.UseOf(view.Record, view.Spec).Unused(held), prices: prices, at: time.Now()}
	for _, ip := range found.unused.FloatingIPs {
		if deleted[ip.ID], err = provision.DeleteFloatingIP(ctx, client, ip, loss.ApprovedIn(view.Record)); err != nil {
			return nil, err
		}
		if deleted[ip.ID] {
			f.Events.Infof("floating-ip-deleted", "", "deleted the floating IP %s (%d)", ip.Address, ip.ID)
		}
	}
	found.unused.FloatingIPs = slices.DeleteFunc(found.unused.FloatingIPs, func(ip hetznerdata.FloatingIP) bool { return deleted[ip.ID] })
	if found.unused.PrimaryIPs, err = f.releasePrimaryIPs(ctx, view, held, found.unused.PrimaryIPs); err != nil {
		return nil, err
	}
	if prices == nil && len(found.unused.Volumes)+len(found.unused.FloatingIPs)+len(found.unused.PrimaryIPs) > 0 {
		if found.prices, err = client.Prices(ctx); err != nil {
			return nil, err
		}
	}
	return found, f.Store.Update(ctx, func(r *hkctlv1.Record) error { node.ForgetDeleted(r, held.DeletedVolumes, deleted); return nil })
}
