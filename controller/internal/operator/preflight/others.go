package preflight

import (
	"context"
	"net/netip"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Others finds what is not the cluster's, and yet it or its CCM would take over or delete.
type Others struct {
	Client  *hetznerapi.Client
	Cluster *spec.Cluster
	// ClusterID, Previous and Status are unset for as long as the cluster has none.
	ClusterID string
	Previous  *hkctlv1.Revision
	Status    func(context.Context) (*hkctlv1.ClusterStatus, error)
}

// Check refuses each of them. It makes no request unless the file could harm something.
func (o Others) Check(ctx context.Context) finding.List {
	if o.Client == nil {
		return nil
	}
	found, err := o.balancers(ctx)
	if err == nil {
		var routes finding.List
		routes, err = o.routes(ctx)
		found = append(found, routes...)
	}
	if err == nil {
		var addresses finding.List
		addresses, err = o.floatingIPs(ctx)
		found = append(found, addresses...)
	}
	return append(found, finding.Explain(err, finding.HetznerUnavailable)...)
}

func (o Others) servers(ctx context.Context) ([]*hetznerapi.Server, error) {
	if o.ClusterID == "" {
		return nil, nil
	}
	return provision.ListAllServers(ctx, o.Client, o.Cluster.Name, o.ClusterID)
}

func (o Others) balancers(ctx context.Context) (found finding.List, err error) {
	if o.Cluster.ServiceLB() {
		return nil, nil
	}
	for _, service := range catalogue.BalancedServices(o.Cluster) {
		name := service.BalancerName()
		if name == "" {
			continue
		}
		balancer, _, err := o.Client.API.LoadBalancer.GetByName(ctx, name)
		if err != nil {
			return found, hetznerapi.Explain(err, "look for load balancer %q", name)
		}
		if balancer == nil {
			continue
		}
		if ours, err := o.servesCluster(ctx, balancer); err != nil {
			return found, err
		} else if !ours {
			f := finding.NameTaken.Newf("%s names the load balancer %q, which was not made for a Service of this cluster; the CCM would take it over and replace its targets", service.Subject, name)
			f.Path, f.Fix = service.Path, "Give `"+catalogue.BalancerPrefix+"name` another value, or leave it out."
			found = append(found, f)
		}
	}
	return found, nil
}

// servesCluster also accepts a load balancer that the cluster's CCM has made, and that the controller has yet to label.
func (o Others) servesCluster(ctx context.Context, b *hcloud.LoadBalancer) (bool, error) {
	switch {
	case b.Labels[hetznerdata.LabelCluster] != "":
		return hetznerdata.Owned(b.Labels, o.ClusterID) && b.Labels[hetznerdata.LabelRole] != hetznerdata.RoleAPI, nil
	case b.Labels[hetznerdata.LabelServiceUID] == "" || o.Previous == nil:
		return false, nil
	case len(b.Targets) == 0:
		running, err := spec.Unmarshal(o.Previous.GetSpec())
		if err != nil {
			return false, err
		}
		return slices.ContainsFunc(catalogue.BalancedServices(running), func(s catalogue.BalancedService) bool { return s.BalancerName() == b.Name }), nil
	}
	servers, err := o.servers(ctx)
	return !slices.ContainsFunc(b.Targets, func(t hcloud.LoadBalancerTarget) bool {
		return t.Server == nil || !slices.ContainsFunc(servers, func(s *hetznerapi.Server) bool { return s.GetId() == t.Server.Server.ID })
	}), err
}

func (o Others) routes(ctx context.Context) (found finding.List, err error) {
	want := o.Cluster.Network
	if !want.NativeRouting || want.Existing == "" {
		return nil, nil
	}
	network, _, err := o.Client.API.Network.Get(ctx, want.Existing)
	if err != nil || network == nil { // Run names a network that is missing.
		return nil, hetznerapi.Explain(err, "read network %q", want.Existing)
	}
	routes := slices.DeleteFunc(network.Routes, func(r hcloud.NetworkRoute) bool { return !ccmManages(hetznerapi.Prefix(r.Destination), want.PodCIDR) })
	if len(routes) == 0 {
		return nil, nil
	}
	own, err := o.nodeAddresses(ctx)
	if err != nil {
		return nil, err
	}
	for _, route := range routes {
		if !slices.Contains(own, route.Gateway.String()) {
			f := finding.NetworkUnusable.Newf("network %q routes %s to %s, which is not one of this cluster's nodes; with native_routing, the CCM deletes such a route within pod_cidr %s",
				network.Name, route.Destination, route.Gateway, want.PodCIDR)
			if f.Path, f.Fix = "network.pod_cidr", "Move that route out of the pods' range, or delete it."; o.Previous == nil {
				f.Fix = "Choose a `network.pod_cidr` that no route of the network uses, or leave `native_routing` out."
			}
			found = append(found, f)
		}
	}
	return found, nil
}

// nodeAddresses asks the controller too, since a node whose server is gone still has its route.
func (o Others) nodeAddresses(ctx context.Context) (addresses []string, err error) {
	servers, err := o.servers(ctx)
	for _, server := range servers {
		for _, attachment := range server.Attachments {
			addresses = append(addresses, attachment.Address.String())
		}
	}
	if err != nil || o.Status == nil {
		return addresses, err
	}
	status, err := o.Status(ctx)
	for _, n := range status.GetNodes() {
		addresses = append(addresses, n.GetPrivateIp())
	}
	return addresses, err
}

// ccmManages follows Kubernetes' route controller, which answers for each route whose first or last address is in the pods' range.
func ccmManages(destination, pods netip.Prefix) bool {
	last := destination.Addr().AsSlice()
	for bit := destination.Bits(); bit < 8*len(last) && bit >= 0; bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	end, _ := netip.AddrFromSlice(last)
	return pods.Contains(destination.Addr()) || pods.Contains(end)
}
