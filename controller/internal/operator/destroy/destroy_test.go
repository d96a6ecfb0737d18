package destroy_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/destroy"
	"github.com/hkctl/hkctl/lab/hetzner"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

type world struct {
	*testing.T
	api     *hetzner.API
	outside *hcloud.Client
	client  *hetznerapi.Client
	// onWrite sees each of the client's writes before it is sent.
	onWrite func(*http.Request)
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	if w.onWrite != nil && r.Method != http.MethodGet {
		w.onWrite(r)
	}
	return w.api.Transport().RoundTrip(r)
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		api := hetzner.New(hetzner.Options{Delays: hetzner.Delays{Action: 2 * time.Second}})
		defer api.Close()
		w := &world{T: t, api: api, outside: api.Client(hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ConstantBackoff(time.Second)}))}
		w.client = hetznerapi.New(hetznerapi.Options{Token: api.Token(), Endpoint: hetzner.Endpoint, Transport: w})
		test(w)
	})
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err, finding.In(err))
	}
}

// settle lets every action end. Time is simulated.
func settle() { time.Sleep(time.Minute) }

// build makes a cluster with all that one can have, the work of its CCM, CSI driver and autoscaler included.
func (w *world) build(name, id string, change func(*spec.Cluster)) *hkctlv1.Infrastructure {
	w.Helper()
	c := &spec.Cluster{
		Name: name, OS: spec.Debian13, API: spec.API{LoadBalancer: spec.APILoadBalancer{Enabled: true}},
		ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 1}},
		Workers:       []spec.Pool{{Name: "web", Type: "cx23", Location: "fsn1", Count: 1, FloatingIP: true, Volumes: []spec.Volume{{Name: "data", Size: 100 * spec.GiB}}}},
	}
	if change != nil {
		change(c)
	}
	c.Defaults()
	ctx := w.Context()
	w.ok(provision.Lock(ctx, w.client, c, id))
	made, err := provision.Ensure(ctx, w.client, c, id, loss.Approval{})
	w.ok(err)
	image, _, err := w.outside.Image.GetByNameAndArchitecture(ctx, "debian-13", hcloud.ArchitectureX86)
	w.ok(err)
	var last *hetznerapi.Server
	for _, pool := range hetznerdata.Pools(c) {
		last, err = provision.NewCreator(w.client, id).CreateServer(ctx, provision.Order{
			Cluster: c, Infrastructure: made, Pool: pool.Name, Name: spec.ServerName(name, pool.Name, 1),
			Images: []*hkctlv1.Image{{Name: "debian-13", Arch: hkctlv1.Arch_ARCH_AMD64, Id: image.ID}},
		})
		w.ok(err)
		settle()
		last, err = w.client.Server(ctx, last.GetId())
		w.ok(err)
		_, err = provision.EnsureServer(ctx, w.client, c, id, made, &hkctlv1.NodeRecord{Pool: pool.Name, Server: last.Server}, last, provision.Tenancy{}, loss.Approval{})
		w.ok(err)
	}
	if c.Network.NAT != nil {
		_, err := provision.EnsureNATRoute(ctx, w.client, made, last.GetPrivateIp(), func(string) bool { return false })
		w.ok(err)
	}
	w.autoscale(name, id, "a")
	_, _, err = w.outside.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{
		Name: "service-" + id, LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
		Labels:  map[string]string{hetznerdata.LabelServiceUID: id},
		Targets: []hcloud.LoadBalancerCreateOptsTarget{{Type: "server", Server: hcloud.LoadBalancerCreateOptsTargetServer{Server: &hcloud.Server{ID: last.GetId()}}}},
	})
	w.ok(err)
	_, _, err = w.outside.Volume.Create(ctx, hcloud.VolumeCreateOpts{Name: "pvc-" + id, Size: 10, Location: &hcloud.Location{Name: "fsn1"}, Labels: map[string]string{hetznerdata.LabelCluster: id}})
	w.ok(err)
	settle()
	return made
}

func (w *world) autoscale(name, id, suffix string) {
	group := spec.NodeGroupName(name, "burst", id, 0)
	w.server(group+"-"+suffix, map[string]string{hetznerdata.LabelNodeGroup: group})
}

func (w *world) server(name string, labels map[string]string, networks ...*hcloud.Network) {
	_, _, err := w.outside.Server.Create(w.Context(), hcloud.ServerCreateOpts{
		Name: name, Labels: labels, Networks: networks, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"}, Location: &hcloud.Location{Name: "fsn1"},
	})
	if err != nil {
		w.Error(err)
	}
}

