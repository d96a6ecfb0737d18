package provision

import (
	"context"
	"maps"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// protects reports whether hkctl's protection of a resource should be on. One that it set stays until its lifting is approved.
func (p *pass) protects(wanted, set bool, of loss.Resource, id int64) bool {
	return wanted || set && !p.approval.Allows(loss.Protection(of, id))
}

// mark sets a label that says what hkctl switched on, or removes it.
func mark(labels map[string]string, key string, on bool) {
	if delete(labels, key); on {
		labels[key] = "true"
	}
}

// protectable is a resource, and the calls that change it.
type protectable struct {
	hetznerdata.Resource
	of        loss.Resource
	protect   func(on bool) error
	setLabels func(map[string]string) error
}

// protectionSteps give a resource its labels and its protection. A protection that someone else set stays.
func (p *pass) protectionSteps(r protectable, wanted bool, labels map[string]string) []step {
	set := r.Protected && r.Labels[hetznerdata.LabelProtected] != ""
	protect := p.protects(wanted, set, r.of, r.ID)
	mark(labels, hetznerdata.LabelProtected, protect)
	// In this order, a protection of hkctl's is never without its label.
	return []step{
		{set && !protect, protectionDetail(false), func() error { return r.protect(false) }},
		{!maps.Equal(labels, r.Labels), "set its labels", func() error { return r.setLabels(labels) }},
		{wanted && !r.Protected, protectionDetail(true), func() error { return r.protect(true) }},
	}
}

func protectionDetail(on bool) string {
	if on {
		return "switch delete protection on"
	}
	return "switch delete protection off"
}

// ensureProtections covers every volume and floating IP that was made for a node, also those that outlived it.
func (p *pass) ensureProtections(ctx context.Context) error {
	if wanted := p.cluster.DeleteProtection; !wanted.Volumes && !wanted.FloatingIPs && !p.approval.AllowsAny(hkctlv1.LossKind_LOSS_KIND_PROTECTION) {
		return nil
	}
	held, err := ListHoldings(ctx, p.client, p.id)
	for _, volume := range held.Volumes {
		if err == nil && volume.MadeForNode() {
			err = p.protectVolume(ctx, volume.Resource, nil)
		}
	}
	for _, ip := range held.FloatingIPs {
		if err == nil && ip.MadeForNode() {
			err = p.protectFloatingIP(ctx, ip.Resource, nil)
		}
	}
	return err
}

func (p *pass) protectVolume(ctx context.Context, r hetznerdata.Resource, more map[string]string) error {
	target := &hcloud.Volume{ID: r.ID}
	return p.run("volume", r.Name, p.protectionSteps(protectable{
		Resource: r, of: loss.OfVolume,
		protect: func(on bool) error {
			return p.client.Finish(ctx)(p.api.Volume.ChangeProtection(ctx, target, hcloud.VolumeChangeProtectionOpts{Delete: &on}))
		},
		setLabels: func(labels map[string]string) error {
			_, _, err := p.api.Volume.Update(ctx, target, hcloud.VolumeUpdateOpts{Labels: labels})
			return err
		},
	}, p.cluster.DeleteProtection.Volumes, p.labels(r.Labels, more))...)
}

func (p *pass) protectFloatingIP(ctx context.Context, r hetznerdata.Resource, more map[string]string) error {
	target := &hcloud.FloatingIP{ID: r.ID}
	return p.run("floating-ip", r.Name, p.protectionSteps(protectable{
		Resource: r, of: loss.OfFloatingIP,
		protect: func(on bool) error {
			return p.client.Finish(ctx)(p.api.FloatingIP.ChangeProtection(ctx, target, hcloud.FloatingIPChangeProtectionOpts{Delete: &on}))
		},
		setLabels: func(labels map[string]string) error {
			_, _, err := p.api.FloatingIP.Update(ctx, target, hcloud.FloatingIPUpdateOpts{Labels: labels})
			return err
		},
	}, p.cluster.DeleteProtection.FloatingIPs, p.labels(r.Labels, more))...)
}
