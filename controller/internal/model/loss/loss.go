// Package loss names what cannot be undone by applying the old file again, and who agreed to it.
//
// A plan shows each loss by its ID. An apply stores those that the operator allowed with the
// revision. Every adapter method that causes a loss takes the Approval, and asks it first.
package loss

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Resource is a kind of thing at Hetzner that can be protected.
type Resource string

// Their words are part of a loss's ID.
const (
	OfServer       Resource = "server"
	OfVolume       Resource = "volume"
	OfFloatingIP   Resource = "floating-ip"
	OfLoadBalancer Resource = "load-balancer"
)

func atHetzner(kind hkctlv1.LossKind, id int64) *hkctlv1.Loss {
	return &hkctlv1.Loss{Kind: kind, Id: strconv.FormatInt(id, 10)}
}

// Server is the deletion of a server.
func Server(id int64) *hkctlv1.Loss { return atHetzner(hkctlv1.LossKind_LOSS_KIND_SERVER, id) }

// ExternalNode is taking an external machine out of the cluster, with all that k3s keeps on it.
func ExternalNode(id int64) *hkctlv1.Loss {
	return &hkctlv1.Loss{Kind: hkctlv1.LossKind_LOSS_KIND_EXTERNAL_NODE, Id: strconv.FormatInt(id, 10)}
}

// FloatingIP is the deletion of a floating IP.
func FloatingIP(id int64) *hkctlv1.Loss { return atHetzner(hkctlv1.LossKind_LOSS_KIND_FLOATING_IP, id) }

// PrimaryIP is the deletion of a public address that outlives servers.
func PrimaryIP(id int64) *hkctlv1.Loss { return atHetzner(hkctlv1.LossKind_LOSS_KIND_PRIMARY_IP, id) }

// LoadBalancer is the deletion of a load balancer, by hkctl or by the CCM.
func LoadBalancer(id int64) *hkctlv1.Loss {
	return atHetzner(hkctlv1.LossKind_LOSS_KIND_LOAD_BALANCER, id)
}

// Backups is switching a server's backups off, which deletes them.
func Backups(serverID int64) *hkctlv1.Loss {
	return atHetzner(hkctlv1.LossKind_LOSS_KIND_BACKUPS, serverID)
}

// Mount is unmounting a volume.
func Mount(volumeID int64) *hkctlv1.Loss {
	return atHetzner(hkctlv1.LossKind_LOSS_KIND_MOUNT, volumeID)
}

// Protection is lifting a resource's delete protection.
func Protection(of Resource, id int64) *hkctlv1.Loss {
	return &hkctlv1.Loss{Kind: hkctlv1.LossKind_LOSS_KIND_PROTECTION, Id: fmt.Sprintf("%s/%d", of, id)}
}

// DefaultRoute is the removal of the network's way out through a NAT server.
func DefaultRoute(gateway string) *hkctlv1.Loss {
	return &hkctlv1.Loss{Kind: hkctlv1.LossKind_LOSS_KIND_ROUTE, Id: "0.0.0.0/0 via " + gateway}
}

// Object is the deletion of a Kubernetes object that holds data.
func Object(uid string) *hkctlv1.Loss {
	return &hkctlv1.Loss{Kind: hkctlv1.LossKind_LOSS_KIND_OBJECT, Id: uid}
}

// Release is uninstalling a release that holds data.
func Release(namespace, name string) *hkctlv1.Loss {
	return &hkctlv1.Loss{Kind: hkctlv1.LossKind_LOSS_KIND_RELEASE, Id: namespace + "/" + name}
}

// In returns the losses among a plan's changes.
func In(changes []*hkctlv1.Change) []*hkctlv1.Loss {
	var losses []*hkctlv1.Loss
	for _, change := range changes {
		if change.GetLoss() != nil {
			losses = append(losses, change.GetLoss())
		}
	}
	return losses
}

// Approval is the losses that were agreed to. Its zero value allows none.
type Approval struct{ losses []*hkctlv1.Loss }

// Approve returns an approval of exactly these losses.
func Approve(losses ...*hkctlv1.Loss) Approval { return Approval{losses} }

// ApprovedIn returns what the record's newest revision allows.
func ApprovedIn(r *hkctlv1.Record) Approval {
	revisions := r.GetRevisions()
	if len(revisions) == 0 {
		return Approval{}
	}
	return Approve(revisions[len(revisions)-1].GetApprovedLosses()...)
}

// Grant adds losses to what the record's newest revision allows.
func Grant(r *hkctlv1.Record, losses ...*hkctlv1.Loss) {
	for _, loss := range losses {
		if !ApprovedIn(r).Allows(loss) {
			newest := r.GetRevisions()[len(r.GetRevisions())-1]
			newest.ApprovedLosses = append(newest.ApprovedLosses, loss)
		}
	}
}

// Allows reports whether a loss was agreed to.
func (a Approval) Allows(loss *hkctlv1.Loss) bool {
	return slices.ContainsFunc(a.losses, func(agreed *hkctlv1.Loss) bool {
		return agreed.GetKind() == loss.GetKind() && agreed.GetId() == loss.GetId()
	})
}

// AllowsAny reports whether any loss of a kind was agreed to.
func (a Approval) AllowsAny(kind hkctlv1.LossKind) bool {
	return slices.ContainsFunc(a.losses, func(agreed *hkctlv1.Loss) bool { return agreed.GetKind() == kind })
}

// Check returns nil for a loss that was agreed to. Doing says what would cause it, such as `delete server "x"`.
func (a Approval) Check(loss *hkctlv1.Loss, doing string) error {
	if a.Allows(loss) {
		return nil
	}
	return finding.LossNotApproved.Errorf("hkctl will not %s, since no approved plan showed that", doing)
}
