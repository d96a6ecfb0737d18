package hetznerapi_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/lab/hetzner"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func withAPI(t *testing.T, options hetzner.Options, test func(*testing.T, *hetzner.API, *hetznerapi.Client)) {
	synctest.Test(t, func(t *testing.T) {
		api := hetzner.New(options)
		defer api.Close()
		test(t, api, hetznerapi.New(hetznerapi.Options{Token: api.Token(), Endpoint: hetzner.Endpoint, Transport: api.Transport()}))
	})
}

func create(t *testing.T, client *hetznerapi.Client, name string) (hcloud.ServerCreateResult, error) {
	result, _, err := client.API.Server.Create(t.Context(), hcloud.ServerCreateOpts{
		Name: name, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"}, Location: &hcloud.Location{Name: "fsn1"},
	})
	return result, hetznerapi.Explain(err, "create server %q", name)
}

func inject(t *testing.T, api *hetzner.API, name string, args ...string) {
	t.Helper()
	if _, err := api.Inject(name, args...); err != nil {
		t.Fatal(err)
	}
}

func TestRetriesFollowTheErrorCode(t *testing.T) {
	for _, c := range []struct {
		method, code string
		requests     int
		fails        bool
	}{
		{http.MethodGet, "server_error", 3, false},
		{http.MethodGet, "timeout", 3, false},
		{http.MethodGet, "rate_limit_exceeded", 3, false},
		{http.MethodGet, "maintenance", 1, true},
		{http.MethodPost, "locked", 3, false},
		{http.MethodPost, "conflict", 3, false},
		{http.MethodPost, "rate_limit_exceeded", 3, false},
		{http.MethodPost, "timeout", 1, true},
		{http.MethodPost, "server_error", 1, true},
		{http.MethodPost, "resource_limit_exceeded", 1, true},
	} {
		t.Run(c.method+" "+c.code, func(t *testing.T) {
			withAPI(t, hetzner.Options{}, func(t *testing.T, api *hetzner.API, client *hetznerapi.Client) {
				api.Fail(hetzner.Failure{Code: c.code, Count: 2})
				var err error
				if c.method == http.MethodGet {
					_, err = client.Servers(t.Context(), "")
				} else {
					_, err = create(t, client, "a")
				}
				if (err != nil) != c.fails || client.Requests() != c.requests {
					t.Errorf("got %v after %d requests, want failure=%v after %d", err, client.Requests(), c.fails, c.requests)
				}
			})
		})
	}
}

