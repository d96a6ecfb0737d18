package membership

import (
	"context"
	"fmt"
	"regexp"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/model/diagnose"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const foundAgainPrefix = "found-again-"

var fullToken = regexp.MustCompile(`^K10([0-9a-f]{64})::`)

// recordFounding ends the founder's licence to found, and lets the others join.
func recordFounding(ctx context.Context, shared *clusterstate.Shared, files hostfs.Files, w clusterstate.World) error {
	token, err := files.Read(layout.K3sServerToken)
	match := fullToken.FindSubmatch(token)
	if err != nil || match == nil {
		return nil //nolint:nilerr // k3s writes the file a moment after its API answers.
	}
	uid, err := w.Kubernetes.Cluster.Identity(ctx)
	if err != nil {
		return nil //nolint:nilerr // The probe reports an API server that is down.
	}
	err = shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		r.Founding.K3SCaHash, r.Founding.KubeSystemUid = string(match[1]), uid
		node.DropOperations(r.GetNodes()[r.GetFounding().GetFounder()], foundAgainPrefix)
		return nil
	})
	if err == nil {
		shared.Events.Infof("founded", shared.Self(), "etcd is founded on %s; the cluster's identity is %s", shared.Self(), uid)
	}
	return err
}

// foundAgain mends a first start that was cut short. It has the founder's files set aside and, once
// they are, lets it found etcd anew.
func foundAgain(ctx context.Context, shared *clusterstate.Shared, w clusterstate.World) error {
	founder := w.Node(w.GetFounding().GetFounder())
	name, wipes := founder.GetName(), diagnose.Wipes(founder)
	add := func(operation *hkctlv1.Operation) error {
		return shared.Store.UpdateNode(ctx, name, func(n *hkctlv1.NodeRecord) { node.Ask(n, operation) })
	}
	if w.Evidence().FounderCutShort() {
		shared.Events.Add(&hkctlv1.Event{
			Kind: "repaired", Severity: hkctlv1.Severity_SEVERITY_WARNING, Node: name, Evidence: []string{w.Agents[name].Exit.Cause},
			Message: "k3s on " + name + " cannot start from the files of its first start, so they are set aside and etcd is founded again",
		})
		return add(&hkctlv1.Operation{
			Id: fmt.Sprint(foundAgainPrefix, len(wipes), "-wipe"), Action: &hkctlv1.Operation_WipeEtcd{WipeEtcd: &hkctlv1.WipeEtcd{Keys: true}},
		})
	}
	if len(wipes) == 0 {
		return nil
	}
	wipe := wipes[len(wipes)-1].GetId()
	id := wipe + "-found"
	if w.Agents[name].Result(wipe).GetState() != hkctlv1.OperationState_OPERATION_STATE_SUCCEEDED || node.HasOperation(founder, id) {
		return nil
	}
	return add(&hkctlv1.Operation{Id: id, Stage: hkctlv1.Stage_STAGE_BEFORE_UNITS, Action: &hkctlv1.Operation_FoundEtcd{FoundEtcd: &hkctlv1.FoundEtcd{}}})
}
