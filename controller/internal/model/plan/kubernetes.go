package plan

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	kindObject  = "object"
	kindRelease = "release"
)

// Kubernetes is what the wanted revision puts at stake inside the cluster.
type Kubernetes struct {
	Losses []ObjectLoss
	// Uninstalled are the releases that are installed, and no longer wanted.
	Uninstalled  []kube.Release
	LocalVolumes []kube.LocalVolume
	// Encrypted is read only if the passphrase changes, and is nil if it could not be.
	Encrypted *Encrypted
	// Unrendered names the releases that have something to lose, and whose new chart could not be rendered.
	Unrendered []string
	// Unread says why Kubernetes could not be asked, if it could not.
	Unread string
}

// ObjectLoss is the loss of an object, or of a Service's load balancer.
type ObjectLoss struct {
	kube.Loss
	// Why says what becomes of the loss's cause, such as "it leaves the manifest shop".
	Why   string
	Holds []string
}

// kubernetes plans the losses that charts and manifests bring. It comes after all other changes.
func (p *planner) kubernetes() {
	if p.old == nil {
		return
	}
	p.loseReleases()
	for _, l := range p.Kubernetes.Losses {
		if !l.IsService() {
			p.loseObject(l.UID, l.String(), l.reason(), l.Holds)
			p.refuseInhabited(l)
		} else if balancer, exists := p.Holdings.OfService(l.UID); exists {
			p.loseBalancer(balancer, l.reason())
		} else if p.old.ServiceLB() && !p.wanted.ServiceLB() {
			p.loseObject(l.UID, l.String(), l.reason()+"; the CCM may first give it a load balancer, which then goes", nil)
		}
	}
	for _, name := range p.Kubernetes.Unrendered {
		if p.Viewer {
			f := finding.LossesUnknown.Newf("no chart is rendered for a viewer, so the plan lacks what the upgrade of %s would delete", name)
			f.Fix = "An admin's plan shows that, and an apply refuses it without `--allow-delete`."
			p.found = append(p.found, f)
			continue
		}
		p.found = append(p.found, finding.LossesUnknown.Newf("the chart of %s cannot be fetched or rendered, so the plan lacks what its upgrade would delete", name))
	}
	p.warnIfUnread()
}

// refuseInhabited refuses to delete a Namespace in which the file still has a release.
func (p *planner) refuseInhabited(l ObjectLoss) {
	for _, r := range catalogue.Releases(p.wanted, catalogue.Facts{}) {
		if l.Kind == "Namespace" && r.Namespace == l.Name && r.Managed {
			p.object("manifests", finding.FileConflict.Newf("%s would be deleted (%s), but the release %s is to stay in it", l.String(), l.Why, r.Name)).Fix =
				"Keep the Namespace in a manifest, or remove the release as well."
		}
	}
}

func (p *planner) warnIfUnread() {
	if p.Kubernetes.Unread != "" && slices.ContainsFunc(p.changes, mayLoseObjects) {
		p.found = append(p.found, finding.LossesUnknown.Newf("the plan lacks what would be lost in Kubernetes, which cannot be read: %s", p.Kubernetes.Unread))
	}
}

func (l ObjectLoss) reason() string {
	switch {
	case l.Retyped && l.Cause.IsGateway():
		return l.String() + " goes as " + l.Cause.String() + " gets another class, since " + l.Why
	case l.Retyped:
		return l.String() + " gets another type, since " + l.Why
	case l.Cause.Kind != l.Kind && l.IsService():
		return l.String() + " goes with " + l.Cause.String() + ", since " + l.Why
	case l.Cause.Kind != l.Kind:
		return "it goes with " + l.Cause.String() + ", since " + l.Why
	case l.IsService():
		return l.String() + " is deleted, since " + l.Why
	}
	return l.Why
}

func mayLoseObjects(c *hkctlv1.Change) bool {
	if c.GetKind() == KindServer || c.GetKind() == KindNode {
		return c.GetDestructive()
	}
	return slices.Contains([]string{kindAddon, kindGateway, "chart", "manifest"}, c.GetKind()) && c.GetDisruption() != create
}

// loseReleases goes by the files too, so that it needs no answer from Kubernetes.
func (p *planner) loseReleases() {
	leaving := slices.Clone(p.Kubernetes.Uninstalled)
	for _, r := range catalogue.Releases(p.old, catalogue.Facts{}) {
		if addon, isAddon := catalogue.AddonAt(r.Namespace, r.Name); isAddon && r.Addon && r.Managed && !p.wanted.AddonEnabled(addon) && p.wanted.AddonManaged(addon) {
			leaving = append(leaving, kube.Release{Namespace: r.Namespace, Name: r.Name})
		}
	}
	for _, r := range leaving {
		addon, _ := catalogue.AddonAt(r.Namespace, r.Name)
		if lost := loss.Release(r.Namespace, r.Name); catalogue.HoldsData(addon) && !p.shows(lost) {
			p.lose(lost, remove, kindRelease, r.Namespace+"/"+r.Name, "uninstalling it deletes all its data")
		}
	}
}

// loseLocalVolumes plans the loss of the volumes on the disk of a node that is deleted.
func (p *planner) loseLocalVolumes(n *hkctlv1.NodeRecord) {
	for _, volume := range p.Kubernetes.LocalVolumes {
		if !slices.Contains(volume.Nodes, n.GetName()) {
			continue
		}
		var holds []string
		if volume.Claim != "" {
			holds = []string{"PersistentVolumeClaim " + volume.Claim}
		}
		p.loseObject(volume.UID, "PersistentVolume "+volume.Name, "its data is on the disk of "+n.GetName(), holds)
	}
}

func (p *planner) loseObject(uid, name, why string, holds []string) {
	if lost := loss.Object(uid); !p.shows(lost) {
		p.lose(lost, remove, kindObject, name, "%s", why).Lines = holds
	}
}

func (p *planner) shows(lost *hkctlv1.Loss) bool {
	return loss.Approve(loss.In(p.changes)...).Allows(lost)
}