func (w *world) destroy(ctx context.Context, name string, options destroy.Options) (*destroy.Receipt, error) {
	survey, err := destroy.TakeSurvey(ctx, w.client, name)
	if err != nil {
		return nil, err
	}
	return destroy.Run(ctx, w.client, survey, options)
}

func (w *world) mustDestroy(name string, options destroy.Options) *destroy.Receipt {
	w.Helper()
	receipt, err := w.destroy(w.Context(), name, options)
	w.ok(err)
	return receipt
}

func (w *world) leaves(want ...string) {
	w.Helper()
	if got := w.api.Resources(); !slices.Equal(got, want) {
		w.Errorf("left %v, want %v", got, want)
	}
}

func kinds(items []destroy.Item, kind destroy.Kind) []destroy.Item {
	return slices.DeleteFunc(slices.Clone(items), func(i destroy.Item) bool { return i.Kind != kind })
}

var everything = destroy.Options{Volumes: true}

func TestOneClusterGoesAndItsNeighboursStay(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build("prod-2", "bbbbbbbb22", nil)
		w.server("prod-web-2", nil)
		w.server("prod-burst-1", map[string]string{hetznerdata.LabelNodeGroup: "prod-burst", hetznerdata.LabelName: "prod"})
		settle()
		neighbours := w.api.Resources()
		w.build("prod", "aaaaaaaa11", nil)

		survey, err := destroy.TakeSurvey(w.Context(), w.client, "prod")
		w.ok(err)
		var writes []string
		var mu sync.Mutex
		w.onWrite = func(r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			writes = append(writes, r.Method+" "+r.URL.Path)
		}
		receipt, err := destroy.Run(w.Context(), w.client, survey, everything)
		w.ok(err)
		w.leaves(neighbours...)
		for _, write := range writes {
			if !slices.ContainsFunc(survey.Items, func(i destroy.Item) bool { return strings.HasSuffix(write, "/"+strconv.FormatInt(i.ID, 10)) }) {
				w.Errorf("%s is not about the cluster", write)
			}
		}
		first := slices.IndexFunc(writes, func(write string) bool { return strings.HasPrefix(write, "DELETE") })
		if cp := survey.Items[0]; cp.Name != "prod-cp-1" || !strings.HasSuffix(writes[first], strconv.FormatInt(cp.ID, 10)) || !strings.Contains(writes[len(writes)-1], "networks") {
			w.Errorf("want the control plane first and the lock last: %v", writes)
		}
		if len(receipt.Deleted) != len(survey.Items) || len(kinds(receipt.Deleted, destroy.Server)) != 3 || len(kinds(receipt.Deleted, destroy.LoadBalancer)) != 2 {
			w.Errorf("deleted: %v", receipt.Deleted)
		}
	})
}

func TestKeptVolumesBillAndAreFoundLater(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build("prod", "aaaaaaaa11", nil)
		receipt := w.mustDestroy("prod", destroy.Options{})
		volumes := kinds(receipt.Kept, destroy.Volume)
		if len(volumes) != 2 || volumes[0].MonthlyCents == 0 || receipt.MonthlyCents < volumes[0].MonthlyCents || len(kinds(receipt.Kept, destroy.Snapshot)) != 4 {
			w.Fatalf("kept: %+v", receipt)
		}
		kept := w.api.Resources()

		w.build("prod", "cccccccc33", nil)
		if receipt = w.mustDestroy("prod", everything); len(kinds(receipt.Kept, destroy.Volume)) != 2 {
			w.Errorf("the earlier cluster's volumes are not listed: %v", receipt.Kept)
		}
		w.leaves(kept...)
		w.mustDestroy("prod", everything)
		w.leaves()
		if receipt = w.mustDestroy("prod", everything); len(receipt.Deleted) != 0 {
			w.Errorf("deleted %v of nothing", receipt.Deleted)
		}
	})
}

func TestKilledAtAnyWriteItGoesOn(t *testing.T) {
	for killAt, killed := int32(1), true; killed; killAt++ {
		inWorld(t, func(w *world) {
			w.build("prod", "aaaaaaaa11", func(c *spec.Cluster) { c.Network.Private = spec.ToggleOf(killAt%2 == 0) })
			ctx, kill := context.WithCancel(w.Context())
			defer kill()
			var writes atomic.Int32
			w.onWrite = func(*http.Request) {
				if writes.Add(1) == killAt {
					kill()
				}
			}
			_, err := w.destroy(ctx, "prod", everything)
			killed = err != nil
			w.mustDestroy("prod", everything)
			w.leaves()
		})
	}
}

