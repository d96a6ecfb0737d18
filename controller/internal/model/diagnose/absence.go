package diagnose

import (
	"fmt"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
)

const (
	// startWithin leaves time for Hetzner, and then the controller, to start a new server.
	startWithin = time.Minute
)

// absence explains why a node's agent is not connected, once that is overdue.
func (s subject) absence() finding.List {
	server := s.node.GetServer()
	machine := s.Listing.Machines[s.name]
	state, enrolled := machine.Status, node.HasEnrolled(s.node)
	atHetzner := fmt.Sprintf("server %d at Hetzner, as of %s: %s", server.GetId(), clock(s.Listing.At), state)
	if state == "" {
		atHetzner = ""
	}
	requested, deadline := s.node.GetRequestedAt().AsTime(), s.Spec.Controller.BootTimeout.Std()
	// The time that Hetzner takes to copy a snapshot is no part of the boot.
	if machine.Made.After(requested) {
		requested = machine.Made
	}
	if state == hetznerdata.StatusInitializing {
		deadline = max(deadline, hetznerdata.CreationLimit)
	}
	switch {
	case server == nil:
		return nil
	case node.IsGone(s.node) || state == observed.StatusGone:
		if !enrolled || !node.IsStatic(s.node) {
			return nil // Its pool orders another, or the autoscaler meant it.
		}
		return one(finding.NodeGone.Newf("the server of %s (%d) no longer exists", s.name, server.GetId()))
	case node.IsParked(s.node) && state == hetznerdata.StatusOff, node.IsSecured(s.node):
		return nil
	case state == hetznerdata.StatusOff && s.Listing.At.Before(s.node.GetEnrolment().GetTime().AsTime()):
		return nil // It has been started since.
	case state == hetznerdata.StatusOff && s.Listing.At.After(s.agent.HeardAt) && (enrolled || s.Listing.At.Sub(requested) > min(startWithin, deadline)):
		return one(finding.NodeOff.Newf("the server of %s is powered off", s.name), atHetzner)
	case state == hetznerdata.StatusDeleting:
		return nil
	case node.IsUnconfirmed(s.node):
		return one(finding.NodeUnconfirmed.Newf("%s is known only from the backup, and waits for your approval", s.name))
	case s.agent.Refusal != "":
		return one(finding.NodeRefused.Newf("the agent on %s was refused: %s", s.name, s.agent.Refusal), atHetzner)
	// The first servers were ordered before there was a controller to dial.
	case !enrolled && min(s.Now.Sub(requested), s.Now.Sub(s.Standing.Since)) > deadline:
		return s.withConsole(one(finding.NodeNeverDialled.Newf("the agent on %s has not dialled within %s of the server's creation", s.name, deadline), atHetzner))
	case !enrolled:
		return nil
	case s.agent.Since.After(s.Standing.Since) && s.Now.Sub(s.agent.Since) > blip:
		return s.withConsole(one(finding.NodeUnreachable.Newf("the agent on %s has been silent since %s", s.name, clock(s.agent.Since)), append([]string{atHetzner}, s.lastLines(3)...)...))
	case s.Now.Sub(s.Standing.Since) > node.ReconnectWithin && s.Now.Sub(s.node.GetEnrolment().GetTime().AsTime()) > node.ReconnectWithin && !s.agent.Since.After(s.Standing.Since):
		return s.withConsole(one(finding.NodeUnreachable.Newf("the agent on %s has not reached this controller, which has served since %s", s.name, clock(s.Standing.Since)), atHetzner))
	}
	return nil
}

// withConsole says how to look at a machine with no SSH and no agent.
func (s subject) withConsole(findings finding.List) finding.List {
	if node.IsExternal(s.node) {
		findings[0].Fix = "Read its last lines with `hkctl logs NODE`. Check that the machine runs and reaches port 7443 of the control planes, and read `journalctl -u hk-agent` on it. If it is gone for good, run `hkctl node remove NODE`."
		// No provider says that it is off, so an apply goes by the time that a reboot may take.
		findings[0].Blocking = min(s.Now.Sub(s.agent.Since), s.Now.Sub(s.Standing.Since)) > 2*s.Spec.Controller.BootTimeout.Std()
		return findings
	}
	findings[0].Fix += " For its console, open the server at console.hetzner.cloud or run `hcloud server request-console NODE`; `hcloud server reset-password NODE` gives a root password."
	return findings
}

func (s subject) lastLines(n int) []string { return s.agent.Tail[max(len(s.agent.Tail)-n, 0):] }
