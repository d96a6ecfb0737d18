package rotation

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	operationLimit = 2 * time.Minute
	// A failure may have come after etcd was changed, so it is not left at one try.
	tries      = 3
	retryPause = 5 * time.Second
)

// operate has one server run an operation that can be repeated on any. The caller drops it from the record with its own change.
func (f Workflow) operate(ctx context.Context, wanted *hkctlv1.Operation, what, command string) error {
	for try := 1; ; try++ {
		// After a restart k3s may need a second start, with the other token. The status says why it needs longer.
		limited, cancel := context.WithTimeout(ctx, operationLimit)
		_ = f.Until(limited, func(w clusterstate.World) (bool, error) { return w.Kubernetes.Up && w.Agents[w.Self].K3sActive(), nil })
		cancel()
		name, operation := assignment(f.World(), wanted)
		_, failure := f.Operate(ctx, name, operation, what, operationLimit)
		if failure == nil {
			return nil
		}
		if err := f.Store.Update(ctx, func(r *hkctlv1.Record) error { record.DropRotationOperations(r); return nil }); err != nil {
			return errors.Join(failure, err)
		}
		if try == tries || !sleep.For(ctx, retryPause) {
			found := finding.Explain(failure, finding.OperationFailed)[0]
			found.Fix = "Mend the cause, and run `hkctl rotate " + command + "` again."
			return finding.List{found}.Err()
		}
	}
}

// assignment returns the wanted operation as a server already has it, or else for a server that runs.
func assignment(w clusterstate.World, wanted *hkctlv1.Operation) (string, *hkctlv1.Operation) {
	name := w.Self
	for _, member := range w.Members() {
		for _, operation := range member.GetOperations() {
			if proto.Equal(&hkctlv1.Operation{Action: operation.GetAction()}, wanted) {
				return member.GetName(), operation
			}
		}
		if !w.Agents[name].K3sActive() && w.Agents[member.GetName()].K3sActive() {
			name = member.GetName()
		}
	}
	return name, &hkctlv1.Operation{Id: record.RotationPrefix + newID(), Action: wanted.GetAction()}
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }
