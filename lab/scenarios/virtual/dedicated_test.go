package virtual

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/proto/layout"
)

const (
	metalPool = "  - {name: metal, external: true}"
	onVSwitch = "network: {vswitch: {id: 43210, vlan: 4000}}"
	withRobot = "robot: {user: {env: ROBOT_USER}, password: {env: ROBOT_PASSWORD}}"
)

func (w world) ownNetwork() *hcloud.Network {
	w.t.Helper()
	network, _, err := w.API.Client().Network.GetByName(w.t.Context(), "prod")
	if network == nil {
		w.t.Fatalf("no network: %v", err)
	}
	return network
}

func (w world) expectSubnets(want ...string) {
	w.t.Helper()
	var got []string
	for _, subnet := range w.ownNetwork().Subnets {
		got = append(got, string(subnet.Type)+" "+subnet.IPRange.String())
	}
	w.expect("subnets", got, want...)
}

func (w world) ipTargets() (addresses []string) {
	w.t.Helper()
	balancers, err := w.API.Client().LoadBalancer.All(w.t.Context())
	if err != nil {
		w.t.Fatal(err)
	}
	for _, balancer := range balancers {
		for _, target := range balancer.Targets {
			if target.IP != nil {
				addresses = append(addresses, target.IP.IP)
			}
		}
	}
	return addresses
}

// expectNodeOutlivesPowerOff covers many rounds of the CCM, which deletes a silent Node whose server it cannot find.
func (w world) expectNodeOutlivesPowerOff(name string) {
	w.t.Helper()
	created := w.kubeNode(name).Created
	w.Fault("power-off", name)
	time.Sleep(5 * time.Minute)
	if node := w.kubeNode(name); node.Ready || !node.Created.Equal(created) {
		w.t.Errorf("%s: %+v", name, node)
	}
}

func TestAMachineJoinsAPrivateNetworkThroughAVSwitch(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.expectSubnets("cloud 10.0.0.0/17")
		file := cluster(1, 1, metalPool, onVSwitch)
		w.WriteFile("cluster.yaml", file)
		w.expectText(w.Must("plan"), []string{"10.0.255.0/24", "joins vSwitch 43210"}, nil)
		w.Apply(file)
		w.expectSubnets("cloud 10.0.0.0/17", "vswitch 10.0.255.0/24")

		w.joinMetal("db-1")
		w.joinMetal("db-2")
		card, _ := w.machineOf("db-2").VLAN(4000)
		if card.MTU != 1400 || !slices.Contains(card.Addresses, netip.MustParsePrefix("10.0.255.3/24")) {
			w.t.Errorf("the VLAN interface: %+v", card)
		}
		w.expectText(w.machineOf("db-1").AllRules(), []string{`iifname != "eno1"`, "udp dport 8472 drop", "tcp dport 10250 drop", "tcp dport 30000-32767 drop"}, nil)
		w.expect("IP targets", w.ipTargets())

		w.WriteFile("cluster.yaml", strings.Replace(file, "43210", "43211", 1))
		w.fails(2, "setting-fixed", "plan")
		w.WriteFile("cluster.yaml", file+"firewall: {controller_sources: [127.100.0.2/32]}\n")
		w.expectText(w.fails(2, "firewall-lockout", "plan").Message, []string{"dials the controller"}, nil)
		w.WriteFile("cluster.yaml", file)
		w.fails(2, "node-reset-refused", "node", "reset", "db-1", "--yes")

		w.expectNodeOutlivesPowerOff("db-1")
		w.Fault("power-on", "db-1")
		w.awaitReady()
		w.expect("requests to Robot", w.Robot.Requests())

		w.Apply(cluster(1, 1, onVSwitch), "--allow-delete")
		w.Apply(cluster(1, 1))
		w.expectSubnets("cloud 10.0.0.0/17")
	})
}

