package preflight_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/k3srelease"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/preflight"
	"github.com/hkctl/hkctl/lab/hetzner"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

type world struct {
	*testing.T
	api      *hetzner.API
	client   *hetznerapi.Client
	cluster  *spec.Cluster
	stable   string
	previous *hkctlv1.Revision
}

// RoundTrip serves k3s's releases.
func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	switch {
	case r.URL.Path == "/channels/stable", r.URL.Path == "/channels/v1.35":
		http.Redirect(reply, r, "/tag/"+w.stable, http.StatusFound)
	case strings.HasPrefix(r.URL.Path, "/download/v1.34."), strings.HasPrefix(r.URL.Path, "/download/"+w.stable):
		fmt.Fprintf(reply, "%064d  k3s\n%064d  k3s-arm64\n", 1, 2)
	default:
		http.NotFound(reply, r)
	}
	return reply.Result(), nil
}

func inWorld(t *testing.T, options hetzner.Options, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		api := hetzner.New(options)
		defer api.Close()
		test(&world{
			T: t, api: api, stable: "v1.34.3+k3s1",
			client: hetznerapi.New(hetznerapi.Options{Token: api.Token(), Endpoint: hetzner.Endpoint, Transport: api.Transport()}),
			cluster: &spec.Cluster{
				Name:          "prod",
				ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 1}},
				Workers:       []spec.Pool{{Name: "web", Type: "cx33", Location: "fsn1", Count: 2}},
			},
		})
		if writes := api.Stats().Writes; writes != 0 {
			t.Errorf("%d writes", writes)
		}
	})
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) inject(name string, args ...string) {
	w.Helper()
	_, err := w.api.Inject(name, args...)
	w.ok(err)
}

// run wants exactly these findings, each as "code path".
func (w *world) run(want ...string) (*hkctlv1.Revision, finding.List) {
	w.Helper()
	cluster := w.cluster.Clone()
	cluster.Defaults()
	revision, found := preflight.Run(w.Context(), preflight.Input{
		Client: w.client, Cluster: cluster, Previous: w.previous,
		Releases: k3srelease.Source{Channels: "http://k3s.invalid/channels", Downloads: "http://k3s.invalid/download", Transport: w},
	})
	var got []string
	for _, f := range found {
		got = append(got, strings.TrimSpace(f.GetCode()+" "+f.GetPath()))
	}
	if !slices.Equal(got, want) || (revision == nil) != found.HasError() {
		w.Fatalf("got %q, want %q\n%v", got, want, found)
	}
	return revision, found
}

func (w *world) server(name string) *hcloud.Server {
	result, _, err := w.api.Client().Server.Create(w.Context(), hcloud.ServerCreateOpts{
		Name: name, ServerType: &hcloud.ServerType{Name: "cx33"}, Image: &hcloud.Image{Name: "debian-13"}, Location: &hcloud.Location{Name: "fsn1"},
	})
	w.ok(err)
	time.Sleep(time.Minute) // Simulated.
	return result.Server
}

// snapshot makes an x86 snapshot with a disk of 80 GB.
func (w *world) snapshot(labels map[string]string) int64 {
	result, _, err := w.api.Client().Server.CreateImage(w.Context(), w.server("builder"), &hcloud.ServerCreateImageOpts{Type: hcloud.ImageTypeSnapshot, Labels: labels})
	w.ok(err)
	time.Sleep(time.Minute)
	return result.Image.ID
}

func TestImagesCoverEveryPoolAndFallback(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.cluster.Workers[0].OS, w.cluster.Workers[0].Fallback = spec.Debian13, []spec.Placement{{Type: "cax21"}}
		revision, _ := w.run()
		var got []string
		for _, image := range revision.GetImages() {
			got = append(got, fmt.Sprint(image.GetName(), " ", image.GetArch(), " ", image.GetStock()))
		}
		if want := []string{"debian-13 ARCH_AMD64 true", "debian-13 ARCH_ARM64 true", "microos ARCH_AMD64 false"}; !slices.Equal(got, want) {
			w.Errorf("images: %q", got)
		}
		if cluster, err := spec.Unmarshal(revision.GetSpec()); err != nil || cluster.Name != "prod" || revision.GetK3S().GetVersion() != w.stable {
			w.Errorf("revision: %v, %v", revision, err)
		}
	})
}

