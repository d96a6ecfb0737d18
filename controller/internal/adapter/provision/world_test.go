package provision_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/lab/hetzner"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const clusterID = "0123456789abcdef"

type world struct {
	// slot is that of the one node whose server a test gives a floating IP.
	slot   *hkctlv1.Slot
	losses []*hkctlv1.Loss
	*testing.T
	api *hetzner.API
	// outside acts behind hkctl's back.
	outside        *hcloud.Client
	client         *hetznerapi.Client
	creator        *provision.Creator
	cluster        *spec.Cluster
	images         []*hkctlv1.Image
	infrastructure *hkctlv1.Infrastructure
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		api := hetzner.New(hetzner.Options{Delays: hetzner.Delays{Request: 100 * time.Millisecond, Create: 10 * time.Second, Action: time.Second}})
		defer api.Close()
		w := &world{T: t, api: api, outside: api.Client(), cluster: &spec.Cluster{
			Name:          "prod",
			ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Locations: []string{"fsn1", "nbg1", "hel1"}, Count: 3}},
			Workers:       []spec.Pool{{Name: "web", Type: "cx33", Location: "fsn1", Count: 2}},
		}}
		w.cluster.Defaults()
		w.connect(api.Token())
		images, err := w.outside.Image.AllWithOpts(t.Context(), hcloud.ImageListOpts{ListOpts: hetznerapi.Labelled("hkctl/os=microos")})
		w.ok(err)
		for _, image := range images {
			w.images = append(w.images, &hkctlv1.Image{Name: "microos", Arch: hetznerapi.ArchOf(image.Architecture), Id: image.ID})
		}
		test(w)
	})
}

func (w *world) connect(token string) {
	w.client = hetznerapi.New(hetznerapi.Options{Token: token, Endpoint: hetzner.Endpoint, Transport: w.api.Transport()})
	w.creator = provision.NewCreator(w.client, clusterID)
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err, finding.In(err))
	}
}

func (w *world) refused(err error, kind finding.Kind) *hkctlv1.Finding {
	w.Helper()
	if !finding.In(err).Has(kind) {
		w.Fatalf("got %v %v, want %s", err, finding.In(err), kind.Code)
	}
	return finding.In(err)[0]
}

func (w *world) inject(name string, args ...string) {
	w.Helper()
	_, err := w.api.Inject(name, args...)
	w.ok(err)
}

// finish waits for something done from outside.
func (w *world) finish(action *hcloud.Action, _ *hcloud.Response, err error) {
	w.Helper()
	w.ok(err)
	w.ok(w.outside.Action.WaitFor(w.Context(), action))
}

func (w *world) tryEnsure() (err error) {
	w.cluster.Defaults()
	if err = provision.Lock(w.Context(), w.client, w.cluster, clusterID); err == nil {
		w.infrastructure, err = provision.Ensure(w.Context(), w.client, w.cluster, clusterID, w.approved())
	}
	return err
}

func (w *world) ensure() {
	w.Helper()
	w.ok(w.tryEnsure())
}

func (w *world) order(pool string, n int) provision.Order {
	return provision.Order{Cluster: w.cluster, Infrastructure: w.infrastructure, Images: w.images, Pool: pool, Name: spec.ServerName(w.cluster.Name, pool, n)}
}

// node creates a server, and returns once it runs.
func (w *world) node(pool string, n int) *hkctlv1.NodeRecord {
	w.Helper()
	server, err := w.creator.CreateServer(w.Context(), w.order(pool, n))
	w.ok(err)
	settle()
	return &hkctlv1.NodeRecord{Name: server.Name, Pool: pool, Server: w.server(server.GetId()).Server}
}

// settle lets every action end. Time is simulated.
func settle() { time.Sleep(time.Minute) }

func (w *world) server(id int64) *hetznerapi.Server {
	w.Helper()
	server, _, err := w.outside.Server.GetByID(w.Context(), id)
	w.ok(err)
	return hetznerapi.ServerOf(server)
}

func (w *world) ensureServer(node *hkctlv1.NodeRecord) {
	w.Helper()
	w.cluster.Defaults()
	server, err := provision.EnsureServer(w.Context(), w.client, w.cluster, clusterID, w.infrastructure, node, w.server(node.GetServer().GetId()), provision.Tenancy{Slot: w.slot}, w.approved())
	w.ok(err)
	if server.FloatingIP != nil {
		w.slot = &hkctlv1.Slot{FloatingIp: server.FloatingIP}
	}
	node.Server = server.Server
}

func (w *world) stranger(name string, labels map[string]string) *hcloud.Server {
	w.Helper()
	result, _, err := w.outside.Server.Create(w.Context(), hcloud.ServerCreateOpts{
		Name: name, Labels: labels, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"}, Location: &hcloud.Location{Name: "fsn1"},
	})
	w.ok(err)
	return result.Server
}

func (w *world) sharedNetwork() *hcloud.Network {
	w.Helper()
	ranged := hetznerapi.IPNet(netip.MustParsePrefix("10.0.0.0/16"))
	network, _, err := w.outside.Network.Create(w.Context(), hcloud.NetworkCreateOpts{
		Name: "shared", IPRange: ranged, Subnets: []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: "eu-central", IPRange: ranged}},
	})
	w.ok(err)
	return network
}

func (w *world) count(kind string) int {
	return len(slices.DeleteFunc(w.api.Resources(), func(r string) bool { return !strings.HasPrefix(r, kind+" ") }))
}

func (w *world) withoutWrites(f func()) {
	w.Helper()
	before := w.api.Stats().Writes
	f()
	if writes := w.api.Stats().Writes - before; writes != 0 {
		w.Errorf("%d writes, want none", writes)
	}
}

// approved returns what a test has agreed to lose.
func (w *world) approved() loss.Approval { return loss.Approve(w.losses...) }

func (w *world) deleteServer(n *hkctlv1.NodeRecord) error {
	return provision.DeleteServer(w.Context(), w.client, n, w.approved())
}
