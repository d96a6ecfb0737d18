package hetzner_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/hetzner"
)

func TestFaultsFailACreateUntilHealed(t *testing.T) {
	for code, fault := range map[hcloud.ErrorCode][]string{
		"resource_unavailable":    {"sold-out", "cx23", "fsn1"},
		"resource_limit_exceeded": {"quota", "0"},
		"rate_limit_exceeded":     {"rate-limit", "1h"},
		"unauthorized":            {"revoke-token"},
		"forbidden":               {"read-only-token"},
		"server_error":            {"server-error", "always"},
		"locked":                  {"locked"},
		"conflict":                {"conflict"},
		"maintenance":             {"api-error", "maintenance", "1", "/servers"},
	} {
		t.Run(fault[0], func(t *testing.T) {
			p := newProject(t, hetzner.Options{})
			p.inject(fault[0], fault[1:]...)
			p.refused(code, errOf(p.Server.Create(t.Context(), order("a"))))
			p.api.Heal()
			p.server("a")
		})
	}
}

func TestStockIsListedUnlessTheShortageIsHidden(t *testing.T) {
	for fault, listed := range map[string]bool{"sold-out": false, "sold-out-unlisted": true} {
		p := newProject(t, hetzner.Options{})
		p.inject(fault, "cx23", "fsn1")
		if got := ok(p.ServerType.GetByName(t.Context(), "cx23")).Locations[0].Available; got != listed {
			t.Errorf("%s: listed as available: %v", fault, got)
		}
		p.refused(hcloud.ErrorCodeResourceUnavailable, errOf(p.Server.Create(t.Context(), order("a"))))
		p.server("a", func(o *hcloud.ServerCreateOpts) { o.Location.Name = "nbg1" })
	}
}

func TestCreateThatTimedOutHappened(t *testing.T) {
	p := newProject(t, hetzner.Options{})
	p.inject("create-timeout")
	p.refused(hcloud.ErrorCodeTimeout, errOf(p.Server.Create(t.Context(), order("a"))))
	p.refused(hcloud.ErrorCodeUniquenessError, errOf(p.Server.Create(t.Context(), order("a"))))
}

func TestListingsCanMissServers(t *testing.T) {
	p := newProject(t, hetzner.Options{})
	p.server("a")
	p.server("b")
	p.inject("empty-list")
	p.inject("shifting-list")
	for _, want := range []int{0, 1, 2} {
		if got := len(ok(p.Server.List(t.Context(), hcloud.ServerListOpts{}))); got != want {
			t.Errorf("listed %d servers, want %d", got, want)
		}
	}
}

func TestAcceptedCreateCanStillFail(t *testing.T) {
	p := newProject(t, hetzner.Options{})
	p.inject("failed-action")
	made := ok(p.Server.Create(t.Context(), order("a")))
	if p.Action.WaitFor(t.Context(), made.Action) == nil || p.Action.WaitFor(t.Context(), made.NextActions...) == nil {
		t.Error("the create action, or the start after it, succeeded")
	}
	p.inject("stays-off")
	if s := p.server("b"); s.Status != hcloud.ServerStatusOff {
		t.Errorf("status %s, want off", s.Status)
	}
}

func TestTokensSeeOneProject(t *testing.T) {
	p := newProject(t, hetzner.Options{})
	s := p.server("a")
	p.inject("revoke-token")
	for fault, sees := range map[string]bool{"second-token": true, "other-project-token": false} {
		if got := ok(clientOf(p.inject(fault), p.api.Transport()).Server.GetByID(t.Context(), s.ID)) != nil; got != sees {
			t.Errorf("%s sees the server: %v", fault, got)
		}
	}
}

func TestRateLimitRefillsOneASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProject(t, hetzner.Options{})
		ask := func() (*hcloud.Response, error) {
			_, response, err := p.Location.GetByID(t.Context(), 1)
			return response, err
		}
		for range 3600 {
			p.check(last(ask()))
		}
		response, err := ask()
		p.refused(hcloud.ErrorCodeRateLimitExceeded, err)
		if limit := response.Meta.Ratelimit; limit.Limit != 3600 || limit.Remaining != 0 || time.Until(limit.Reset) < time.Hour {
			t.Errorf("the headers say %+v, want a full refill in an hour", limit)
		}
		time.Sleep(time.Second)
		p.check(last(ask()))
		p.refused(hcloud.ErrorCodeRateLimitExceeded, last(ask()))
	})
}

func TestStatsLeaveOutTheLabsOwnClients(t *testing.T) {
	p := newProject(t, hetzner.Options{})
	ok(p.Server.Create(t.Context(), order("a")))
	ok(p.Server.GetByName(t.Context(), "a"))
	ok(p.api.Client().Server.Create(t.Context(), order("b")))
	ok(p.api.Client(hcloud.WithApplication("hcloud-cloud-controller", "1")).Server.GetByName(t.Context(), "a"))
	if got, want := p.api.Stats(), (hetzner.Stats{Requests: 2, Writes: 1, ServersCreated: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadFaultArgumentsAreRefused(t *testing.T) {
	p := newProject(t, hetzner.Options{})
	for _, args := range [][]string{
		{"nonsense"}, {"sold-out"}, {"sold-out", "cx22"}, {"sold-out", "cx23", "ash"}, {"quota", "few"}, {"locked", "0"},
		{"rate-limit", "soon"}, {"revoke-token", "now"}, {"power-off", "nobody"},
	} {
		if _, err := p.api.Inject(args[0], args[1:]...); err == nil {
			t.Errorf("%v was accepted", args)
		}
	}
}
