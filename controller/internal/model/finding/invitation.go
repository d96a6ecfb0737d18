package finding

import (
	"fmt"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Of machines that join by invitation.
var (
	InvitationRefused = define(Kind{Code: "invitation-refused", Area: AreaCommand, Blocking: true,
		Cause: "The invitation cannot be made or withdrawn as it was asked for.",
		Fix:   "Name an external pool of the applied file, and a name that no node has. `hkctl status` lists the open invitations."})
	NodeUnconfirmed = define(Kind{Code: "node-unconfirmed", Area: AreaNode, Blocking: true,
		Cause: "The controller's record came from a backup, which cannot show whether this external node was removed after it.",
		Fix:   "If the machine should still be a node, run `hkctl node approve NODE`. Otherwise run `hkctl node remove NODE`."})
	MachineNotClean = define(Kind{Code: "machine-not-clean", Area: AreaNode, Warning: true,
		Cause: "An external machine was taken out of the cluster, and did not confirm that it had removed k3s and the cluster's secrets.",
		Fix:   "Run `hk-agent leave` on it as root. If it may be in other hands, run `hkctl rotate k3s-tokens` and `hkctl rotate k3s-ca`, and change the secrets that its pods and files had."})
)

// LeftOn says what a machine may still have.
func LeftOn(remnant *hkctlv1.Remnant) *hkctlv1.Finding {
	f := MachineNotClean.Newf("%s (%s) is revoked, but may still have k3s, its pods and their data, k3s's join token, the files of its pool and the agent", remnant.GetNode(), remnant.GetAddress())
	f.Evidence = []string{fmt.Sprintf("at %s %s", remnant.GetTime().AsTime().Format("2006-01-02 15:04 UTC"), remnant.GetReason())}
	return f
}