func TestFaultsLeaveNothingBehind(t *testing.T) {
	for _, fault := range [][]string{
		{"empty-list", "4"}, {"empty-list", "3", "load_balancers"}, {"shifting-list", "3"}, {"empty-list", "2", "volumes"},
		{"failed-action", "2", "delete_server"}, {"server-error", "2"}, {"rate-limit"}, {"slow-detach", "always"},
		{"empty-list", "always", "placement_groups"}, {"empty-list", "always", "floating_ips"},
	} {
		t.Run(strings.Join(fault, " "), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.build("prod", "aaaaaaaa11", nil)
				_, err := w.api.Inject(fault[0], fault[1:]...)
				w.ok(err)
				w.mustDestroy("prod", everything)
				w.leaves()
			})
		})
	}
}

func TestAServerCreatedMeanwhileGoesToo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build("prod", "aaaaaaaa11", nil)
		late := sync.OnceFunc(func() { w.autoscale("prod", "aaaaaaaa11", "late") })
		w.onWrite = func(*http.Request) { late() }
		if receipt := w.mustDestroy("prod", everything); len(kinds(receipt.Deleted, destroy.Server)) != 4 {
			w.Errorf("deleted: %v", receipt.Deleted)
		}
		w.leaves()
	})
}

func TestProtectionIsLiftedOnlyWhenTold(t *testing.T) {
	for kind, protect := range map[finding.Kind]func(*spec.Cluster){
		finding.DestroyProtected: func(c *spec.Cluster) { c.DeleteProtection.Cluster = true },
		finding.ResourceProtected: func(c *spec.Cluster) {
			c.Workers[0].DeleteProtection, c.DeleteProtection = true, spec.DeleteProtection{LoadBalancers: true, Volumes: true, FloatingIPs: true}
		},
	} {
		inWorld(t, func(w *world) {
			w.build("prod", "aaaaaaaa11", protect)
			before := w.api.Stats().Writes
			if _, err := w.destroy(w.Context(), "prod", everything); !finding.In(err).Has(kind) || w.api.Stats().Writes != before {
				w.Errorf("got %v after %d writes, want %s", err, w.api.Stats().Writes-before, kind.Code)
			}
			w.mustDestroy("prod", destroy.Options{Volumes: true, LiftProtection: true})
			w.leaves()
		})
	}
}

func TestANetworkThatAStrangerUsesIsKept(t *testing.T) {
	inWorld(t, func(w *world) {
		made := w.build("prod", "aaaaaaaa11", nil)
		w.server("database", nil, &hcloud.Network{ID: made.GetNetworkId()})
		settle()
		receipt, err := w.destroy(w.Context(), "prod", everything)
		if !finding.In(err).Has(finding.DestroyIncomplete) || !strings.Contains(err.Error(), `server "database"`) || len(kinds(receipt.Kept, destroy.Network)) != 1 {
			w.Errorf("got %v, kept %v", err, receipt.Kept)
		}
		if len(w.api.Servers()) != 1 || !slices.Contains(w.api.Resources(), "network prod") {
			w.Errorf("left: %v", w.api.Resources())
		}
	})
}

func TestAnExistingNetworkStaysWithoutOurRoute(t *testing.T) {
	inWorld(t, func(w *world) {
		ranged := hetznerapi.IPNet(netip.MustParsePrefix("10.0.0.0/16"))
		network, _, err := w.outside.Network.Create(w.Context(), hcloud.NetworkCreateOpts{
			Name: "shared", IPRange: ranged, Subnets: []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: "eu-central", IPRange: ranged}},
			Routes: []hcloud.NetworkRoute{{Destination: hetznerapi.IPNet(netip.MustParsePrefix("192.168.0.0/24")), Gateway: net.ParseIP("10.0.9.9")}},
		})
		w.ok(err)
		w.build("prod", "aaaaaaaa11", func(c *spec.Cluster) { c.Network.Existing, c.Network.NAT = "shared", &spec.NAT{Type: "cx23"} })
		w.mustDestroy("prod", everything)
		w.leaves("network shared")
		if network, _, err = w.outside.Network.GetByID(w.Context(), network.ID); err != nil || len(network.Routes) != 1 || hetznerapi.IsDefaultRoute(network.Routes[0]) {
			w.Errorf("routes: %v, %v", network.Routes, err)
		}
	})
}

