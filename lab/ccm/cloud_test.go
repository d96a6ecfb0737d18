package ccm

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hkctl/hkctl/lab/hetzner"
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
	return Connect(p.Context(), Process{Getenv: func(name string) string { return env[name] }, Transport: p.api.Transport()})
}

func (p project) connect(variables ...string) *Cloud {
	p.Helper()
	cloud, err := p.tryConnect(variables...)
	p.must(err)
	return cloud
}

func (p project) providerID() string { return fmt.Sprint("hcloud://", p.server.ID) }

func nodeOne(providerID string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "one"}, Spec: corev1.NodeSpec{ProviderID: providerID}}
}

func TestRefusesToStart(t *testing.T) {
	inProject(t, func(p project) {
		for variable, want := range map[string]string{
			"HCLOUD_TOKEN=":                     `"HCLOUD_TOKEN" is required`,
			"HCLOUD_TOKEN='" + p.api.Token():    "(unauthorized",
			"HCLOUD_NETWORK=other":              "Network other not found",
			"HCLOUD_NETWORK_ROUTES_ENABLED=yes": "failed to parse",
			"HCLOUD_SERVER_CACHE_MODE=some":     "all,one,off",
			"HCLOUD_ENDPOINT=":                  "never calls Hetzner",
		} {
			_, err := p.tryConnect(variable)
			p.wantError(err, want)
		}
	})
}

func TestPrivateAddressNeedsTheNetwork(t *testing.T) {
	inProject(t, func(p project) {
		private := corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: p.server.PrivateNet[0].IP.String()}
		for network, want := range map[string]bool{"net": true, "": false} {
			got, err := instances{p.connect("HCLOUD_NETWORK=" + network)}.InstanceMetadata(p.Context(), nodeOne(""))
			p.must(err)
			if got.ProviderID != p.providerID() || got.Zone != "fsn1-dc14" || slices.Contains(got.NodeAddresses, private) != want {
				p.Errorf("with the network %q: got %+v", network, got)
			}
		}
	})
}

func TestProviderIDBeatsTheName(t *testing.T) {
	inProject(t, func(p project) {
		if exists, err := (instances{p.connect()}).InstanceExists(p.Context(), nodeOne("hcloud://1")); exists || err != nil {
			p.Errorf("got %t and %v, want no server", exists, err)
		}
	})
}

func TestCacheModeDecidesTheRequests(t *testing.T) {
	inProject(t, func(p project) {
		for mode, want := range map[string]int{"all": 1, "one": 1, "off": 3} {
			cloud := instances{p.connect("HCLOUD_SERVER_CACHE_MODE=" + mode)}
			before := p.api.CCMRequests()
			for _, providerID := range []string{"", p.providerID(), p.providerID()} {
				_, err := cloud.InstanceMetadata(p.Context(), nodeOne(providerID))
				p.must(err)
			}
			if got := p.api.CCMRequests() - before; got != want {
				p.Errorf("%s: three lookups took %d requests, want %d", mode, got, want)
			}
		}
	})
}

func TestBalancerFollowsItsService(t *testing.T) {
	inProject(t, func(p project) {
		ctx := p.Context()
		service := &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{UID: "1-2", Annotations: map[string]string{annotationPrefix + "name": "web", annotationPrefix + "use-private-ip": "true"}},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP, Port: 80, NodePort: 30080}}},
		}
		balancer := func() *hcloud.LoadBalancer {
			lb, _, err := p.api.Client().LoadBalancer.GetByName(ctx, "web")
			p.must(err)
			return lb
		}
		_, err := balancers{p.connect()}.EnsureLoadBalancer(ctx, clusterName, service, nil)
		p.wantError(err, "neither load-balancer.hetzner.cloud/location nor")

		cloud := balancers{p.connect("HCLOUD_LOAD_BALANCERS_LOCATION=fsn1")}
		status, err := cloud.EnsureLoadBalancer(ctx, clusterName, service, []*corev1.Node{nodeOne(p.providerID())})
		p.must(err)
		if lb := balancer(); status.Ingress[0].IP != lb.PublicNet.IPv4.IP.String() || len(lb.Targets) != 1 || !lb.Targets[0].UsePrivateIP {
			p.Errorf("published %v for %+v", status, lb)
		}

		// Another Service that asks for the name takes the load balancer over, but it stays marked as the first one's.
		service.UID, service.Spec.Ports[0].NodePort, service.Annotations[annotationPrefix+"type"] = "3-4", 30081, "lb21"
		p.must(cloud.UpdateLoadBalancer(ctx, clusterName, service, nil))
		if lb := balancer(); lb.Labels[ServiceLabel] != "1-2" || len(lb.Targets) != 0 || lb.Services[0].DestinationPort != 30081 || lb.LoadBalancerType.Name != "lb21" {
			p.Errorf("got %+v", lb)
		}
		p.must(cloud.EnsureLoadBalancerDeleted(ctx, clusterName, service))
		if balancer() == nil {
			p.Error("it was deleted for a Service whose UID it lacks")
		}
		service.UID = "1-2"
		p.must(cloud.EnsureLoadBalancerDeleted(ctx, clusterName, service))
		if balancer() != nil {
			p.Error("the load balancer outlived its Service")
		}
	})
}