func TestEveryProblemComesAtOnce(t *testing.T) {
	inWorld(t, hetzner.Options{NoSnapshots: true}, func(w *world) {
		w.cluster.K3s.Version, w.cluster.Ingress.LoadBalancer.Type = "v1.99", "lb12"
		w.cluster.Workers = []spec.Pool{
			{Name: "withdrawn", Type: "cx22", Location: "fsn1", Count: 1},
			{Name: "typo", Type: "cx23", Locations: []string{"fsn1", "fns1"}, Count: 1},
			{Name: "far", Type: "cax11", Location: "fsn1", Count: 1, Fallback: []spec.Placement{{Type: "cpx11", Location: "ash"}}},
			{Name: "own", Type: "cx23", Location: "fsn1", Count: 1, Image: "42"},
		}
		_, found := w.run("location-unknown workers[1].locations[1]", "zone-mismatch workers[2].fallback[0].location", "type-unknown workers[0].type",
			"snapshot-missing os", "snapshot-missing os", "image-unusable workers[3].image", "type-unknown ingress.load_balancer.type", "k3s-release-unknown k3s.version")
		if !strings.Contains(found[2].GetFix(), "cx23") {
			w.Errorf("no successor: %v", found[2])
		}
		if got := preflight.MissingSnapshots(found); !slices.Equal(got, []preflight.Snapshot{{OS: spec.MicroOS, Arch: "x86"}, {OS: spec.MicroOS, Arch: "arm"}}) {
			w.Errorf("to build: %v", got)
		}
	})
}

func TestARevokedTokenIsNamedOnce(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.inject("revoke-token")
		w.run("token-rejected")
	})
}

func TestSoldOutBlocksOnlyWhatMustBeOrdered(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		applied, _ := w.run()
		w.inject("sold-out", "cx33", "fsn1")
		if _, found := w.run("sold-out workers[0].type"); len(found[0].GetEvidence()) != 2 {
			w.Errorf("no alternatives: %v", found)
		}
		w.previous = applied
		w.run()
		w.cluster.Workers[0].Count++
		w.run("sold-out workers[0].type")
		w.cluster.Workers[0].Fallback = []spec.Placement{{Type: "cpx32"}}
		if _, found := w.run("stock-low workers[0].type"); !strings.Contains(fmt.Sprint(found[0].GetEvidence()), "cpx32 in fsn1 costs 14.00") {
			w.Errorf("the fallback's price is not given: %v", found)
		}
	})
}

func TestADeprecatedTypeNamesItsSuccessor(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.inject("deprecate", "cx33")
		applied, found := w.run("type-deprecated workers[0].type")
		if !strings.Contains(found[0].GetFix(), "cpx32") {
			w.Errorf("fix: %s", found[0].GetFix())
		}
		time.Sleep(60 * 24 * time.Hour)
		w.run("type-unknown workers[0].type")
		w.previous = applied
		w.run("type-deprecated workers[0].type")
	})
}

func TestChannelAndImagesAreResolvedOnce(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.cluster.ControlPlanes[0].Type = "cx33"
		w.previous, _ = w.run()
		w.stable = "v1.34.9+k3s1"
		newer := w.snapshot(map[string]string{"hkctl/os": "microos"})
		if again, _ := w.run(); !proto.Equal(again, w.previous) {
			w.Errorf("got %v, want %v", again, w.previous)
		}

		_, err := w.api.Client().Image.Delete(w.Context(), &hcloud.Image{ID: w.previous.GetImages()[0].GetId()})
		w.ok(err)
		w.cluster.K3s.Version = "v1.34.5+k3s1"
		if moved, _ := w.run(); moved.GetImages()[0].GetId() != newer || moved.GetK3S().GetVersion() != "v1.34.5+k3s1" {
			w.Errorf("got %v", moved)
		}
	})
}

