package chaos

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// schedule is all that a seed decides.
type schedule struct {
	seed     uint64
	stranger stranger
	rounds   []round
	// finale strikes during the destroy.
	finale []fault
}

// stranger is what else lives in the project.
type stranger string

const (
	nobody    stranger = "nobody"
	bystander stranger = "a server, a volume and a network with names like the cluster's"
	squatter  stranger = "a server that takes the name of the next worker"
	neighbour stranger = "another cluster"
)

// round is one command of the operator's, and the faults that strike meanwhile.
type round struct {
	verb        verb
	file, rival file
	allowDelete bool
	// node chooses among the servers that exist then.
	node     int
	patience time.Duration
	faults   []fault
	// drainsBlocked puts a pod that a disruption budget holds on every node.
	drainsBlocked bool
}

type verb string

const (
	apply    verb = "apply"
	race     verb = "apply twice at once"
	replace  verb = "replace"
	reboot   verb = "reboot"
	invite   verb = "join an external machine"
	dismiss  verb = "remove the external machine"
	blackout verb = "look while Kubernetes is down and the token revoked"
)

// file is what varies in the cluster file.
type file struct {
	controlPlanes, workers       int
	controlPlaneType, workerType string
	// With NAT servers, no node has a public address.
	nats    int
	natType string
	// maxPods restarts k3s, and tier is a label, which does not.
	maxPods, tier             int
	volumes, balancer, public bool
	// external adds a pool of that kind.
	external bool
	// k3s is a channel, and burst adds an autoscaled pool. Only stories set them.
	k3s   string
	burst bool
}

const registryPassword = "the-registry-password"

func (f file) floatingIPs() bool { return f.volumes && f.nats == 0 }

func (f file) yaml(name string) string {
	volumes := "[]"
	if f.volumes {
		volumes = "[{name: data, size: 10G, mount: /var/data}]"
	}
	private, nat := "", ""
	if f.nats > 0 {
		private, nat = ", public_ipv4: false, public_ipv6: false", fmt.Sprintf(", nat: {type: %s, count: %d}", f.natType, f.nats)
	}
	text := fmt.Sprintf(`version: 1
name: %s
control_planes:
  - {name: cp, type: %s, location: fsn1, count: %d%s}
workers:
  - {name: general, type: %s, location: fsn1, count: %d%s, labels: {tier: t%d}, volumes: %s, floating_ip: %t}
k3s: {kubelet_args: [max-pods=%d]}
api: {load_balancer: {enabled: %t}}
network: {private: %t%s}
node: {registries: {registry.example: {username: robot, password: %s}}}
controller: {boot_timeout: 1m}
rollout: {drain_timeout: 30s}
addons: {hcloud-csi: {enabled: false}, metrics-server: {enabled: false}, traefik: {enabled: false}}
`, name, f.controlPlaneType, f.controlPlanes, private, f.workerType, f.workers, private, f.tier, volumes, f.floatingIPs(), f.maxPods, f.balancer, !f.public, nat, registryPassword)
	if f.burst {
		text = strings.Replace(text, "workers:\n", "workers:\n  - {name: burst, type: cx23, location: fsn1, autoscale: {min: 0, max: 3}}\n", 1)
	}
	if f.external {
		text = strings.Replace(text, "workers:\n", fmt.Sprintf("workers:\n  - {name: metal, external: true, labels: {tier: t%d}}\n", f.tier), 1)
	}
	if f.k3s != "" {
		text = strings.Replace(text, "k3s: {", "k3s: {version: "+f.k3s+", ", 1)
	}
	return text
}

