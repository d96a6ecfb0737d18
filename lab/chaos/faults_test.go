package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/machine"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// fault is one thing that goes wrong.
type fault struct {
	// at counts from the start of the round, and lasts is 0 for a fault that needs no healing.
	at, lasts time.Duration
	// name and args are those of hk-lab fault, unless crash is set.
	name string
	args []string
	// onServer puts a server's name first: the active controller's, or else the one that server chooses.
	onServer, onActive bool
	server             int
	// onExternal puts the external machine's name first.
	onExternal bool
	crash      *crash
}

// crash kills a program at one of its writes.
type crash struct {
	at writeKind
	// skip is how many such writes pass first.
	skip        int
	afterEffect bool
}

type writeKind string

const (
	hkctlToHetzner         writeKind = "hkctl to Hetzner"
	hkctlToController      writeKind = "hkctl to a controller"
	controllerToDisk       writeKind = "a controller to its disk"
	controllerToHetzner    writeKind = "a controller to Hetzner"
	controllerToKubernetes writeKind = "a controller to Kubernetes"
)

func (f fault) String() string {
	what := strings.Join(append([]string{f.name}, f.args...), " ")
	switch {
	case f.crash != nil:
		what = fmt.Sprintf("crash at write %d of %s, after its effect: %t", f.crash.skip+1, f.crash.at, f.crash.afterEffect)
	case f.onExternal:
		what += " on the external machine"
	case f.onActive:
		what += " on the active controller's server"
	case f.onServer:
		what += fmt.Sprintf(" on server #%d", f.server)
	}
	if f.lasts > 0 {
		what += " for " + f.lasts.String()
	}
	return fmt.Sprintf("at %s: %s", f.at, what)
}

func (d dice) faults(count int) (faults []fault) {
	for range count {
		faults = append(faults, oneOf(d, d.controllerCrash, d.controllerCrash, d.controllerCrash, d.hkctlCrash, d.apiFault, d.apiFault, d.apiFault, d.machineFault, d.machineFault, d.machineFault)())
	}
	return faults
}

func (d dice) controllerCrash() fault {
	at := oneOf(d, controllerToDisk, controllerToDisk, controllerToHetzner, controllerToKubernetes)
	writes := map[writeKind]int{controllerToDisk: 14, controllerToHetzner: 3, controllerToKubernetes: 8}[at]
	return fault{crash: &crash{at, d.IntN(writes), d.chance(50)}}
}

func (d dice) hkctlCrash() fault {
	if d.chance(50) {
		return fault{crash: &crash{hkctlToHetzner, d.IntN(6), d.chance(50)}}
	}
	return fault{crash: &crash{hkctlToController, d.IntN(24), d.chance(50)}}
}

func (d dice) apiFault() fault {
	count := oneOf(d, "1", "1", "2", "6")
	words := oneOf(d,
		[]string{"rate-limit", oneOf(d, "0s", "5s")},
		[]string{"api-error", oneOf(d, "rate_limit_exceeded", "timeout", "conflict"), count},
		[]string{"server-error", count, oneOf(d, "/", "/servers", "/networks")},
		[]string{"locked", count},
		[]string{"create-timeout", count, oneOf(d, "/servers", "/servers", "/")},
		[]string{"empty-list", count, oneOf(d, "servers", "servers", "networks", "firewalls", "volumes")},
		[]string{"shifting-list", count},
		[]string{"failed-action", "1", oneOf(d, "create_server", "create_server", "delete_server", "start_server")},
		[]string{"stays-off"},
	)
	return fault{at: oneOf(d, 0, d.upTo(time.Second), d.upTo(6*time.Second)), name: words[0], args: words[1:]}
}

func (d dice) machineFault() fault {
	f := fault{at: d.upTo(10 * time.Second), onServer: true, onActive: d.chance(40), server: d.IntN(60)}
	f.name = oneOf(d, "partition", "partition", "private-partition", "power-off", "power-off", "reset", "delete-server", "delete-server", "clock-skew", "kill-unit", "full-disk", "stop-controller", "corrupt-record")
	switch f.name {
	case "reset", "delete-server", "corrupt-record":
		return f
	case "kill-unit":
		f.args = oneOf(d, nil, []string{"hk-agent"})
		return f
	case "clock-skew":
		f.args = []string{oneOf(d, "1h", "-1h", "9000h", "-9000h")}
	}
	f.lasts = 2*time.Second + d.upTo(25*time.Second)
	return f
}

