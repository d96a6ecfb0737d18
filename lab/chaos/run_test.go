package chaos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/scenarios"
)

const clusterName = "prod"

// run is one seed being played.
type run struct {
	*labtest.Lab
	t         *testing.T
	transport http.RoundTripper
	began     time.Time
	// faults are those yet to strike or to end.
	faults sync.WaitGroup

	mu    sync.Mutex
	trace []string
	armed []*crash
	// lostControlPlane is set once one has been deleted behind the cluster's back.
	lostControlPlane bool
	// machineJoined is set once an invitation has run to its end.
	machineJoined bool
	// filled are the volumes that have a file. Only the goroutine that plays the rounds uses it.
	filled []machine.Volume
	memory
}

func (r *run) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *run) note(format string, args ...any) {
	line := fmt.Sprintf("%8.3f  ", time.Since(r.began).Seconds()) + fmt.Sprintf(format, args...)
	r.locked(func() { r.trace = append(r.trace, line) })
}

func play(t *testing.T, s schedule, verbose bool) {
	l := labtest.Start(t, lab.Options{Delays: lab.Delays{Boot: time.Second, K3sStart: time.Second, Seed: s.seed}})
	r := &run{Lab: l, t: t, transport: l.Transport(), began: time.Now(), memory: newMemory(l.API.Token(), registryPassword)}
	defer func() {
		if t.Failed() || verbose {
			r.locked(func() {
				t.Logf("replay with %s=%d\n%s\n\n%s", seedsVariable, s.seed, s, strings.Join(r.trace, "\n"))
			})
		}
	}()
	r.moveIn(s.stranger, s.rounds[0].file)
	l.Sim().SetTap(r.tap)
	defer r.watchEtcd()()
	defer r.checkDisruptions()
	defer r.checkLosses()

	stopDoctor := r.watchDoctor()
	defer stopDoctor()
	var wanted file
	for i, round := range s.rounds {
		if i == 1 && s.stranger == squatter {
			r.squat(wanted)
		}
		if round.verb == apply || round.verb == race {
			wanted = round.file
		}
		r.fillVolumes()
		r.perform(round)
		// Most rounds are about a cluster that exists.
		if i == 0 && r.record().GetFounding().GetKubeSystemUid() == "" {
			r.apply("cluster.yaml", wanted, round)
		}
	}
	r.heal()
	if r.converge(wanted) {
		r.checkVolumes(s)
		r.checkConverged(wanted)
		r.ail(s.seed)
	}
	stopDoctor()
	r.destroy(s.finale)
}

func (r *run) perform(round round) {
	if round.verb == blackout {
		r.blackout()
		return
	}
	if round.verb == invite {
		r.joinMachine(round)
		return
	}
	if round.drainsBlocked {
		r.blockDrains()
	}
	r.unleash(round.faults)
	switch server, exists := r.choose(round.node, false); {
	case round.verb == apply:
		r.apply("cluster.yaml", round.file, round)
	case round.verb == race:
		var rival sync.WaitGroup
		rival.Go(func() { r.apply("rival.yaml", round.rival, round) })
		r.apply("cluster.yaml", round.file, round)
		rival.Wait()
	case round.verb == dismiss:
		r.hkctl("node", "remove", ownMachine, "--yes", "--timeout", round.patience.String())
	case exists:
		r.hkctl("node", string(round.verb), server.Name, "--yes", "--timeout", round.patience.String())
	}
}

func (r *run) apply(path string, f file, round round) outcome {
	r.WriteFile(path, f.yaml(clusterName))
	args := []string{"apply", "-f", path, "--yes", "--timeout", round.patience.String(), "--boot-timeout", "1m"}
	if round.allowDelete {
		args = append(args, "--allow-delete")
	}
	return r.hkctl(args...)
}

// heal waits for the faults to end, and ends those that would not.
func (r *run) heal() {
	r.faults.Wait()
	r.locked(func() { r.armed = nil })
	r.API.Heal()
	for _, etcd := range r.datastores() {
		etcd.Kubernetes.Heal()
	}
	r.note("healed")
}

// blackout takes Kubernetes and the token away from a sound cluster.
func (r *run) blackout() {
	r.heal()
	if before := r.hkctl("status"); !before.Ready {
		return
	}
	servers := r.ourServers()
	controlPlanes := slices.DeleteFunc(slices.Clone(servers), func(s machine.Server) bool { return !isControlPlane(s.Name) })
	r.inject("revoke-token")
	for _, server := range controlPlanes {
		defer r.disturb(server.Name)()
		r.inject("k3s-failure", server.Name, "no-quorum")
		defer r.inject("heal", server.Name)
	}
	defer r.API.Heal()
	time.Sleep(12 * time.Second) // Past the end of a term.
	// The status may still list a server that was deleted a moment ago.
	if status := r.hkctl("status"); len(status.Nodes) < len(servers) || status.Ready || len(status.Findings) == 0 {
		r.breach(seeingInTheDark, "the status is %s", status.stdout)
	}
	if logs := r.hkctl("logs", servers[len(servers)-1].Name); !logs.ok() || logs.stdout == "" {
		r.breach(seeingInTheDark, "no logs: %s", logs.stdout+logs.stderr)
	}
}

