package catalogue

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/lab/ccm"
	"github.com/hkctl/hkctl/lab/hetzner"
)

func init() { ccm.Embed() }

// ccmWorld is a Hetzner project and a Kubernetes API, for the lab's CCM to run against in virtual time.
type ccmWorld struct {
	*testing.T
	api     *hetzner.API
	kube    *fake.Clientset
	network *hcloud.Network // Nil without native routing.
	// latency is the time that each of the CCM's requests takes.
	latency       time.Duration
	deletedRoutes atomic.Int64
	// doomed is a server that is deleted between the first two pages of the CCM's next listing.
	doomed atomic.Pointer[hcloud.Server]
}

func inCCMWorld(t *testing.T, test func(*ccmWorld)) {
	synctest.Test(t, func(t *testing.T) {
		w := &ccmWorld{T: t, api: hetzner.New(hetzner.Options{RateLimit: -1}), kube: fake.NewClientset()}
		t.Cleanup(w.api.Close)
		test(w)
	})
}

func (w *ccmWorld) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *ccmWorld) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Get("page") == "2" {
		if server := w.doomed.Swap(nil); server != nil {
			if err := w.deleteServer(server); err != nil {
				return nil, err
			}
		}
	}
	if path.Base(request.URL.Path) == "delete_route" {
		w.deletedRoutes.Add(1)
	}
	time.Sleep(w.latency)
	return w.api.Transport().RoundTrip(request)
}

func (w *ccmWorld) deleteServer(server *hcloud.Server) error {
	result, _, err := w.api.Client().Server.DeleteWithResult(w.Context(), server)
	if err != nil {
		return err
	}
	return w.api.Client().Action.WaitFor(w.Context(), result.Action)
}

func (w *ccmWorld) addServers(count int) []*hcloud.Server {
	client := w.api.Client()
	options := hcloud.ServerCreateOpts{ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-12"}, Location: &hcloud.Location{Name: "fsn1"}}
	if w.network != nil {
		options.Networks = []*hcloud.Network{w.network}
	}
	for i := range count {
		options.Name = fmt.Sprint("server-", i)
		_, _, err := client.Server.Create(w.Context(), options)
		w.must(err)
	}
	time.Sleep(time.Minute)
	servers, err := client.Server.All(w.Context())
	w.must(err)
	return servers
}

// addNodes registers servers as Nodes that the CCM has initialised. The first few are NotReady.
func (w *ccmWorld) addNodes(servers []*hcloud.Server, notReady int) {
	for i, server := range servers {
		ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}
		if i < notReady {
			ready.Status = corev1.ConditionUnknown
		}
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: server.Name},
			Spec:       corev1.NodeSpec{ProviderID: fmt.Sprint("hcloud://", server.ID)},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{ready}, Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeHostName, Address: server.Name}, {Type: corev1.NodeExternalIP, Address: server.PublicNet.IPv4.IP.String()},
			}},
		}
		if w.network != nil {
			node.Spec.PodCIDRs = []string{fmt.Sprintf("10.42.%d.0/24", i)}
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: server.PrivateNet[0].IP.String()})
		}
		w.must(w.kube.Tracker().Add(node))
	}
}

// startCCM runs it with hkctl's values for a cluster of that many nodes, and returns once it has settled.
func (w *ccmWorld) startCCM(nodes int) (stop func()) {
	release := releaseOf(w.T, cluster(func(c *spec.Cluster) {
		c.Workers[0].Count = nodes - c.ControlPlanes[0].Count
		c.Network.NativeRouting, c.Network.PodCIDR = w.network != nil, netip.MustParsePrefix("10.42.0.0/16")
	}), Facts{HetznerEndpoint: hetzner.Endpoint}, spec.AddonCCM)
	var chart struct {
		Args       map[string]string
		Env        map[string]struct{ Value string }
		Networking struct{ ClusterCIDR string }
	}
	w.must(json.Unmarshal([]byte(encoded(w.T, release.Values)), &chart))
	args := []string{"--cluster-cidr=" + chart.Networking.ClusterCIDR}
	for name, value := range chart.Args {
		args = append(args, "--"+name+"="+value)
	}
	env := map[string]string{"HCLOUD_TOKEN": w.api.Token()}
	if w.network != nil {
		env["HCLOUD_NETWORK"] = w.network.Name
	}
	for name, variable := range chart.Env {
		env[name] = variable.Value
	}

	ctx, cancel := context.WithCancel(w.Context())
	done := make(chan struct{})
	stop = func() {
		cancel()
		<-done
		time.Sleep(w.latency) // The controllers do not wait for their last requests.
	}
	w.Cleanup(stop)
	go func() {
		defer close(done)
		cloud, err := ccm.Connect(ctx, ccm.Process{Args: args, Getenv: func(name string) string { return env[name] }, Transport: w})
		if err == nil {
			err = cloud.Run(w.kube)
		}
		if err != nil {
			w.Error(err)
		}
	}()
	time.Sleep(time.Minute)
	return stop
}

