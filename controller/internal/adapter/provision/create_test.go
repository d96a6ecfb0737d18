package provision_test

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// burst orders servers from..to at once, and counts them by "type location" or by finding.
func (w *world) burst(pool string, from, to int) (outcomes map[string]int, requests int) {
	outcomes, requests = map[string]int{}, w.client.Requests()
	var mu sync.Mutex
	var all sync.WaitGroup
	for n := from; n <= to; n++ {
		all.Go(func() {
			order := w.order(pool, n)
			server, err := w.creator.CreateServer(w.Context(), order)
			mu.Lock()
			defer mu.Unlock()
			if found := finding.In(err); err == nil {
				outcomes[server.GetType()+" "+server.GetLocation()]++
			} else if len(found) == 1 && found[0].GetNode() == order.Name {
				outcomes[found[0].GetCode()]++
			} else {
				w.Errorf("%s: %v %v", order.Name, err, found)
			}
		})
	}
	all.Wait()
	return outcomes, w.client.Requests() - requests
}

func (w *world) expect(got, want map[string]int) {
	w.Helper()
	if !maps.Equal(got, want) {
		w.Errorf("got %v, want %v", got, want)
	}
}

func TestHundredsOfServersCostOneRequestEach(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.Network.Private = spec.Off
		w.ensure()
		start := time.Now()
		got, requests := w.burst("web", 1, 305)
		w.expect(got, map[string]int{"cx33 fsn1": 305})
		// One for each server and each group of ten, and three listings.
		if requests != 305+31+3 || w.count("placement_group") != 31 || time.Since(start) > 3*time.Second {
			w.Errorf("%d requests and %d groups in %v", requests, w.count("placement_group"), time.Since(start))
		}
		settle()
		w.connect(w.api.Token())
		got, _ = w.burst("web", 306, 311)
		w.expect(got, map[string]int{"cx33 fsn1": 6})
		if w.count("placement_group") != 32 {
			w.Errorf("%d groups after a restart, want the 31st filled first", w.count("placement_group"))
		}
	})
}

func TestWorkersGoOnWhenNoMoreGroupsAreAllowed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		w.inject("quota", "1", "placement_group")
		got, _ := w.burst("web", 1, 25)
		w.expect(got, map[string]int{"cx33 fsn1": 25})
		got, _ = w.burst("cp", 1, 1)
		w.expect(got, map[string]int{finding.QuotaExceeded.Code: 1})
	})
}

func TestControlPlanesAreSpreadAndStaySo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		got, _ := w.burst("cp", 1, 3)
		w.expect(got, map[string]int{"cx23 fsn1": 1, "cx23 nbg1": 1, "cx23 hel1": 1})
		settle()
		order := w.order("cp", 4)
		order.Siblings = map[string]string{"prod-cp-1": "fsn1", "prod-cp-3": "hel1"}
		if server, err := w.creator.CreateServer(w.Context(), order); err != nil || server.GetLocation() != "nbg1" {
			w.Errorf("the replacement: %v, %v", server, err)
		}
	})
}

func TestSoldOutUsesFallbacksInOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.Workers[0].Fallback = []spec.Placement{{Type: "cx22"}, {Location: "nbg1"}, {Type: "cax21"}, {Type: "cpx32"}}
		w.ensure()
		w.inject("sold-out-unlisted", "cx33")
		got, requests := w.burst("web", 1, 40)
		w.expect(got, map[string]int{"cax21 fsn1": 40})
		if requests > 40+4+3+2 {
			w.Errorf("%d requests, want each refusal met once", requests)
		}
		if _, requests = w.burst("web", 41, 41); requests > 2 {
			w.Errorf("%d requests, want what was sold out remembered", requests)
		}
	})
}

