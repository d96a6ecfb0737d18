package rotation

import (
	"bytes"
	"context"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// lacksRecordKey holds for a cluster of the first release, from the apply that finishes its update.
func lacksRecordKey(w clusterstate.World) bool {
	return w.GetFormat() >= record.Format && len(w.GetSecrets().GetRecordKey()) == 0
}

// replaceRecordKey seals with a key only once the control planes' agents hold it, or no standby could take over.
func (f Workflow) replaceRecordKey(w clusterstate.World) action {
	const waitingFor = "the control planes to take the key that seals the cluster record"
	next := w.GetSecrets().GetNextRecordKey()
	if len(next) > 0 && !handedOut(w) {
		return action{waitingFor: waitingFor}
	}
	return action{waitingFor, func(ctx context.Context) error {
		return f.Store.Update(ctx, func(r *hkctlv1.Record) error {
			switch secrets := r.GetSecrets(); {
			case !bytes.Equal(secrets.GetNextRecordKey(), next):
			case len(next) == 0:
				secrets.NextRecordKey = pki.NewSealKey()
			default:
				secrets.RecordKey, secrets.NextRecordKey = next, nil
				record.EndRotationStep(r, stepRecordKey)
			}
			return nil
		})
	}}
}

// handedOut does not wait for a minority that is away. Its agents get the key when they return.
func handedOut(w clusterstate.World) bool {
	holders := 0
	for _, member := range w.Members() {
		if holdsDesired(w, member) {
			holders++
		} else if w.Agents[member.GetName()].Connected {
			return false
		}
	}
	return w.GetWriter() != "" || holders > len(w.Members())/2
}

func holdsDesired(w clusterstate.World, n *hkctlv1.NodeRecord) bool {
	return w.Agents[n.GetName()].Health.GetHeldDigest() == w.Desired(n.GetName()).GetDigest()
}
