package agenttest

import (
	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// StoreDesired puts a desired state in the state folder of an agent that is not
// running, as if a controller had sent it.
func StoreDesired(stateDir string, desired *pb.DesiredState) error {
	return state.Open(stateDir).SetDesired(desired)
}