func TestSoldOutListsWhatCanBeOrderedAndResumes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		w.inject("sold-out-unlisted", "cx33", "fsn1")
		_, err := w.creator.CreateServer(w.Context(), w.order("web", 1))
		if evidence := strings.Join(w.refused(err, finding.SoldOut).GetEvidence(), "\n"); !strings.Contains(evidence, "cpx32") || !strings.Contains(evidence, "nbg1") {
			w.Errorf("evidence: %s", evidence)
		}
		if _, requests := w.burst("web", 1, 50); requests > 5 {
			w.Errorf("%d requests to learn that a burst is sold out", requests)
		}
		w.api.Heal()
		got, _ := w.burst("web", 1, 1)
		w.expect(got, map[string]int{"cx33 fsn1": 1})
	})
}

func TestQuotaStopsABurstAndResumes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.Network.Private, w.cluster.Workers[0].PlacementGroup = spec.Off, spec.Off
		w.ensure()
		w.inject("quota", "5")
		got, requests := w.burst("web", 1, 300)
		w.expect(got, map[string]int{"cx33 fsn1": 5, finding.QuotaExceeded.Code: 295})
		if requests > 120 {
			w.Errorf("%d requests, want the refusal shared", requests)
		}
		w.api.Heal()
		got, _ = w.burst("web", 1, 300)
		w.expect(got, map[string]int{"cx33 fsn1": 300})
		if created := w.api.Stats().ServersCreated; created != 300 {
			w.Errorf("%d servers were created", created)
		}
	})
}

func TestAnEarlierAttemptIsAdopted(t *testing.T) {
	for _, then := range [][]string{{"empty-list", "1"}, {"quota", "1"}, {"sold-out", "cx33"}} {
		t.Run(then[0], func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.ensure()
				w.inject("create-timeout")
				first := w.node("web", 1)
				w.inject(then[0], then[1:]...)
				if again := w.node("web", 1); again.GetServer().GetId() != first.GetServer().GetId() || w.api.Stats().ServersCreated != 1 {
					w.Errorf("%d servers were created", w.api.Stats().ServersCreated)
				}
			})
		})
	}
}

func TestAStrangersServerIsNeverAdopted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		w.stranger("prod-web-1", map[string]string{"hkctl/cluster": "another", "hkctl/pool": "web"})
		stranger := w.stranger("prod-web-2", nil)
		got, _ := w.burst("web", 1, 2)
		w.expect(got, map[string]int{finding.NameTaken.Code: 2})
		w.withoutWrites(func() {
			node := &hkctlv1.NodeRecord{Name: stranger.Name, Pool: "web"}
			_, err := provision.EnsureServer(w.Context(), w.client, w.cluster, clusterID, w.infrastructure, node, hetznerapi.ServerOf(stranger), provision.Tenancy{}, w.approved())
			w.refused(err, finding.NameTaken)
		})
	})
}

func TestListingFindsOurAutoscaledServersOnly(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.Workers = append(w.cluster.Workers, spec.Pool{Name: "burst", Type: "cx23", Location: "fsn1", Autoscale: &spec.Autoscale{Max: 3}})
		w.ensure()
		w.node("web", 1)
		for i, group := range []string{"prod-burst-01234567", "prod-removed-01234567-2", "prod-burst-ffffffff", "prod-burst", "test-burst-01234567", "prod-burst-01234567-x", "prod-01234567"} {
			w.stranger(fmt.Sprint("auto-", i), map[string]string{"hcloud/node-group": group})
		}
		settle()
		servers, err := provision.ListServers(w.Context(), w.client, w.cluster, clusterID)
		w.ok(err)
		got := map[string]int{}
		for _, server := range servers {
			got[server.Name]++
		}
		w.expect(got, map[string]int{"prod-web-1": 1, "auto-0": 1, "auto-1": 1})

		w.ensureServer(&hkctlv1.NodeRecord{Name: "auto-0", Pool: "burst", Server: servers[1].Server})
		if labels := w.server(servers[1].GetId()).Labels; labels["hkctl/cluster"] != clusterID || labels["hcloud/node-group"] != "prod-burst-01234567" {
			w.Errorf("labels: %v", labels)
		}
	})
}