func TestAPoolsOwnImageMustFitItsTypes(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.cluster.Workers[0].Image = strconv.FormatInt(w.snapshot(nil), 10)
		w.run("setting-doubtful workers[0].image")
		w.cluster.Workers[0].OS = spec.Debian13
		w.run()
		w.cluster.Workers[0].Fallback = []spec.Placement{{Type: "cx23"}, {Type: "cax21"}}
		w.run("image-unusable workers[0].fallback[0].type", "image-unusable workers[0].image")
	})
}

func TestReorderingControlPlanesMovesNothing(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.cluster.API.LoadBalancer.Enabled = true
		w.cluster.ControlPlanes = append(w.cluster.ControlPlanes, spec.Pool{Name: "more", Type: "cx23", Location: "hel1", Count: 2})
		w.previous, _ = w.run()
		slices.Reverse(w.cluster.ControlPlanes)
		for range 2 {
			w.previous, _ = w.run()
			if cluster, _ := spec.Unmarshal(w.previous.GetSpec()); cluster.API.LoadBalancer.Location != "fsn1" {
				w.Errorf("the load balancer moved to %s", cluster.API.LoadBalancer.Location)
			}
		}
	})
}

func TestASoleControlPlaneKeepsItsArchitecture(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.previous, _ = w.run()
		w.cluster.ControlPlanes[0].Type = "cax11"
		w.run("setting-fixed control_planes[0].type")
	})
}

func TestAnExistingNetworkMustFit(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.cluster.Network.Existing = "shared"
		w.run("network-unusable network.existing")
		_, _, err := w.api.Client().Network.Create(w.Context(), hcloud.NetworkCreateOpts{Name: "shared", IPRange: hetznerapi.IPNet(netip.MustParsePrefix("10.9.0.0/16"))})
		w.ok(err)
		w.run("network-unusable network.cidr", "network-unusable network.existing")
	})
}

func TestAnExistingNetworksSubnetsMustFit(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		prefix := netip.MustParsePrefix
		options := hcloud.NetworkCreateOpts{Name: "shared", IPRange: hetznerapi.IPNet(prefix("10.0.0.0/8"))}
		for _, subnet := range []string{"10.1.0.0/24", "10.42.7.0/24"} {
			options.Subnets = append(options.Subnets, hcloud.NetworkSubnet{Type: "cloud", NetworkZone: "eu-central", IPRange: hetznerapi.IPNet(prefix(subnet))})
		}
		_, _, err := w.api.Client().Network.Create(w.Context(), options)
		w.ok(err)
		w.cluster.Network = spec.Network{Existing: "shared", CIDR: prefix("10.0.0.0/8"), Subnet: prefix("10.2.0.0/24")}
		w.cluster.Workers[0].Count, w.cluster.Workers[0].Autoscale = 0, &spec.Autoscale{Max: 3}
		w.run("network-unusable network.subnet", "network-unusable network.pod_cidr")
		w.cluster.Network.Subnet, w.cluster.Network.PodCIDR = prefix("10.1.0.0/24"), prefix("10.50.0.0/16")
		w.run()
	})
}

func TestASoleControlPlanesDiskCannotShrink(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		// It was made as a cx33, with 80 GB, and then resized.
		server := w.server("prod-cp-1")
		_, _, err := w.api.Client().Server.Update(w.Context(), server, hcloud.ServerUpdateOpts{Labels: map[string]string{"hkctl/name": "prod", "hkctl/pool": "cp"}})
		w.ok(err)
		w.cluster.ControlPlanes[0].Type = "cx53"
		w.previous, _ = w.run()
		w.cluster.ControlPlanes[0].Type = "cx43"
		w.run()
		w.cluster.ControlPlanes[0].Type = "cx23"
		w.run("setting-fixed control_planes[0].type")
	})
}

func TestAStrangersNameIsCaughtBeforeAnythingIsBilled(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.server("prod-web-2")
		w.server("prod-web-20")
		w.cluster.Defaults()
		if found := preflight.NewName(w.Context(), w.client, w.cluster, ""); len(found) != 1 || !strings.Contains(found[0].GetMessage(), `"prod-web-2"`) {
			w.Errorf("got %v", found)
		}
	})
}
