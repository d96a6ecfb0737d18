package converge

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/agent/internal/state"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Controllers is the agent's way to the cluster's controllers.
type Controllers interface {
	// Controller returns the address of the one that the agent is connected to, which is the active one; or "".
	Controller() string
	Identify(ctx context.Context, address string) (*pb.IdentifyResponse, error)
}

const (
	// provenFor outlasts a trial, and the pass in which its agent ends it.
	provenFor = trialFor + 2*tick
	// deadAfter outlasts a trial that fails. A controller that is silent for longer holds no update up.
	deadAfter = 2 * answerWithin
)

// controllerObstacle says what the update of this node's controller waits for, or returns "" once it is its turn.
func (e *Engine) controllerObstacle(ctx context.Context, want state.Release) string {
	active := e.Controllers.Controller()
	spare := sparePath(layout.ControllerBinary, current)
	switch {
	case e.onTrial, e.plan.update == nil, e.agentUpdateDue():
		return "its agent to be updated"
	case active == "":
		return "its agent to connect"
	}
	// Putting it back must need no download, since there may be no controller to ask.
	if i := slices.IndexFunc(e.plan.spares, func(it *item) bool { return it.subject == spare }); i < 0 ||
		e.updateState.planned != e.ledger.Controller.From || e.ensure(ctx, e.plan.spares[i]) != matches {
		return "a copy of the old controller"
	}
	// A cluster's first server may still be connected by its loopback address.
	if address, _ := netip.ParseAddrPort(active); address.Addr().IsLoopback() {
		active = e.ownController()
	}
	for _, address := range updatedBefore(e.clusterControllers(), e.ownController(), active) {
		if !e.updatedOrDead(ctx, address, want) {
			return "the controller at " + address + " to be updated"
		}
	}
	return ""
}

func (e *Engine) agentUpdateDue() bool {
	want := state.Release{Version: e.updateState.seen.GetAgent().GetVersion(), SHA256: e.updateState.seen.GetAgent().GetSha256()}
	return want.SHA256 != "" && want.Version != e.Version && want != e.ledger.Rejected
}

// updatedBefore returns the controllers that are updated before this node's: the standbys in their order, and the active one last.
func updatedBefore(all []string, own, active string) []string {
	order := slices.DeleteFunc(slices.Clone(all), func(address string) bool { return address == active })
	if i := slices.Index(order, own); i >= 0 {
		return order[:i]
	}
	return order
}

// updatedOrDead reports whether another controller has passed its trial of a build, or is dead.
func (e *Engine) updatedOrDead(ctx context.Context, address string, want state.Release) bool {
	reply, err := e.Controllers.Identify(ctx, address)
	if code := status.Code(err); code == codes.OK || code == codes.Unimplemented {
		delete(e.updateState.silentSince, address)
		return reply.GetVersion() == want.Version && reply.GetUptime().AsDuration() >= provenFor
	}
	if e.updateState.silentSince == nil {
		e.updateState.silentSince = map[string]time.Time{}
	}
	e.updateState.silentSince[address] = cmp.Or(e.updateState.silentSince[address], time.Now())
	return time.Since(e.updateState.silentSince[address]) > deadAfter
}

// ownController is this node's controller, at the address by which the other nodes know it.
func (e *Engine) ownController() string {
	network := e.updateState.seen.GetNetwork()
	address, _ := netip.ParseAddr(cmp.Or(network.GetPrivateAddress(), network.GetPublicAddress())) // Without one, nothing answers.
	return netip.AddrPortFrom(address, layout.ControllerPort).String()
}

// clusterControllers has one address for each controller: the private one, if the cluster has a network.
func (e *Engine) clusterControllers() []string {
	private, err := netip.ParsePrefix(e.updateState.seen.GetNetwork().GetPrivateRange())
	return slices.DeleteFunc(slices.Clone(e.updateState.seen.GetControllers()), func(text string) bool {
		address, _ := netip.ParseAddrPort(text) // The zero one is in no range.
		return err == nil && !private.Contains(address.Addr())
	})
}
