package programs

import (
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

// absentAfter outlasts a controller's trial, so that an agent which is silent for longer puts none back.
const absentAfter = 45 * time.Second

// Updating says which control plane runs, or may go back to, a controller older than this one; or returns "".
// Until then nothing may be written that only this version reads. A control plane that is away
// does not count: its controller cannot lead from a record that it cannot read, and its agent replaces it.
func Updating(w clusterstate.World, own string) string {
	for _, n := range w.ControlPlanes() {
		name, agent := n.GetName(), w.Agents[n.GetName()]
		running, update := agent.Unit(layout.ControllerUnit).GetRestartKey(), agent.Health.GetControllerUpdate()
		switch {
		case !agent.Connected && node.HasJoined(n) && w.Current().GetPlannedBy() != own && w.Now.Sub(w.Standing.Since) < absentAfter:
			return "the agent on " + name + " to reconnect"
		case !agent.Connected:
		case update.GetStep() == hkctlv1.ControllerUpdateStep_CONTROLLER_UPDATE_STEP_TRIAL && !version.Older(own, update.GetVersion()):
			return "the controller on " + name + " to pass its trial"
		case running != "" && version.Older(running, own):
			return "the controller on " + name + " to be updated"
		}
	}
	return ""
}
