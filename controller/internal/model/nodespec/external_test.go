package nodespec

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func withMetal(t *testing.T, change func(*spec.Cluster)) *hkctlv1.Record {
	cluster := twoPools()
	cluster.Workers = append(cluster.Workers, spec.Pool{Name: "metal", External: true})
	change(cluster)
	r := founded(fresh(t, cluster))
	r.Nodes["db"] = &hkctlv1.NodeRecord{
		Name: "db", Pool: "metal", Role: hkctlv1.Role_ROLE_WORKER, Revision: 1, External: &hkctlv1.ExternalMachine{Id: -1, RobotNumber: 321},
		Server: &hkctlv1.Server{Arch: hkctlv1.Arch_ARCH_AMD64, PublicIpv4: "198.51.100.7", PrivateIp: "10.0.255.2"},
	}
	return r
}

func onVSwitch(c *spec.Cluster) { c.Network.VSwitch = &spec.VSwitch{ID: 1, VLAN: 4000} }

func TestAnExternalNodeWaitsForTheCCMOnlyIfRobotKnowsIt(t *testing.T) {
	plain := file(stateOf(t, withMetal(t, onVSwitch), "db"), layout.K3sConfig)
	if !strings.Contains(plain, "provider-id=hkctl://db") || strings.Contains(plain, "cloud-provider") || !strings.Contains(plain, "is-root-server=true") {
		t.Errorf("with no credentials:\n%s", plain)
	}
	state := stateOf(t, withMetal(t, func(c *spec.Cluster) {
		onVSwitch(c)
		c.Robot = &spec.Robot{User: spec.Literal("robot-user"), Password: spec.Literal("robot-password")}
	}), "db")
	if known := file(state, layout.K3sConfig); !strings.Contains(known, "provider-id=hrobot://321") || !strings.Contains(known, "cloud-provider=external") {
		t.Errorf("with credentials:\n%s", known)
	}
	if strings.Contains(state.String(), "robot-password") {
		t.Error("the machine is given Robot's password")
	}
}

func TestFlannelFitsAVSwitchOnEveryNode(t *testing.T) {
	for backend, encrypted := range map[string]bool{"vxlan": false, "wireguard": true} {
		r := withMetal(t, func(c *spec.Cluster) { onVSwitch(c); c.Network.Encryption = encrypted })
		for name := range r.GetNodes() {
			var got struct {
				Network string
				Backend struct {
					Type string
					MTU  int
				}
			}
			state := stateOf(t, r, name)
			err := json.Unmarshal([]byte(file(state, flannelConfig)), &got)
			if err != nil || got.Network != "10.42.0.0/16" || got.Backend.Type != backend || got.Backend.MTU != 1400 || !strings.Contains(file(state, layout.K3sConfig), flannelConfig) {
				t.Errorf("%s: %+v, %v", name, got, err)
			}
		}
	}
}

func TestAnExternalMachineGuardsItsPublicInterfaceInEveryNetwork(t *testing.T) {
	office := netip.MustParsePrefix("192.0.2.0/24")
	for _, cni := range []spec.CNI{spec.Flannel, spec.Cilium, spec.Calico, spec.NoCNI} {
		for _, network := range []func(*spec.Cluster){
			onVSwitch, func(c *spec.Cluster) { c.Network.Private = spec.Off }, func(c *spec.Cluster) { onVSwitch(c); c.Network.Existing = "shared" },
		} {
			r := withMetal(t, func(c *spec.Cluster) {
				network(c)
				c.Network.CNI, c.Firewall.Rules = cni, []spec.FirewallRule{{Port: "8000-30010", CIDRs: []netip.Prefix{office}}}
			})
			guard, n := stateOf(t, r, "db").GetNetwork().GetFirewall(), viewOf(t, r).Spec.Network
			sources := func(udp bool, port uint32) (all []string, guarded bool) {
				for _, p := range guard.GetPorts() {
					if p.GetUdp() == udp && p.GetFirst() <= port && port <= p.GetLast() && p.GetBeforeNat() == (port/1000 == 30) {
						all, guarded = append(all, p.GetSources()...), true
					}
				}
				return all, guarded
			}
			tunnel := map[spec.CNI]uint32{spec.Flannel: 8472, spec.Cilium: 8472, spec.Calico: 4789, spec.NoCNI: 4789}[cni]
			for port, udp := range map[uint32]bool{10250: false, tunnel: true, 30011: false, 30005: true} {
				if open, guarded := sources(udp, port); !guarded || len(open) > 0 {
					t.Errorf("%+v: port %d: guarded %v, open to %v", n, port, guarded, open)
				}
			}
			if open, _ := sources(false, 30010); !slices.Equal(open, []string{office.String()}) {
				t.Errorf("%+v: the file's rule opens its NodePort to %v", n, open)
			}
			if _, ssh := sources(false, 22); ssh || guard.GetOnPrivateInterface() || guard.GetAlsoOnVlan() != (n.Existing != "") {
				t.Errorf("%+v: %v", n, guard)
			}
		}
	}
}
