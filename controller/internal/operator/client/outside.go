package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Console says how to see a server's screen.
func Console(server string) string {
	return fmt.Sprintf("open %s in the Hetzner Console and choose Actions > Console, or run `hcloud server request-console %s`", server, server)
}

// FromOutside returns what can be said of a cluster whose controllers did not
// answer: its servers as Hetzner sees them, and the likeliest cause. Hetzner may be nil.
func FromOutside(ctx context.Context, cluster *home.Cluster, hetzner *hetznerapi.Client, cause error) *hkctlv1.ClusterStatus {
	why := finding.ControllerUnreachable.Newf("no controller of cluster %q answers", cluster.Name)
	why.Evidence = []string{Reason(cause)}
	if unreachable, ok := errors.AsType[*Unreachable](cause); ok {
		why.Evidence = slices.Clone(unreachable.Attempts)
	}
	status := &hkctlv1.ClusterStatus{Name: cluster.Name, ClusterId: cluster.ID, Verdict: hkctlv1.Verdict_VERDICT_FAULTY, Findings: finding.List{why}}
	if hetzner == nil {
		why.Fix = "Set HCLOUD_TOKEN, so that hkctl can ask Hetzner where the control planes are and how they stand."
		return status
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	servers, err := hetzner.Servers(ctx, hetznerdata.Selector(cluster.ID))
	if err != nil {
		status.Findings = append(status.Findings, finding.Explain(err, finding.HetznerUnavailable)...)
		return status
	}
	var controlPlanes []*hetznerapi.Server
	for _, server := range servers {
		node := nodeOf(server)
		status.Nodes = append(status.Nodes, node)
		if node.GetRole() == hkctlv1.Role_ROLE_CONTROL_PLANE {
			controlPlanes = append(controlPlanes, server)
			why.Evidence = append(why.Evidence, fmt.Sprintf("%s is %s", server.Name, node.GetDetail()))
		}
	}
	narrowCause(why, cluster, controlPlanes)
	if cluster.Setup != nil {
		return status
	}
	if fault := BalancerFault(ctx, hetzner, cluster); fault != "" {
		why.Evidence, why.Fix = append(why.Evidence, fault), "Run `hkctl apply`, which mends the API's load balancer."
	} else if LostItsBalancer(ctx, hetzner, cluster) {
		gone := finding.BalancerGone("the API")
		why.Fix, status.Findings = gone.GetFix(), append(status.Findings, gone)
	}
	return status
}

// LostItsBalancer reports whether the controllers were reached at a public address, and Hetzner shows them with none.
func LostItsBalancer(ctx context.Context, hetzner *hetznerapi.Client, cluster *home.Cluster) bool {
	isPublic := func(address string) bool { return !private(address) }
	if !slices.ContainsFunc(cluster.Controllers, isPublic) {
		return false
	}
	addresses, err := Discover(ctx, hetzner, cluster.ID)
	return err == nil && len(addresses) > 0 && !slices.ContainsFunc(addresses, isPublic)
}

// BalancerFault says why the API's load balancer, as the only way to the controllers, leads to none. Otherwise it returns "".
func BalancerFault(ctx context.Context, hetzner *hetznerapi.Client, cluster *home.Cluster) string {
	servers, err := hetzner.Servers(ctx, withRole(cluster.ID, hetznerdata.RoleControlPlane))
	if err != nil || len(servers) == 0 || slices.ContainsFunc(servers, func(s *hetznerapi.Server) bool { return s.GetPublicIpv4() != "" }) {
		return ""
	}
	balancers, err := hetzner.API.LoadBalancer.AllWithOpts(ctx, hcloud.LoadBalancerListOpts{ListOpts: hetznerapi.Labelled(withRole(cluster.ID, hetznerdata.RoleAPI))})
	if err != nil || len(balancers) == 0 {
		return ""
	}
	forwards := func(s hcloud.LoadBalancerService) bool {
		return s.ListenPort == layout.ControllerPort && s.DestinationPort == s.ListenPort && s.Protocol == hcloud.LoadBalancerServiceProtocolTCP && !s.Proxyprotocol
	}
	switch b := balancers[0]; {
	case !slices.ContainsFunc(b.Services, forwards):
		return fmt.Sprintf("the load balancer %s does not forward port %d as plain TCP", b.Name, layout.ControllerPort)
	case len(b.Targets) == 0:
		return "the load balancer " + b.Name + " has no target"
	case !b.PublicNet.Enabled && slices.ContainsFunc(cluster.Controllers, func(address string) bool { return !private(address) }):
		return "the public addresses of the load balancer " + b.Name + " are switched off"
	}
	return ""
}

func nodeOf(server *hetznerapi.Server) *hkctlv1.NodeStatus {
	role := hkctlv1.Role_ROLE_WORKER
	switch server.Labels[hetznerdata.LabelRole] {
	case hetznerdata.RoleControlPlane:
		role = hkctlv1.Role_ROLE_CONTROL_PLANE
	case hetznerdata.RoleNAT:
		role = hkctlv1.Role_ROLE_NAT
	}
	return &hkctlv1.NodeStatus{
		Name: server.Name, Pool: server.Labels[hetznerdata.LabelPool], Role: role, ServerId: server.GetId(),
		Detail: string(server.Status) + " at Hetzner", ServerType: server.GetType(), Location: server.GetLocation(),
		PublicIp: server.GetPublicIpv4(), PrivateIp: server.GetPrivateIp(),
	}
}

// narrowCause narrows the finding to what the control planes' states show.
func narrowCause(why *hkctlv1.Finding, cluster *home.Cluster, controlPlanes []*hetznerapi.Server) {
	running := slices.IndexFunc(controlPlanes, func(s *hetznerapi.Server) bool { return s.Status == hetznerdata.StatusRunning })
	switch {
	case cluster.Setup != nil:
		why.Message += ": its first apply has not finished"
		why.Fix = "Run `hkctl apply` to go on, or `hkctl destroy` to remove what exists."
	case len(controlPlanes) == 0:
		why.Message += ": this token's project has none of its control planes"
		why.Fix = "Check that the token is for the cluster's project. If the servers are gone, bring the cluster back with `hkctl restore`, or remove the rest with `hkctl destroy`."
	case running < 0:
		var states []string
		for _, server := range controlPlanes {
			states = append(states, fmt.Sprintf("%s is %s", server.Name, server.Status))
		}
		if len(controlPlanes) == 1 {
			why.Node = controlPlanes[0].Name
		}
		why.Message += ": no control plane is running, and " + strings.Join(slices.Sorted(slices.Values(states)), ", ")
		why.Fix = "Run `hkctl apply`, which powers on every control plane that is off."
	default:
		name := controlPlanes[running].Name
		why.Message += fmt.Sprintf(", although Hetzner says that %s is running", name)
		why.Fix = fmt.Sprintf("If your address has changed, add it to firewall.controller_sources and run `hkctl apply`. "+
			"Check that this machine may connect to port %d. If the server hangs, run `hkctl node reset %s`, or %s.", layout.ControllerPort, name, Console(name))
	}
}