// unleash sets the faults going. They end by themselves, or with heal.
func (r *run) unleash(faults []fault) {
	for _, f := range faults {
		switch {
		case f.crash != nil:
			r.locked(func() { r.armed = append(r.armed, new(*f.crash)) })
		case f.at == 0:
			r.strike(f)
		default:
			r.faults.Go(func() {
				time.Sleep(f.at)
				r.strike(f)
			})
		}
	}
}

// blockDrains lasts until the run is healed, or any one of its machines.
func (r *run) blockDrains() {
	for _, server := range r.ourServers() {
		if _, joined := r.kubeNode(server.Name); joined {
			r.inject("stuck-drain", server.Name)
		}
	}
}

func (r *run) kubeNode(name string) (node kube.Node, exists bool) {
	if etcd := r.datastores(); len(etcd) > 0 {
		node, exists = etcd[0].Kubernetes.Node(name)
	}
	return node, exists
}

func (r *run) strike(f fault) {
	if !f.onServer && !f.onExternal {
		r.inject(f.name, f.args...)
		return
	}
	server, exists := r.choose(f.server, f.onActive)
	if f.onExternal {
		server, exists = r.externalMachine()
	}
	if !exists || f.name == "delete-server" && !r.survivesLossOf(server.Name) {
		return
	}
	calm := r.disturb(server.Name)
	r.inject(f.name, append([]string{server.Name}, f.args...)...)
	if f.lasts == 0 {
		calm()
		return
	}
	r.faults.Go(func() {
		defer calm()
		time.Sleep(f.lasts)
		cure := "heal"
		if f.name == "power-off" {
			cure = "power-on"
		}
		for tries := 0; tries < 10 && !r.inject(cure, server.Name); tries++ {
			time.Sleep(time.Second) // Hetzner is busy with it.
		}
	})
}

// inject reports false if the server was gone, busy, or lacked what the fault needs.
func (r *run) inject(name string, args ...string) bool {
	_, err := r.Inject(r.t.Context(), name, args...)
	r.note("fault: %s %s (error: %v)", name, strings.Join(args, " "), err)
	return err == nil
}

func (r *run) ourServers() []machine.Server {
	return slices.DeleteFunc(r.API.Servers(), func(s machine.Server) bool { return r.isForeign(s.ID) })
}

func (r *run) choose(index int, active bool) (machine.Server, bool) {
	servers := r.ourServers()
	if len(servers) == 0 {
		return machine.Server{}, false
	}
	// Hetzner lists them in an order that a race decided.
	slices.SortFunc(servers, func(a, b machine.Server) int { return strings.Compare(a.Name, b.Name) })
	if i := slices.IndexFunc(servers, func(s machine.Server) bool { return s.Name == r.record().GetActive() }); active && i >= 0 {
		index = i
	}
	return servers[index%len(servers)], true
}

// survivesLossOf keeps the run to what needs no restore: any worker, or one of three settled control planes.
func (r *run) survivesLossOf(name string) bool {
	if !isControlPlane(name) {
		return true
	}
	record, settled := r.record(), 0
	for _, node := range record.GetNodes() {
		if node.GetRole() != hkctlv1.Role_ROLE_CONTROL_PLANE {
			continue
		}
		_, exists := r.API.Server(node.GetName())
		if !exists || node.GetJoinedAt() == nil || node.GetRetiring() || slices.Contains(current(record).GetDeletableNodes(), node.GetName()) {
			return false
		}
		settled++
	}
	first := false
	r.locked(func() {
		first = settled == 3 && r.shared && !r.lostControlPlane
		r.lostControlPlane = r.lostControlPlane || first
	})
	return first
}

func isControlPlane(name string) bool { return strings.HasPrefix(name, clusterName+"-cp-") }

// cross makes a write, unless a crash is due at it. Then it calls kill before or after the effect.
func (r *run) cross(kind writeKind, what string, kill func(), do func() error) error {
	var due *crash
	r.locked(func() {
		r.armed = slices.DeleteFunc(r.armed, func(c *crash) bool {
			if c.at != kind {
				return false
			}
			if c.skip--; c.skip < 0 {
				due = c
			}
			return c.skip < 0
		})
	})
	if due == nil {
		return do()
	}
	if due.afterEffect {
		_ = do() // The dead do not hear the answer.
	}
	r.note("crash: %s: %s (after its effect: %t)", kind, what, due.afterEffect)
	kill()
	return errCrashed
}