type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(limit.Milliseconds())) * time.Millisecond
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func newSchedule(seed uint64) schedule {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := schedule{seed: seed, stranger: oneOf(d, nobody, nobody, nobody, nobody, bystander, bystander, bystander, squatter, squatter, neighbour)}
	current := file{
		controlPlanes: oneOf(d, 1, 1, 3), workers: oneOf(d, 1, 1, 2), controlPlaneType: "cx23", workerType: "cx23", maxPods: 110,
		volumes: d.chance(50), balancer: d.chance(10), public: d.chance(10),
	}
	if seed%5 == 0 {
		current.nats, current.natType, current.balancer, current.public = oneOf(d, 1, 2, 2), "cx23", true, false
	}
	s.rounds = []round{{verb: oneOf(d, apply, apply, apply, apply, race), file: current, rival: current, patience: time.Minute, faults: d.faults(d.IntN(3))}}
	for range 1 + d.IntN(2) {
		r := round{
			verb: oneOf(d, apply, apply, apply, apply, apply, apply, race, race, replace, reboot, blackout),
			file: d.edit(current), rival: d.edit(current), allowDelete: d.chance(80), node: d.IntN(60),
			patience: oneOf(d, 4*time.Second, 20*time.Second, time.Minute), faults: d.faults(1 + d.IntN(3)),
		}
		if r.verb == apply || r.verb == race {
			current = r.file
		}
		s.rounds = append(s.rounds, r)
	}
	for range d.IntN(3) {
		f := oneOf(d, d.apiFault, d.hkctlCrash)()
		if f.at = 0; f.name == "empty-list" {
			f.args[0] = "1" // Destroy has no record to go by, and believes two listings in a row.
		}
		s.finale = append(s.finale, f)
	}
	for i := 1; i < len(s.rounds); i++ {
		if r := &s.rounds[i]; r.verb != blackout && d.chance(35) {
			r.drainsBlocked = true
			// A drain that is blocked lasts long enough to lose its controller.
			if d.chance(70) {
				r.faults = append(r.faults, fault{at: 5*time.Second + d.upTo(20*time.Second), name: oneOf(d, "kill-controller", "reset"), onServer: true, onActive: true})
			}
		}
	}
	s.addExternalMachine()
	return s
}

func (d dice) edit(f file) file {
	// Within one architecture a server is resized, and otherwise replaced.
	other := map[string][]string{"cx23": {"cx33", "cx33", "cax11"}, "cx33": {"cx23", "cax11"}, "cax11": {"cax21", "cx23"}, "cax21": {"cax11", "cx33"}}
	if f.nats > 0 && d.chance(50) {
		f.nats, f.natType = oneOf(d, f.nats, f.nats, 3-f.nats), oneOf(d, "cx23", "cx33", "cax11")
	}
	for range 1 + d.IntN(2) {
		switch d.IntN(14) {
		case 0, 1, 2:
			f.workers = min(f.workers+1, 3)
		case 3, 4, 5:
			f.workers = max(f.workers-1, 0)
		case 6, 7:
			f.controlPlanes = 4 - f.controlPlanes
		case 8, 9:
			f.maxPods++
		case 10:
			f.tier++
		case 11:
			f.workerType = oneOf(d, other[f.workerType]...)
		case 12:
			f.controlPlaneType = other[f.controlPlaneType][0] // A sole control plane cannot be replaced.
		case 13:
			f.balancer = !f.balancer || f.nats > 0
		}
	}
	return f
}

func (s schedule) String() string {
	lines := []string{fmt.Sprintf("seed %d; in the project: %s", s.seed, s.stranger)}
	add := func(line string, faults []fault) {
		lines = append(lines, line)
		for _, f := range faults {
			lines = append(lines, "    "+f.String())
		}
	}
	for _, r := range s.rounds {
		if r.drainsBlocked {
			lines = append(lines, "block every drain")
		}
		switch r.verb {
		case apply:
			add(fmt.Sprintf("apply %+v, allow-delete %t, for %s", r.file, r.allowDelete, r.patience), r.faults)
		case race:
			add(fmt.Sprintf("%s %+v and %+v, allow-delete %t, for %s", r.verb, r.file, r.rival, r.allowDelete, r.patience), r.faults)
		case replace, reboot:
			add(fmt.Sprintf("%s server #%d, for %s", r.verb, r.node, r.patience), r.faults)
		case invite, dismiss:
			add(string(r.verb), r.faults)
		case blackout:
			add(string(r.verb), nil)
		}
	}
	add("heal, converge, destroy", s.finale)
	return strings.Join(lines, "\n")
}