// converge does what an operator would after an outage: apply, and again if that is what hkctl advises.
func (r *run) converge(wanted file) bool {
	r.evictSquatter()
	r.dropHalfJoined()
	var last outcome
	for tries := range 4 {
		time.Sleep(time.Duration(tries) * 10 * time.Second)
		if strings.Contains(last.stdout, "about to resize the only control plane") {
			time.Sleep(2 * time.Minute) // A killed hkctl keeps its turn for that long, as the refusal says.
		}
		if last = r.apply("cluster.yaml", wanted, round{allowDelete: true, patience: 5 * time.Minute}); last.ok() {
			// A server that was deleted a moment before is news to a controller that has just listed them.
			if len(r.ourServers()) >= wanted.controlPlanes+wanted.workers+wanted.nats {
				return true
			}
		}
	}
	r.breach(converges, "four applies with no fault did not finish:\n%s", last.stderr)
	return false
}

func (r *run) checkConverged(wanted file) {
	status := r.hkctl("status")
	var servers, controlPlanes, nodes, kubeNodes []string
	for _, server := range r.ourServers() {
		if servers = append(servers, server.Name); isControlPlane(server.Name) {
			controlPlanes = append(controlPlanes, server.Name)
		}
		if node := status.Node(server.Name); node.ServerType != wanted.typeOf(server.Name) {
			r.breach(converges, "%s is a %s, want %+v", server.Name, node.ServerType, wanted)
		}
		if node := status.Node(server.Name); !node.Connected {
			r.breach(nodesReturn, "%s is not connected", server.Name)
		}
		journal, _ := r.Output(r.t.Context(), server.Name, "journalctl") // One that is off has just been named.
		r.seeText("the journal of "+server.Name, journal)
	}
	for _, node := range status.Nodes {
		nodes = append(nodes, node.Name)
	}
	etcd := r.datastores()[0]
	for _, node := range etcd.Kubernetes.AllNodes() {
		kubeNodes = append(kubeNodes, node.Name)
		if node.Unschedulable || !isControlPlane(node.Name) && node.Labels["tier"] != fmt.Sprint("t", wanted.tier) {
			r.breach(converges, "%s is cordoned (%t), or has the wrong labels %v", node.Name, node.Unschedulable, node.Labels)
		}
	}
	machines := slices.Concat(servers, r.externalNodes(status))
	if len(controlPlanes) != wanted.controlPlanes || len(servers) != wanted.controlPlanes+wanted.workers+wanted.nats ||
		!sameNames(machines, nodes) || !sameNames(slices.DeleteFunc(slices.Clone(machines), isNAT), kubeNodes) || !sameNames(controlPlanes, etcd.Members) {
		r.breach(converges, "want %+v; Hetzner has %v, the status %v, Kubernetes %v and etcd %v", wanted, servers, nodes, kubeNodes, etcd.Members)
	}
	r.checkWayOut()
	if plan := r.hkctl("plan"); plan.exit != 0 || !strings.Contains(plan.stdout, `"changes": []`) {
		r.breach(converges, "there is still a plan: %s", plan.stdout)
	}
	events := r.hkctl("events")
	if r.t.Failed() {
		var document struct{ Events []scenarios.Event }
		_ = json.Unmarshal([]byte(events.stdout), &document) // They only help with the failure.
		for _, event := range document.Events {
			r.note("event: %s: %s", event.Kind, event.Message)
		}
	}
}

func sameNames(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func (r *run) destroy(faults []fault) {
	r.locked(func() { r.destroying = true })
	r.unleash(faults)
	last := r.hkctl("destroy", "--yes", "--volumes")
	r.heal()
	if !last.ok() {
		last = r.hkctl("destroy", "--yes", "--volumes")
	}
	r.checkClean(last)
	left := r.API.Resources()
	for _, resource := range r.foreign {
		if !slices.Contains(left, resource) {
			r.breach(onlyItsOwn, "%s is gone", resource)
		}
	}
	if left = slices.DeleteFunc(left, func(resource string) bool { return slices.Contains(r.foreign, resource) }); len(left) > 0 || !last.ok() {
		r.breach(destroyLeavesNothing, "left: %v\n%s", left, cmp.Or(last.stdout, last.stderr))
	}
}