func TestServersMissingFromEveryListingAreFoundThroughTheNetwork(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build("prod", "aaaaaaaa11", nil)
		_, err := w.api.Inject("empty-list", "always")
		w.ok(err)
		if receipt := w.mustDestroy("prod", everything); len(kinds(receipt.Deleted, destroy.Server)) != 2 {
			w.Errorf("deleted: %v", receipt.Deleted)
		}
	})
}

func TestOneEmptyListingDoesNotEndIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build("prod", "aaaaaaaa11", nil)
		// A volume appears as the rest goes, and the next listing hides it.
		late := sync.OnceFunc(func() {
			_, _, err := w.outside.Volume.Create(w.Context(), hcloud.VolumeCreateOpts{
				Name: "late", Size: 10, Location: &hcloud.Location{Name: "fsn1"}, Labels: map[string]string{hetznerdata.LabelCluster: "aaaaaaaa11"},
			})
			_, injectErr := w.api.Inject("empty-list", "1", "volumes")
			if err := errors.Join(err, injectErr); err != nil {
				w.Error(err)
			}
		})
		w.onWrite = func(r *http.Request) {
			switch {
			case strings.Contains(r.URL.Path, "ssh_keys"):
				late()
			case strings.Contains(r.URL.Path, "networks") && slices.Contains(w.api.Resources(), "volume late"):
				w.Error("the lock goes before the volume")
			}
		}
		w.mustDestroy("prod", everything)
		w.leaves()
	})
}

func TestWhatWasSeenIsFollowedByItsID(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build("prod", "aaaaaaaa11", nil)
		survey, err := destroy.TakeSurvey(w.Context(), w.client, "prod")
		w.ok(err)
		for _, kind := range []string{"servers", "load_balancers", "floating_ips", "volumes", "placement_groups", "ssh_keys", "firewalls", "networks"} {
			_, err := w.api.Inject("empty-list", "always", kind)
			w.ok(err)
		}
		_, err = w.api.Inject("failed-action", "3", "delete_server")
		w.ok(err)
		receipt, err := destroy.Run(w.Context(), w.client, survey, everything)
		w.ok(err)
		if w.leaves(); len(receipt.Deleted) != len(survey.Items) {
			w.Errorf("deleted %v of %v", receipt.Deleted, survey.Items)
		}
	})
}

func TestManyServersTakeAboutOneRequestEach(t *testing.T) {
	inWorld(t, func(w *world) {
		const servers = 300
		w.build("prod", "aaaaaaaa11", nil)
		for n := range servers {
			w.autoscale("prod", "aaaaaaaa11", strconv.Itoa(n))
		}
		settle()
		before := w.client.Requests()
		w.mustDestroy("prod", everything)
		if sent := w.client.Requests() - before; sent > servers*3/2 {
			w.Errorf("%d requests for %d servers", sent, servers)
		}
		w.leaves()
	})
}

func TestTheSurveyIsSorted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build("prod", "aaaaaaaa11", nil)
		for _, name := range []string{"prod-web-10", "prod-web-2", "prod-app-1"} {
			w.server(name, map[string]string{hetznerdata.LabelCluster: "aaaaaaaa11"})
		}
		survey, err := destroy.TakeSurvey(w.Context(), w.client, "prod")
		w.ok(err)
		var got []string
		for _, item := range kinds(survey.Items, destroy.Server) {
			got = append(got, item.Name)
		}
		if want := []string{"prod-cp-1", "prod-app-1", "prod-burst-aaaaaaaa-a", "prod-web-1", "prod-web-2", "prod-web-10"}; !slices.Equal(got, want) {
			w.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAnIngressBalancerWithNoTargetOrLabelIsFoundByTheIDInItsName(t *testing.T) {
	inWorld(t, func(w *world) {
		const id = "0123456789abcdef"
		w.build("prod", id, func(c *spec.Cluster) { c.Network.Private = spec.Off })
		_, _, err := w.outside.LoadBalancer.Create(w.Context(), hcloud.LoadBalancerCreateOpts{
			Name: hetznerdata.IngressBalancerName("prod", spec.AddonTraefik, id), Labels: map[string]string{hetznerdata.LabelServiceUID: "1"},
			LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: &hcloud.Location{Name: "fsn1"},
		})
		w.ok(err)
		w.mustDestroy("prod", destroy.Options{Volumes: true})
		w.leaves()
	})
}
