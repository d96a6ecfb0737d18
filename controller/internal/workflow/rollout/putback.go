package rollout

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/mod/semver"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

var errNoWayBack = errors.New("there is no safe way back")

func (w work) putBack(ctx context.Context) error {
	w.Env.Events.Add(&hkctlv1.Event{Kind: "node-failed", Severity: hkctlv1.Severity_SEVERITY_WARNING, Node: w.name, Message: w.task.GetFailure().GetMessage()})
	var err error
	switch w.task.GetKind() {
	case reconfigure:
		if err = w.revertible(); err == nil {
			err = w.moveTo(ctx, w.task.GetFromRevision())
		}
	case updateOS:
		rollBack := &hkctlv1.Operation{Action: &hkctlv1.Operation_RollBackOs{RollBackOs: &hkctlv1.RollBackOS{}}}
		if err = w.operate(ctx, "rollback", "rolling the OS back", w.bootTimeout(), rollBack); err == nil {
			err = w.reboot(ctx, "reboot-back")
		}
	default:
		err = errNoWayBack
	}
	if err != nil {
		return err
	}
	return w.awaitHealthy(ctx, settleFor, w.bootTimeout())
}

func (w work) revertible() error {
	view := w.Env.Store.View()
	from, fromSpec := view.Revision(w.task.GetFromRevision())
	to, _ := view.Revision(w.task.GetToRevision())
	if record.IsControlPlane(view.Node(w.name)) && semver.MajorMinor(from.GetK3S().GetVersion()) != semver.MajorMinor(to.GetK3S().GetVersion()) &&
		w.Env.Live.Agent(w.name).K3s().GetRestartKey() != nodespec.RestartKey(from, fromSpec, view.Node(w.name).GetPool()) {
		return fmt.Errorf("%w: a server that has run a newer minor release needs `hkctl restore` of the backup taken before the upgrade", errNoWayBack)
	}
	return nil
}

// afterPutBack adds to the task's failure what became of the node.
func (w work) afterPutBack(err error) *hkctlv1.Finding {
	f := proto.CloneOf(w.task.GetFailure())
	if err == nil {
		f.Message += "; the node was put back"
		w.Env.Events.Infof("node-put-back", w.name, "%s is back as it was", w.name)
		return f
	}
	f.Message += "; the node was not put back"
	f.Evidence = append(f.Evidence, err.Error())
	return f
}