func TestANetworkGrowsForAVSwitch(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		const grown = "network: {cidr: 10.0.0.0/15, subnet: 10.0.0.0/16"
		w.WriteFile("cluster.yaml", cluster(1, 1, grown+"}"))
		w.fails(2, "setting-fixed", "plan")
		w.Apply(cluster(1, 1, metalPool, grown+", vswitch: {id: 43210, vlan: 4000}}"))
		w.expectSubnets("cloud 10.0.0.0/17", "vswitch 10.1.255.0/24")
		w.joinMetal("db-1")
		w.Must("destroy", "--yes")
		w.expect("resources", w.API.Resources())
	})
}

func TestRobotGivesTargetsAndResets(t *testing.T) {
	for name, network := range map[string]string{"public": publicOnly, "vSwitch": onVSwitch} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				file := cluster(1, 1, metalPool, network, withRobot)
				w.WriteFile("cluster.yaml", file)
				w.expectText(w.fails(2, "robot-refused", "plan").Message, []string{"lists no server"}, nil)
				server, err := w.CreateMachine(w.t.Context(), "db-1")
				if err != nil {
					w.t.Fatal(err)
				}
				w.Apply(file)
				w.expectTurnedAway(w.invite("db-1"), "is for Robot's server")
				w.joinMetal("db-1")
				if node := w.kubeNode("db-1"); node.ProviderID != "hrobot://100" || node.Labels["instance.hetzner.cloud/provided-by"] != "robot" {
					w.t.Errorf("%+v", node)
				}
				target := server.PublicIPv4.String()
				if network == onVSwitch {
					target = "10.0.255.2"
				} else {
					balancer := decode[struct{ Endpoints struct{ Ingress []string } }](w, w.Must("status", "-o", "json")).Endpoints.Ingress[0]
					w.expectText(w.machineOf("db-1").AllRules(), []string{"ip saddr " + balancer + "/32 tcp dport 30000-32767 accept"}, nil)
				}
				w.Eventually("the load balancer targets db-1", func() bool { return slices.Equal(w.ipTargets(), []string{target}) })

				// A machine that Robot lists under another name is not handed to the CCM, which would delete its Node.
				other, err := w.CreateMachine(w.t.Context(), "db-2")
				if err != nil {
					w.t.Fatal(err)
				}
				w.Robot.Rename(int(other.ID), "other")
				w.expectText(w.Hkctl(w.t.Context(), "node", "invite", "metal", "db-2").Stderr, []string{"Robot has no server named db-2"}, nil)
				w.joinMetal("db-2")
				w.expectNodeOutlivesPowerOff("db-2")
				w.Fault("power-on", "db-2")

				w.expectNodeOutlivesPowerOff("db-1")
				w.expectText(w.Must("node", "reset", "db-1", "--yes"), []string{"was off"}, nil)
				w.awaitReady()
				boot := w.kubeNode("db-1").BootID
				w.expectText(w.Must("node", "reset", "db-1", "--yes"), []string{"was reset"}, nil)
				w.Eventually("db-1 has booted again", func() bool { return w.kubeNode("db-1").BootID != boot && w.status().Ready })
				for _, request := range w.Robot.Requests() {
					if !strings.HasPrefix(request, "GET ") && request != "POST /robot/reset/100" {
						w.t.Errorf("Robot was sent %s", request)
					}
				}
				config, _ := w.machineOf("db-1").ReadFile(layout.K3sConfig)
				w.expectText(w.Must("events")+w.Must("config", "export")+w.bundle()+string(config), nil, []string{w.Robot.Password})

				w.Overrides["ROBOT_PASSWORD"] = "not the password"
				w.expectText(w.fails(2, "robot-refused", "plan").Fix, []string{"web service user"}, nil)

				w.Apply(cluster(1, 1, metalPool, network))
				w.expectText(w.fails(2, "node-reset-refused", "node", "reset", "db-1", "--yes").Fix, []string{"its provider"}, nil)
				w.Eventually("no dedicated server is a target", func() bool { return len(w.ipTargets()) == 0 })
			})
		})
	}
}
