package virtual

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/sim"
)

func (w world) primaryIP(address string) *hcloud.PrimaryIP {
	w.t.Helper()
	ip, _, err := w.API.Client().PrimaryIP.GetByIP(w.t.Context(), address)
	if ip == nil {
		w.t.Fatalf("no primary IP %s: %v", address, err)
	}
	return ip
}

// controlPlaneIPs lists the primary IPs that no worker has, each with its ID, since Hetzner gives addresses out again.
func (w world) controlPlaneIPs() (lines []string) {
	w.t.Helper()
	all, err := w.API.Client().PrimaryIP.All(w.t.Context())
	if err != nil {
		w.t.Fatal(err)
	}
	for _, ip := range all {
		if server, assigned := w.API.Server(fmt.Sprint(ip.AssigneeID)); !strings.Contains(server.Name, "general") {
			lines = append(lines, fmt.Sprint(ip.ID, " ", ip.IP, " assigned: ", assigned))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestControlPlanesKeepTheirPublicAddresses(t *testing.T) {
	for _, network := range []string{"network: {private: true}", "network: {private: false}"} {
		t.Run(network, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(3, 1, network))
				before := w.controlPlaneIPs()
				check := func(members ...string) {
					w.t.Helper()
					w.awaitReady()
					w.expectMembers(members...)
					w.expect("addresses", w.controlPlaneIPs(), before...)
					w.Must("plan", "--exit-code")
				}
				w.throughout("etcd has its quorum", w.hasQuorum, func() {
					w.Must("node", "replace", "prod-cp-1", "--yes")
					check("prod-cp-2", "prod-cp-3", "prod-cp-4")

					w.Fault("delete-server", "prod-cp-2")
					time.Sleep(time.Minute)
					if cost := decode[hetznerPlan](w, w.Must("plan", "-o", "json")).Cost; cost.After-cost.Before != 400 {
						w.t.Errorf("only the server is new, and the cost is %+v", cost)
					}
					w.Must("apply", "--yes")
					check("prod-cp-3", "prod-cp-4", "prod-cp-5")

					w.Fault("power-off", "prod-cp-3")
					time.Sleep(2 * time.Minute)
					w.Must("node", "replace", "prod-cp-3", "--yes")
					check("prod-cp-4", "prod-cp-5", "prod-cp-6")
				})
				w.Must("destroy", "--yes")
				w.expect("addresses", w.controlPlaneIPs())
			})
		})
	}
}

func TestControlPlaneStaysIfItsReplacementIsSoldOut(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		w.Fault("sold-out-unlisted", "cx23")
		w.fails(1, "sold-out", "node", "replace", "prod-cp-2", "--yes")
		time.Sleep(time.Minute)
		w.expectMembers("prod-cp-1", "prod-cp-2", "prod-cp-3")
	})
}

func TestPublicAddressesPassOnThoughTheControllerIsKilled(t *testing.T) {
	for _, action := range []string{"/servers", "/assign", "/apply_to_resources", "/poweron"} {
		t.Run(action[1:], func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(cluster(3, 0))
				before := w.controlPlaneIPs()
				var killed atomic.Bool
				w.Sim().SetTap(func(write sim.Write, do func() error) error {
					err := do()
					if write.Request != nil && strings.HasSuffix(write.Request.URL.Path, action) && !killed.Swap(true) {
						write.Kill()
					}
					return err
				})
				w.Must("node", "replace", "prod-cp-2", "--yes")
				w.awaitReady()
				if w.expect("addresses", w.controlPlaneIPs(), before...); !killed.Load() {
					w.t.Error("no controller was killed")
				}
				w.Must("plan", "--exit-code")
			})
		})
	}
}

func TestReleasedPublicAddressesAreLosses(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		first := w.controlPlaneIPs()
		moved := strings.Replace(cluster(3, 1), "fsn1", "nbg1", 1) + "ingress: {load_balancer: {location: fsn1}}\n"
		w.expectLossesOf(moved, slices.Concat(slices.Repeat([]string{"primary-ip"}, 6), slices.Repeat([]string{"server"}, 3))...)
		w.Apply(moved, "--allow-delete")
		if now := w.controlPlaneIPs(); len(now) != 6 || slices.Contains(now, first[0]) {
			w.t.Errorf("the addresses were %v, and are %v", first, now)
		}

		// One that is protected stays, and is named.
		kept := w.primaryIP(w.status().Node("prod-cp-6").PublicIP)
		if _, _, err := w.API.Client().PrimaryIP.ChangeProtection(w.t.Context(), hcloud.PrimaryIPChangeProtectionOpts{ID: kept.ID, Delete: true}); err != nil {
			w.t.Fatal(err)
		}
		shrunk := strings.Replace(moved, "count: 3", "count: 1", 1)
		w.expectLossesOf(shrunk, "primary-ip", "primary-ip", "primary-ip", "server", "server")
		w.Apply(shrunk, "--allow-delete")
		f, _ := w.status().Find("address-unused")
		if w.expectText(f.Message+f.Fix, []string{kept.IP.String(), "0.50", fmt.Sprint("hcloud primary-ip delete ", kept.ID)}, nil); len(w.controlPlaneIPs()) != 3 {
			w.t.Errorf("left: %v", w.controlPlaneIPs())
		}
		w.Apply(moved)
		w.expect("address", []string{w.status().Node("prod-cp-7").PublicIP}, kept.IP.String())
	})
}

func TestAddressThatTheUserKeptIsNamedAndNeverDeleted(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2))
		ip := w.primaryIP(w.status().Node("prod-general-2").PublicIP)
		if _, _, err := w.API.Client().PrimaryIP.Update(w.t.Context(), ip, hcloud.PrimaryIPUpdateOpts{AutoDelete: new(false)}); err != nil {
			w.t.Fatal(err)
		}
		w.Apply(cluster(1, 1), "--allow-delete")
		f, _ := w.status().Find("address-unused")
		w.expectText(f.Message, []string{ip.IP.String()}, nil)
		w.Must("destroy", "--yes")
		w.expect("addresses", w.controlPlaneIPs(), fmt.Sprint(ip.ID, " ", ip.IP, " assigned: false"))
	})
}

func TestNATServersKeepTheirPublicAddresses(t *testing.T) {
	inWorld(t, func(w world) {
		inOnePlace := func(nat string) string { return strings.Replace(behindNAT(1, nat), "[fsn1, nbg1, hel1]", "[nbg1]", 1) }
		w.Apply(inOnePlace("{type: cx23}"))
		before := w.controlPlaneIPs()
		w.Must("node", "replace", "prod-nat-1", "--yes")
		w.awaitReady()
		w.expect("addresses", w.controlPlaneIPs(), before...)

		// Only a move to another location gives one up.
		w.Apply(inOnePlace("{type: cx23, count: 2}"))
		spread := inOnePlace("{type: cx23, count: 2, standby_location: hel1}")
		w.expectLossesOf(spread, "primary-ip", "primary-ip", "server")
		w.Apply(spread, "--allow-delete")
		w.Must("plan", "--exit-code")
		if now := w.controlPlaneIPs(); len(now) != 4 || !slices.Equal(now[:2], before) {
			w.t.Errorf("the addresses were %v, and are %v", before, now)
		}
	})
}
