package provision

import (
	"context"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// VSwitchSubnet returns a network's vSwitch subnet, of which Hetzner allows one, and whether it is the wanted one.
func VSwitchSubnet(network *hcloud.Network, want *spec.VSwitch) (have *hcloud.NetworkSubnet, wanted bool) {
	i := slices.IndexFunc(network.Subnets, func(s hcloud.NetworkSubnet) bool { return s.Type == hcloud.NetworkSubnetTypeVSwitch })
	if i < 0 {
		return nil, false
	}
	have = &network.Subnets[i]
	return have, want != nil && have.VSwitchID == int64(want.ID) && hetznerapi.Prefix(have.IPRange) == want.Subnet
}

// ensureVSwitch labels the network before it adds the subnet, so that no crash leaves one that looks like someone else's.
func (p *pass) ensureVSwitch(ctx context.Context, network *hcloud.Network) error {
	want := p.cluster.Network.VSwitch
	have, wanted := VSwitchSubnet(network, want)
	_, ours := network.Labels[hetznerdata.LabelVSwitch]
	adds := want != nil && !wanted
	label := func() error {
		labels := p.labels(network.Labels)
		mark(labels, hetznerdata.LabelVSwitch, adds)
		_, _, err := p.api.Network.Update(ctx, network, hcloud.NetworkUpdateOpts{Labels: labels})
		return err
	}
	if adds && have != nil && !ours {
		return finding.NetworkUnusable.Errorf("network %q has a subnet of vSwitch %d that hkctl did not add, and can have only one", network.Name, have.VSwitchID)
	}
	return p.run("network", network.Name,
		step{ours && have != nil && !wanted, "remove its vSwitch subnet", func() error {
			return hetznerapi.IgnoreMissing(p.client.Finish(ctx)(p.api.Network.DeleteSubnet(ctx, network, hcloud.NetworkDeleteSubnetOpts{Subnet: *have})))
		}},
		step{ours && want == nil, "set its labels", label},
		step{adds, "add its vSwitch subnet", func() error {
			subnet, err := p.subnet(ctx)
			if err == nil && !ours {
				err = label()
			}
			if err != nil {
				return err
			}
			subnet.Type, subnet.VSwitchID, subnet.IPRange = hcloud.NetworkSubnetTypeVSwitch, int64(want.ID), hetznerapi.IPNet(want.Subnet)
			return explainVSwitch(p.client.Finish(ctx)(p.api.Network.AddSubnet(ctx, network, hcloud.NetworkAddSubnetOpts{Subnet: subnet})), want)
		}})
}

func explainVSwitch(err error, want *spec.VSwitch) error {
	if hetznerapi.Code(err) != hcloud.ErrorCodeVSwitchAlreadyUsed {
		return err
	}
	f := finding.NetworkUnusable.Newf("vSwitch %d is joined to another network, and can be joined to only one", want.ID)
	f.Path, f.Fix = "network.vswitch.id", "Delete its subnet there, or use another vSwitch. Hetzner takes a few minutes to release one; then run `hkctl apply` again."
	return &finding.Error{Findings: finding.List{f}, Cause: err}
}
