package labtest

import (
	"fmt"
	"time"

	"github.com/hkctl/hkctl/lab"
)

// HetznerLike returns delays under which, as at Hetzner, a first apply is nearly all waiting for servers.
func HetznerLike() lab.Delays {
	return lab.Delays{Create: 20 * time.Second, Boot: 20 * time.Second, K3sStart: 4 * time.Second}
}

// ShortestPath is what no tool can shorten: one create, one boot, the first k3s, and then the others'.
func ShortestPath(d lab.Delays) time.Duration { return d.Create + d.Boot + 2*d.K3sStart }

// FirstApply is a cluster whose first apply may take Limit times the shortest path.
type FirstApply struct {
	Name, File string
	Limit      float64
}

// FirstApplies returns clusters of three control planes and three workers, one for each way in which servers find the first.
func FirstApplies() []FirstApply {
	file := func(controlPlanes, workers, more string) string {
		return fmt.Sprintf(`version: 1
name: prod
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3%s}
workers:
  - {name: general, type: cx33, location: fsn1, count: 3%s}
%s
`, controlPlanes, workers, more)
	}
	const private, nat = ", public_ipv4: false, public_ipv6: false", "network: {nat: {type: cx23}}\n"
	return []FirstApply{
		{"snapshot", file("", "", ""), 1.1},
		{"no network", file("", "", "network: {private: false}"), 1.1},
		{"stock image", file("", "", "os: ubuntu-24.04"), 1.2},
		{"private workers", file("", private, nat), 1.2},
		{"private", file(private, private, nat+"api: {load_balancer: {enabled: true}}"), 1.2},
	}
}

// OnlyCCM is the line of a cluster file that leaves the CCM as the only add-on.
const OnlyCCM = "addons: {hcloud-csi: {enabled: false}, metrics-server: {enabled: false}, traefik: {enabled: false}}\n"
