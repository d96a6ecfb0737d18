package memhost_test

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/proto/layout"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRefusesToStopAUnitThatHasNoFile(t *testing.T) {
	if memhost.New().Host().Systemd.Stop(t.Context(), "absent.service") == nil {
		t.Error("it was stopped")
	}
}

func TestSkipsAUnitUntilItsVolumeIsMounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const unit, dir = "a.service", "/var/100% full"
		m := memhost.New()
		m.WriteFile(layout.UnitDir+"/"+unit, []byte("[Unit]\nConditionPathIsMountPoint=/var/100%% full\n[Service]\nExecStart=/bin/a\n"), 0o644)
		m.AddDevice("/dev/a", "ext4")
		must(t, m.Host().Files.MkdirAll(dir, 0o755))
		m.Enable(unit)
		m.Boot()
		defer m.Shutdown()
		synctest.Wait()
		if m.Starts(unit) != 0 {
			t.Fatal("it started over the bare folder")
		}
		_, err := m.Host().Commands.Run(t.Context(), host.Command{Argv: []string{"mount", "/dev/a", dir}})
		must(t, err)
		must(t, m.Host().Systemd.Start(t.Context(), unit))
		synctest.Wait()
		if m.Starts(unit) != 1 {
			t.Error("it did not start over the volume")
		}
	})
}

func TestARouteNeedsANeighbourAndReplacesItsLike(t *testing.T) {
	m := memhost.New()
	m.AddInterface(host.Interface{Name: "eth0", Up: true})
	m.AddInterface(host.Interface{Name: "eth1", Up: true})
	network, everywhere := m.Host().Network, netip.MustParsePrefix("0.0.0.0/0")
	link := host.Route{To: netip.MustParsePrefix("10.0.0.0/24"), Interface: "eth0"}
	via := func(gateway, card string) host.Route {
		return host.Route{To: everywhere, Gateway: netip.MustParseAddr(gateway), Interface: card}
	}
	must(t, network.AddRoute(link))
	if network.AddRoute(via("10.0.0.1", "eth1")) == nil {
		t.Error("another interface's neighbour was taken as a gateway")
	}
	must(t, network.AddRoute(via("10.0.0.1", "eth0")))
	must(t, network.AddRoute(via("10.0.0.2", "eth0")))
	if got, _ := network.Routes(); !slices.Equal(got, []host.Route{link, via("10.0.0.2", "eth0")}) {
		t.Errorf("the routes are %v", got)
	}
}
