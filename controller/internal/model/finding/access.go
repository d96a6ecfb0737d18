package finding

import (
	"google.golang.org/protobuf/proto"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Refusals and faults about people and secrets.
var (
	CredentialMalformed = define(Kind{Code: "credential-malformed", Area: AreaCommand, Blocking: true,
		Cause: "The text that was given as a credential is not one, was copied in part, or cannot be read.",
		Fix:   "Give the whole line that `hkctl access grant` printed."})
	GrantRefused = define(Kind{Code: "grant-refused", Area: AreaController, Blocking: true,
		Cause: "The credential's name is malformed or taken, or the cluster has too many credentials.",
		Fix:   "Choose another name, or free one with `hkctl access revoke NAME`."})
	CredentialUnknown = define(Kind{Code: "credential-unknown", Area: AreaController, Blocking: true,
		Cause: "The command names a credential that the cluster does not have.",
		Fix:   "Take a name from `hkctl access list`."})
	LastAdmin = define(Kind{Code: "last-admin", Area: AreaController, Blocking: true,
		Cause: "With its last admin revoked, nobody could change the cluster again.",
		Fix:   "First run `hkctl access grant NAME --role admin`."})
	AdminsExpiring = define(Kind{Code: "admins-expiring", Area: AreaController, Warning: true,
		Cause: "Every admin's credential expires within 30 days. After that nobody can change the cluster.",
		Fix:   "Run `hkctl access grant NAME --role admin` with a longer `--expires`."})
	KubeconfigUnrevoked = define(Kind{Code: "kubeconfig-unrevoked", Area: AreaController, Warning: true,
		Cause: "A credential has ended, and Kubernetes has not taken the deletion of its ServiceAccount. Its kubeconfigs may still work.",
		Fix:   "Mend what `hkctl doctor` says of Kubernetes. The controller keeps trying."})
	KubeconfigIrrevocable = define(Kind{Code: "kubeconfig-irrevocable", Area: AreaController, Warning: true,
		Cause: "An earlier release gave the credential that created the cluster kubeconfigs with k3s's own client certificate. They work until k3s's CAs are replaced.",
		Fix:   "Run `hkctl rotate k3s-ca`, or `hkctl rotate all`."})
	GrantsRemain = define(Kind{Code: "grants-remain", Area: AreaController, Warning: true,
		Cause: "A revoked admin granted credentials that are still valid, and may have kept copies of them.",
		Fix:   "Run `hkctl access revoke NAME` for each, and grant a new one where it is still needed."})
	RotationAdvised = define(Kind{Code: "rotation-advised", Area: AreaController, Warning: true,
		Cause: "An admin can read every secret of the cluster, and a revocation replaces only the backup key.",
		Fix:   "Run `hkctl rotate all`. Make a new Hetzner token, run `hkctl rotate hetzner-token`, and delete the old one. Replace the secrets that the cluster file names."})
	RotationRefused = define(Kind{Code: "rotation-refused", Area: AreaController, Blocking: true,
		Cause: "k3s's tokens and CAs are rotated only while every control plane is healthy and no other change is under way.",
		Fix:   "Wait for `hkctl rollout status` to be empty, mend what `hkctl doctor` names, and try again."})
	MetricsUnserved = define(Kind{Code: "metrics-unserved", Area: AreaController, Warning: true,
		Cause: "The controller cannot listen on its metrics port.",
		Fix:   "Set `controller.metrics.port` to a free one, and apply."})
)

// OfClusterToken returns the finding as it applies to the cluster's own Hetzner
// token, which a better one in the operator's environment does not replace.
func OfClusterToken(f *hkctlv1.Finding) *hkctlv1.Finding {
	if TokenRejected.Is(f) || TokenReadOnly.Is(f) || WrongProject.Is(f) {
		f = proto.CloneOf(f)
		f.Fix = "This is the token that the cluster holds. Put a Read & Write token of its project in HCLOUD_TOKEN, and run `hkctl rotate hetzner-token`."
	}
	return f
}
