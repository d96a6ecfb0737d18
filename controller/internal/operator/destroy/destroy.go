// Package destroy deletes a cluster with nothing but the Hetzner token and its
// name, and says what still bills. It can be killed and run again.
package destroy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

const (
	// deletionLimit is how long a resource may outlive the first request to delete it.
	deletionLimit = 5 * time.Minute
	// askAgain is when a resource that is still listed is deleted once more, since its action may have failed.
	askAgain           = 20 * time.Second
	minPause, maxPause = 250 * time.Millisecond, 8 * time.Second
	// cleanListings in a row must show nothing more before the lock goes, since one proves nothing.
	cleanListings = 2
	// maxRounds ends a destroy that something outside keeps feeding with new servers.
	maxRounds = 120
)

// Options say how far Run goes.
type Options struct {
	// Volumes deletes the cluster's volumes too.
	Volumes bool
	// LiftProtection overrides delete protection on the cluster and on its resources.
	LiftProtection bool
	// Progress, if set, gets a line for each stage and each wait.
	Progress func(line string)
}

// Receipt says what a destroy did.
type Receipt struct {
	Deleted []Item `json:"deleted"`
	// Kept is what is still there, each with its reason.
	Kept     []Item `json:"kept"`
	Currency string `json:"currency,omitempty"`
	// MonthlyCents is what Kept costs, without VAT.
	MonthlyCents int64 `json:"monthly_cents"`
}

// Run deletes what the survey found and whatever has appeared since: first the
// servers that create servers, last the lock. It returns a receipt even with an error.
func Run(ctx context.Context, client *hetznerapi.Client, survey *Survey, options Options) (*Receipt, error) {
	d := &destroyer{client: client, survey: survey, options: options, left: survey.Items, asked: map[key]*request{}, found: &resources{unclaimed: survey.unclaimed}}
	err := survey.Refusal(options)
	if err == nil && len(survey.ClusterIDs) > 0 {
		err = d.run(ctx)
	}
	return d.receipt(), err
}

type destroyer struct {
	client  *hetznerapi.Client
	survey  *Survey
	options Options
	// found and left are the latest listing.
	found *resources
	left  []Item
	asked map[key]*request
	order []key
}

type request struct {
	item        Item
	first, last time.Time
}

func (d *destroyer) say(format string, args ...any) {
	if d.options.Progress != nil {
		d.options.Progress(fmt.Sprintf(format, args...))
	}
}

func (d *destroyer) run(ctx context.Context) error {
	pauses, clean := sleep.Doubling(minPause, maxPause), 0
	for range maxRounds {
		found, err := list(ctx, d.client, d.survey)
		if err != nil {
			return err
		}
		d.found, d.left = found, found.items(d.survey.prices)
		if err := d.label(ctx); err != nil {
			return err
		}
		doomed := slices.DeleteFunc(slices.Clone(d.left), func(i Item) bool { return d.keeps(i) != "" })
		stage := nextStage(doomed)
		if len(stage) > 0 {
			clean = 0
		} else if clean++; clean >= cleanListings {
			if len(doomed) == 0 {
				return d.blocked()
			}
			stage = doomed
		}
		acted, err := d.delete(ctx, stage)
		if err != nil {
			return err
		}
		if acted || len(stage) == 0 {
			pauses.Reset()
		} else {
			d.say("waiting for Hetzner to delete %s", count(stage))
		}
		// A listing costs more in a large cluster, and its deletions take longer.
		if err := sleep.OrFail(ctx, min(pauses.NextBackOff()*time.Duration(1+len(found.servers)/25), maxPause)); err != nil {
			return err
		}
	}
	return finding.DestroyIncomplete.Errorf("something keeps creating resources for cluster %q; stop it, such as an autoscaler that runs elsewhere", d.survey.Name)
}

// nextStage returns the servers or, once they are gone, all but the firewall and the network, either of which may be the lock.
func nextStage(doomed []Item) []Item {
	if servers := ofKind(doomed, Server); len(servers) > 0 {
		return servers
	}
	return ofKind(doomed, LoadBalancer, FloatingIP, PrimaryIP, Volume, PlacementGroup, SSHKey)
}

func ofKind(items []Item, kinds ...Kind) []Item {
	return slices.DeleteFunc(slices.Clone(items), func(i Item) bool { return !slices.Contains(kinds, i.Kind) })
}

// keeps returns why an item is not deleted, or "".
func (d *destroyer) keeps(item Item) string {
	switch stranger := d.found.usedBy[item.key()]; {
	case item.Kind == Volume && !d.options.Volumes:
		return "holds data; `hkctl destroy --volumes` deletes it"
	case stranger != "":
		return "in use by " + stranger + ", which is not the cluster's"
	}
	return ""
}

// blocked reports what was kept for a stranger's sake.
func (d *destroyer) blocked() error {
	var found finding.List
	for _, item := range d.left {
		if item.Kind != Volume || d.options.Volumes {
			f := finding.DestroyIncomplete.Newf("%v was kept: it is %s", item, d.keeps(item))
			f.Fix = "Detach it in the Hetzner console, and run `hkctl destroy` again."
			found = append(found, f)
		}
	}
	return found.Err()
}

func (d *destroyer) receipt() *Receipt {
	r := &Receipt{Currency: d.survey.Currency, Deleted: []Item{}, Kept: []Item{}}
	left := map[key]bool{}
	for _, item := range d.left {
		left[item.key()] = true
		r.Kept = append(r.Kept, item.withNote(cmp.Or(d.keeps(item), "not deleted yet")))
	}
	for _, k := range d.order {
		if !left[k] {
			r.Deleted = append(r.Deleted, d.asked[k].item)
		}
	}
	r.Kept = append(append(r.Kept, d.survey.Others...), d.found.doubtful(d.survey.prices)...)
	for _, item := range r.Kept {
		r.MonthlyCents += item.MonthlyCents
	}
	return r
}

// count says, for example, "2 servers" or "1 firewall, 1 network".
func count(items []Item) string {
	var parts []string
	for _, first := range slices.CompactFunc(slices.Clone(items), func(a, b Item) bool { return a.Kind == b.Kind }) {
		n := len(ofKind(items, first.Kind))
		part := fmt.Sprintf("%d %s", n, strings.ReplaceAll(string(first.Kind), "-", " "))
		if n > 1 {
			part += "s"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
