package leader

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/record"
)

const (
	// firstCopyEvery is how often a controller with no record looks for one, and is asked if it has it.
	firstCopyEvery = 200 * time.Millisecond
	// firstCopyWithin ends the wait for one that does not answer. Its node's findings say why.
	firstCopyWithin = 10 * time.Second
)

const awaitsCopies = "the cluster record to be copied to the other control planes"

// standbysReady reports whether every other controller has been seen to hold the
// record. One that lacks it when quorum is lost has no certificate, and can tell nobody anything.
func (t *term) standbysReady(w clusterstate.World) bool {
	ready := true
	for _, node := range settled(w.View) {
		addresses := record.ControllerAddresses(node)
		if node.GetName() == t.Self() || len(addresses) == 0 || !w.Agents[node.GetName()].Connected {
			continue
		}
		seen := t.standbys.Once(node.GetName(), "", func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, firstCopyWithin)
			defer cancel()
			for peerInfo(ctx, t.Peers, addresses[0]) == nil && sleep.For(ctx, firstCopyEvery) {
				continue
			}
			return nil
		})
		ready = ready && seen
	}
	return ready
}
