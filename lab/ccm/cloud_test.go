package ccm

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/k3s/kube"
)

// project is a Hetzner project with a network named net, and a server named one on it.
type project struct {
	*testing.T
	api    *hetzner.API
	server *hcloud.Server
}

func inProject(t *testing.T, test func(project)) {
	synctest.Test(t, func(t *testing.T) {
		p := project{T: t, api: hetzner.New(hetzner.Options{})}
		defer p.api.Close()
		ctx, client := t.Context(), p.api.Client()
		network, _, err := client.Network.Create(ctx, hcloud.NetworkCreateOpts{
			Name: "net", IPRange: cidr("10.0.0.0/8"),
			Subnets: []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, IPRange: cidr("10.0.0.0/24"), NetworkZone: hcloud.NetworkZoneEUCentral}},
		})
		p.must(err)
		created, _, err := client.Server.Create(ctx, hcloud.ServerCreateOpts{
			Name: "one", ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-12"},
			Location: &hcloud.Location{Name: "fsn1"}, Networks: []*hcloud.Network{network},
		})
		p.must(err)
		p.must(client.Action.WaitFor(ctx, append(created.NextActions, created.Action)...))
		p.server, _, err = client.Server.GetByID(ctx, created.Server.ID)
		p.must(err)
		test(p)
	})
}

func cidr(text string) *net.IPNet {
	_, network, _ := net.ParseCIDR(text)
	return network
}

func (p project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p project) wantError(err error, fragment string) {
	p.Helper()
	if err == nil || !strings.Contains(err.Error(), fragment) {
		p.Errorf("got %v, want %q", err, fragment)
	}
}

func (p project) tryConnect(variables ...string) (*Cloud, error) {
	env := map[string]string{"HCLOUD_TOKEN": p.api.Token(), "HCLOUD_ENDPOINT": hetzner.Endpoint, "HCLOUD_NETWORK": "net"}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	return Connect(p.Context(), func(name string) string { return env[name] }, p.api.Transport())
}

func (p project) connect(variables ...string) *Cloud {
	p.Helper()
	cloud, err := p.tryConnect(variables...)
	p.must(err)
	return cloud
}

func (p project) providerID() string { return fmt.Sprint("hcloud://", p.server.ID) }

func TestRefusesToStart(t *testing.T) {
	inProject(t, func(p project) {
		for variable, want := range map[string]string{
			"HCLOUD_TOKEN=":                     `"HCLOUD_TOKEN" is required`,
			"HCLOUD_TOKEN='" + p.api.Token():    "(unauthorized",
			"HCLOUD_NETWORK=other":              "Network other not found",
			"HCLOUD_NETWORK_ROUTES_ENABLED=yes": "failed to parse",
			"HCLOUD_ENDPOINT=":                  "never calls Hetzner",
		} {
			_, err := p.tryConnect(variable)
			p.wantError(err, want)
		}
	})
}

func TestPrivateAddressNeedsTheNetwork(t *testing.T) {
	inProject(t, func(p project) {
		private := p.server.PrivateNet[0].IP.String()
		instance, err := p.connect().Instance(p.Context(), "one", "")
		p.must(errors.Join(err, instance.CheckNodeIP(private)))
		if instance.ProviderID != p.providerID() || instance.Labels["topology.kubernetes.io/zone"] != "fsn1-dc14" {
			p.Errorf("got %+v", instance)
		}
		instance, err = p.connect("HCLOUD_NETWORK=").Instance(p.Context(), "one", "")
		p.must(err)
		p.wantError(instance.CheckNodeIP(private), "failed to get node address from cloud provider that matches ip")
	})
}

func TestProviderIDBeatsTheName(t *testing.T) {
	inProject(t, func(p project) {
		if _, err := p.connect().Instance(p.Context(), "one", "hcloud://1"); !errors.Is(err, ErrNoServer) {
			p.Errorf("got %v, want no server", err)
		}
	})
}

func TestBalancerFollowsItsService(t *testing.T) {
	inProject(t, func(p project) {
		ctx := p.Context()
		service := kube.Service{
			Meta: kube.Meta{UID: "1-2", Annotations: map[string]string{annotationPrefix + "name": "web", annotationPrefix + "use-private-ip": "true"}},
			Spec: kube.ServiceSpec{Ports: []kube.Port{{Protocol: "TCP", Port: 80, NodePort: 30080}}},
		}
		balancer := func() *hcloud.LoadBalancer {
			lb, _, err := p.api.Client().LoadBalancer.GetByName(ctx, "web")
			p.must(err)
			return lb
		}
		_, err := p.connect().EnsureBalancer(ctx, service, nil)
		p.wantError(err, "neither load-balancer.hetzner.cloud/location nor")

		cloud := p.connect("HCLOUD_LOAD_BALANCERS_LOCATION=fsn1")
		addresses, err := cloud.EnsureBalancer(ctx, service, []string{p.providerID()})
		p.must(err)
		if lb := balancer(); addresses[0].IP != lb.PublicNet.IPv4.IP.String() || len(lb.Targets) != 1 || !lb.Targets[0].UsePrivateIP {
			p.Errorf("published %v for %+v", addresses, lb)
		}

		// Another Service that asks for the name takes the load balancer over, but it stays marked as the first one's.
		service.Meta.UID, service.Spec.Ports[0].NodePort = "3-4", 30081
		_, err = cloud.EnsureBalancer(ctx, service, nil)
		p.must(err)
		if lb := balancer(); lb.Labels[ServiceLabel] != "1-2" || len(lb.Targets) != 0 || lb.Services[0].DestinationPort != 30081 {
			p.Errorf("got %+v", lb)
		}
		p.must(cloud.DeleteBalancer(ctx, service))
		if balancer() == nil {
			p.Error("it was deleted for a Service whose UID it lacks")
		}
		service.Meta.UID = "1-2"
		p.must(cloud.DeleteBalancer(ctx, service))
		if balancer() != nil {
			p.Error("the load balancer outlived its Service")
		}
	})
}

func TestRoutesFollowTheNodes(t *testing.T) {
	inProject(t, func(p project) {
		node := kube.Node{
			Spec:   kube.NodeSpec{ProviderID: p.providerID()},
			Status: kube.NodeStatus{Addresses: []kube.Address{{Type: "InternalIP", Address: p.server.PrivateNet[0].IP.String()}}},
		}
		for _, node.Spec.PodCIDR = range []string{"10.42.0.0/24", "10.42.1.0/24"} {
			p.must(p.connect().SyncRoutes(p.Context(), cidr("10.42.0.0/16"), []kube.Node{node}))
			network, _, err := p.api.Client().Network.Get(p.Context(), "net")
			p.must(err)
			if len(network.Routes) != 1 || network.Routes[0].Destination.String() != node.Spec.PodCIDR {
				p.Errorf("routes = %v, want only %s", network.Routes, node.Spec.PodCIDR)
			}
		}
	})
}