// expectRate watches the CCM for a time, and stops as soon as it has made more requests than that allows.
func (w *ccmWorld) expectRate(watched time.Duration, perHour int) {
	w.Helper()
	before := w.api.CCMRequests()
	for passed := time.Minute; passed <= watched; passed += time.Minute {
		time.Sleep(time.Minute)
		if made := w.api.CCMRequests() - before; float64(made) > float64(perHour)*watched.Hours() {
			w.Fatalf("%.0f requests an hour, want at most %d", float64(made)/passed.Hours(), perHour)
		}
	}
	w.Logf("%.0f requests an hour, after %d at its start", float64(w.api.CCMRequests()-before)/watched.Hours(), before)
}

func TestCCMLeavesMostOfTheRateLimit(t *testing.T) {
	for _, test := range []struct {
		nodes, notReady, perHour int
		// watched is a whole number of each of its rounds.
		watched time.Duration
	}{
		{100, 0, 120, 128 * time.Minute},
		{100, 100, 1920, 128 * time.Minute},
		{500, 1, 125, 512 * time.Minute},
		{500, 500, 1920, 512 * time.Minute},
		{1000, 0, 120, 1024 * time.Minute},
	} {
		t.Run(fmt.Sprintf("%d of %d NotReady", test.notReady, test.nodes), func(t *testing.T) {
			if testing.Short() && test.nodes > 100 {
				t.Skip("takes several seconds")
			}
			inCCMWorld(t, func(w *ccmWorld) {
				w.addNodes(w.addServers(test.nodes), test.notReady)
				w.startCCM(test.nodes)
				w.expectRate(test.watched, test.perHour)
			})
		})
	}
}

func TestCCMDeletesOnlyTheNodeOfADeletedServer(t *testing.T) {
	inCCMWorld(t, func(w *ccmWorld) {
		// The first Node's server opens the second page, so it is the one that a shifting listing misses.
		servers := w.addServers(55)
		live, gone := servers[50], servers[51]
		w.addNodes(servers[50:], 1)
		w.startCCM(5)
		exists := func(server *hcloud.Server) bool {
			_, err := w.kube.CoreV1().Nodes().Get(w.Context(), server.Name, metav1.GetOptions{})
			return err == nil
		}
		w.doomed.Store(servers[0])
		time.Sleep(3 * time.Minute)
		if !exists(live) {
			w.Error("a NotReady Node was deleted, though its server exists")
		}

		w.must(w.deleteServer(gone))
		node, err := w.kube.CoreV1().Nodes().Get(w.Context(), gone.Name, metav1.GetOptions{})
		w.must(err)
		node.Status.Conditions[0].Status = corev1.ConditionUnknown
		_, err = w.kube.CoreV1().Nodes().UpdateStatus(w.Context(), node, metav1.UpdateOptions{})
		w.must(err)
		if time.Sleep(65 * time.Second); exists(gone) {
			w.Error("the Node of a deleted server is still there")
		}
	})
}

func TestCCMKeepsAndMendsRoutes(t *testing.T) {
	inCCMWorld(t, func(w *ccmWorld) {
		const nodes = 30
		w.latency = 100 * time.Millisecond // The routes are then listed while the first servers are looked up.
		client := w.api.Client()
		_, whole, _ := net.ParseCIDR("10.0.0.0/8")
		_, subnet, _ := net.ParseCIDR("10.0.0.0/24")
		var err error
		w.network, _, err = client.Network.Create(w.Context(), hcloud.NetworkCreateOpts{Name: "prod", IPRange: whole, Subnets: []hcloud.NetworkSubnet{
			{Type: hcloud.NetworkSubnetTypeCloud, IPRange: subnet, NetworkZone: hcloud.NetworkZoneEUCentral},
		}})
		w.must(err)
		expectRoutes := func(when string) []hcloud.NetworkRoute {
			network, _, err := client.Network.GetByID(w.Context(), w.network.ID)
			if w.must(err); len(network.Routes) != nodes {
				w.Fatalf("%s: %d routes, want %d", when, len(network.Routes), nodes)
			}
			return network.Routes
		}
		w.addNodes(w.addServers(nodes), 0)
		stop := w.startCCM(nodes)
		time.Sleep(time.Minute)
		expectRoutes("at first")
		stop()
		w.startCCM(nodes)
		routes := expectRoutes("after a restart")
		if deleted := w.deletedRoutes.Load(); deleted > 0 {
			w.Errorf("it deleted %d routes of live nodes", deleted)
		}

		_, _, err = client.Network.DeleteRoute(w.Context(), w.network, hcloud.NetworkDeleteRouteOpts{Route: routes[0]})
		w.must(err)
		time.Sleep(11 * time.Minute)
		expectRoutes("11 minutes after one was lost")
		w.expectRate(128*time.Minute, 180)
	})
}

func TestCCMValuesChangeOnlyWhenTheClusterDoubles(t *testing.T) {
	distinct := map[string]bool{}
	for workers := 1; workers <= 1000; workers++ {
		distinct[encoded(t, ccmValues(newTarget(cluster(func(c *spec.Cluster) { c.Workers[0].Count = workers }), Facts{})))] = true
	}
	if len(distinct) != 7 {
		t.Errorf("growing to 1,000 workers gives the CCM %d sets of values, want 7", len(distinct))
	}
}
