package api

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/robot"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// robotOf needs a cluster that has Robot's credentials.
func (s *clusterService) robotOf(w clusterstate.World) robot.Client {
	return robot.Client{Credentials: *w.Spec.Robot, Endpoint: w.GetEndpoints().GetRobot(), Transport: s.Transport}
}

// placeGuest binds an invitation to the dedicated server of its name, and returns what the operator should know.
// The CCM takes a server whose name in Robot is not its node's for gone, so nothing but the name may tie the two.
func (s *clusterService) placeGuest(ctx context.Context, w clusterstate.World, made *hkctlv1.Invitation) (notes []string, err error) {
	if w.Spec.Robot != nil {
		if made.Robot, err = s.robotOf(w).Named(ctx, made.GetNode()); err != nil {
			return nil, err
		}
	}
	server := made.GetRobot()
	address, _ := netip.ParseAddr(server.GetIpv4()) // It is invalid where Robot has none.
	switch {
	case server != nil && !address.Is4():
		return nil, refuseAs(finding.InvitationRefused, "Order one for it in Robot.", "Robot's server %d has no IPv4 address, which a node needs", server.GetNumber())
	case server != nil && !firewall.AdmitsController(w.Spec, address):
		return nil, refuseAs(finding.FirewallLockout, fmt.Sprintf("Add %s/32 to `firewall.controller_sources`, and apply.", address),
			"firewall.controller_sources leaves out %s, from which Robot's server %d would dial the controller", address, server.GetNumber())
	case server != nil:
		notes = append(notes, fmt.Sprintf("Only Robot's server %d, at %s, can use it. Keep its name in Robot as it is.", server.GetNumber(), address))
	case w.Spec.Robot != nil:
		notes = append(notes, fmt.Sprintf("Robot has no server named %s, so no load balancer will target the node, and `hkctl node reset` will not work. If it is a Robot server, give it that name there, and invite it again.", made.GetNode()))
	}
	if server == nil && !firewall.AdmitsAll(w.Spec.Firewall.ControllerSources) {
		notes = append(notes, "The machine's public address must be in `firewall.controller_sources`.")
	}
	if v := w.Spec.Network.VSwitch; v != nil {
		notes = append(notes, fmt.Sprintf("The server must be in vSwitch %d in Robot.", v.ID))
	}
	return notes, nil
}

// resetExternal does the reset itself, since only the controller has Robot's credentials.
func (s *clusterService) resetExternal(ctx context.Context, w clusterstate.World, n *hkctlv1.NodeRecord) (*hkctlv1.AllowResetResponse, error) {
	name, actor, number := n.GetName(), callerOf(ctx).name, n.GetExternal().GetRobotNumber()
	if number == 0 || w.Spec.Robot == nil {
		return nil, refuseAs(finding.ResetRefused, "Reset it at its provider. hkctl can reset a Robot server that was invited, under its name in Robot, while the cluster file had `robot`.",
			"%s is an external machine that hkctl cannot reach through Robot", name)
	}
	s.Shared.Events.Auditf(actor, "node-reset", name, "%s resets %s, which is Robot's server %d", actor, name, number)
	wasOff, err := s.robotOf(w).Reset(ctx, number)
	if err != nil {
		return nil, err
	}
	return &hkctlv1.AllowResetResponse{Done: true, WasOff: wasOff}, nil
}