func TestErrorsBecomeFindings(t *testing.T) {
	for _, c := range []struct {
		fault []string
		want  finding.Kind
		says  string
	}{
		{[]string{"revoke-token"}, finding.TokenRejected, "revoked"},
		{[]string{"read-only-token"}, finding.TokenReadOnly, "read-only"},
		{[]string{"quota", "0"}, finding.QuotaExceeded, "server_limit"},
		{[]string{"sold-out", "cx23"}, finding.SoldOut, "no capacity"},
		{[]string{"api-error", "maintenance"}, finding.HetznerUnavailable, "maintenance"},
		{[]string{"locked", "always"}, finding.ActionFailed, "another action"},
		{[]string{"rate-limit", "1h"}, finding.RateLimitExhausted, "no room"},
	} {
		t.Run(c.fault[0], func(t *testing.T) {
			withAPI(t, hetzner.Options{}, func(t *testing.T, api *hetzner.API, client *hetznerapi.Client) {
				inject(t, api, c.fault[0], c.fault[1:]...)
				_, err := create(t, client, "a")
				if !finding.In(err).Has(c.want) || !strings.Contains(err.Error(), c.says) || strings.Contains(fmt.Sprint(finding.In(err)), api.Token()) {
					t.Errorf("got %v, want %s saying %q", finding.In(err), c.want.Code, c.says)
				}
			})
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAPostIsRepeatedOnlyIfItWasNeverSent(t *testing.T) {
	for name, c := range map[string]struct {
		transport roundTripper
		requests  int
	}{
		"refused": {func(*http.Request) (*http.Response, error) {
			return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
		}, 4},
		"silent": {func(r *http.Request) (*http.Response, error) { <-r.Context().Done(); return nil, r.Context().Err() }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, start := hetznerapi.New(hetznerapi.Options{Token: "t", Endpoint: hetzner.Endpoint, Transport: c.transport}), time.Now()
				_, err := create(t, client, "a")
				if !finding.In(err).Has(finding.HetznerUnavailable) || client.Requests() != c.requests || time.Since(start) > 30*time.Second {
					t.Errorf("got %v after %d requests and %v", err, client.Requests(), time.Since(start))
				}
			})
		})
	}
}

func TestBudgetKeepsAReserveAndSaysItWaits(t *testing.T) {
	withAPI(t, hetzner.Options{}, func(t *testing.T, api *hetzner.API, _ *hetznerapi.Client) {
		warnings := 0
		client := hetznerapi.New(hetznerapi.Options{Token: api.Token(), Endpoint: hetzner.Endpoint, Transport: api.Transport(), OnWait: func(*hkctlv1.Finding) { warnings++ }})
		lowest, done := 3600, make(chan struct{})
		go func() {
			defer close(done)
			for range 3700 {
				_, reply, err := client.API.SSHKey.List(t.Context(), hcloud.SSHKeyListOpts{})
				if err != nil {
					t.Error(err)
					return
				}
				lowest = min(lowest, reply.Meta.Ratelimit.Remaining)
			}
		}()
		synctest.Wait()
		if !finding.RateLimited.Is(client.Waiting()) {
			t.Errorf("a waiting client says %v", client.Waiting())
		}
		<-done
		if lowest < 350 || warnings != 1 || client.Waiting() != nil {
			t.Errorf("the budget fell to %d, with %d warnings, and now says %v", lowest, warnings, client.Waiting())
		}
	})
}

func TestWaitersShareTheirPolls(t *testing.T) {
	withAPI(t, hetzner.Options{Delays: hetzner.Delays{Create: 30 * time.Second}}, func(t *testing.T, _ *hetzner.API, client *hetznerapi.Client) {
		const servers = 20
		var all sync.WaitGroup
		start := time.Now()
		for i := range servers {
			all.Go(func() {
				result, err := create(t, client, fmt.Sprint("s", i))
				if err == nil {
					err = client.Wait(t.Context(), nil, result.Action)
				}
				if err != nil || time.Since(start) < 30*time.Second {
					t.Errorf("got %v after %v", err, time.Since(start))
				}
			})
		}
		all.Wait()
		if polls := client.Requests() - servers; polls > 12 || time.Since(start) > 36*time.Second {
			t.Errorf("%d polls in %v", polls, time.Since(start))
		}
	})
}

func TestFailedActionsAreSeen(t *testing.T) {
	withAPI(t, hetzner.Options{Delays: hetzner.Delays{Create: 5 * time.Second}}, func(t *testing.T, api *hetzner.API, client *hetznerapi.Client) {
		inject(t, api, "failed-action")
		result, err := create(t, client, "a")
		if err != nil {
			t.Fatal(err)
		}
		if err := hetznerapi.Explain(client.Wait(t.Context(), result.Action), "create"); !finding.In(err).Has(finding.ActionFailed) {
			t.Errorf("Wait: %v", err)
		}
		if failed, err := client.FailedServerActions(t.Context()); err != nil || failed[result.Server.ID].Err == nil {
			t.Errorf("failed: %v, %v", failed, err)
		}
	})
}

func TestPricesAndCatalogue(t *testing.T) {
	withAPI(t, hetzner.Options{}, func(t *testing.T, api *hetzner.API, client *hetznerapi.Client) {
		prices, err := client.Prices(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		// 4.00 for the server, a fifth of that for backups, and 0.50 for its address.
		if got := prices.Server(hetznerdata.Placed{Type: "cx23", Location: "fsn1"}, true, true).Cents(); got != 530 || prices.Currency != "EUR" {
			t.Errorf("got %d cents of %s", got, prices.Currency)
		}
		inject(t, api, "sold-out", "cx33", "fsn1")
		catalogue, err := client.Catalogue(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(catalogue.Alternatives("cx33", "fsn1", time.Now()), "\n")
		if !strings.Contains(got, "in fsn1: cpx32,") || !strings.Contains(got, "cx33 can be ordered in: hel1, nbg1") {
			t.Errorf("alternatives:\n%s", got)
		}
	})
}
