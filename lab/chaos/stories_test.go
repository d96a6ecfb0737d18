package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/sim"
	"github.com/hkctl/hkctl/lab/sim/k3smodel"
)

const storySeedsVariable = "HKCTL_STORY_SEEDS"

// story is all that a seed of TestStories decides: one operation on a sound cluster, and the faults that strike meanwhile.
type story struct {
	plot     plot
	file     file
	patience time.Duration
	faults   []fault
}

type plot struct {
	name string
	play func(*run, *story)
}

var plots = []plot{
	{"back up", (*run).backUp},
	{"restore in place", (*run).restoreInPlace},
	{"lose every control plane", (*run).loseControlPlanes},
	{"destroy and restore", (*run).destroyAndRestore},
	{"upgrade", (*run).upgrade},
	{"autoscale", (*run).autoscale},
}

func newStory(seed uint64) story {
	d := dice{rand.New(rand.NewPCG(seed, 2))}
	s := story{
		plot: plots[seed%uint64(len(plots))], patience: oneOf(d, 4*time.Second, 20*time.Second, 5*time.Minute), faults: d.faults(2 + d.IntN(2)),
		file: file{
			controlPlanes: oneOf(d, 1, 1, 3), workers: oneOf(d, 1, 2), controlPlaneType: "cx23", workerType: "cx23", maxPods: 110,
			k3s: "v1.33", volumes: d.chance(20), balancer: d.chance(15), public: d.chance(20),
		},
	}
	s.file.burst = s.plot.name == "autoscale"
	for i := range s.faults {
		f := &s.faults[i]
		if f.name == "delete-server" { // The plots say which servers are lost.
			f.name = "reset"
		}
		// These operations take longer than most applies, and write more.
		if f.at *= 3; f.crash != nil && f.crash.at == controllerToDisk {
			f.crash.skip = d.IntN(30)
		}
	}
	return s
}

func TestStories(t *testing.T) {
	seeds := labtest.Seeds(t, storySeedsVariable, "1-6", "1-120")
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { playStory(t, seed, len(seeds) == 1) })
		})
	}
}

func playStory(t *testing.T, seed uint64, verbose bool) {
	s := newStory(seed)
	l := labtest.Start(t, lab.Options{Delays: lab.Delays{Boot: time.Second, K3sStart: time.Second, Seed: seed}})
	r := &run{Lab: l, t: t, transport: l.Transport(), began: time.Now(), memory: newMemory(l.API.Token(), registryPassword)}
	defer func() {
		if t.Failed() || verbose {
			r.locked(func() {
				t.Logf("replay with %s=%d\n%s on %+v, for %s\n%v\n\n%s", storySeedsVariable, seed, s.plot.name, s.file, s.patience, s.faults, strings.Join(r.trace, "\n"))
			})
		}
	}()
	l.Sim().SetTap(r.tap)
	defer r.watchEtcd()()
	defer r.checkLosses()
	defer func() {
		for _, disruption := range r.Undrained() {
			if disruption.Kind != sim.K3sStopped || !r.isRestoring() {
				r.breach(drainsFirst, "%s", disruption)
			}
		}
	}()
	if !r.converge(s.file) {
		return
	}
	if s.plot.play(r, &s); !t.Failed() && r.converge(s.file) {
		r.checkConverged(s.file)
	}
	r.destroy(nil)
}

// insist runs a command under the story's faults, and then again, as an operator would, until it has succeeded.
func (r *run) insist(s *story, args ...string) {
	r.unleash(s.faults)
	var timeout []string
	if args[0] != "backup" {
		timeout = []string{"--timeout", s.patience.String()}
	}
	last := r.hkctl(slices.Concat(args, timeout)...)
	r.heal()
	for tries := 1; !last.ok(); tries++ {
		if tries > 4 {
			r.breach(converges, "hkctl %s failed four more times with no fault:\n%s", args[0], last.stdout)
			return
		}
		time.Sleep(time.Duration(tries) * 20 * time.Second)
		last = r.hkctl(args...)
	}
}

// backUp checks that no fault leaves a backup that is listed and unusable.
func (r *run) backUp(s *story) {
	r.insist(s, "backup", "create")
	r.converge(s.file)
	for _, backup := range r.record().GetBackups().GetLocal() {
		if checked := r.hkctl("backup", "verify", backup.GetName()); !checked.ok() && len(backup.GetWorkers()) > 0 {
			r.breach(changesSurvive, "%s is unusable: %s", backup.GetName(), checked.stdout)
		}
	}
}

func (r *run) store(name string) {
	if err := r.datastores()[0].Kubernetes.Create("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + ", namespace: default}\n"); err != nil {
		r.t.Fatal(err)
	}
}

// restoreAfter makes a backup, revokes a credential that it has, lets a disaster happen, and restores under the story's faults.
func (r *run) restoreAfter(s *story, disaster func()) {
	r.store("before")
	leaver := r.Must("access", "grant", "leaver", "--role", "admin", "--yes")
	backup := r.hkctl("backup", "create").Name
	r.Must("access", "revoke", "leaver", "--yes")
	r.store("after")
	r.locked(func() { r.restoring = true })
	disaster()

	r.insist(s, "restore", backup, "--yes")
	if data := r.datastores()[0].Kubernetes; data.UIDOf("ConfigMap default/before") == "" || data.UIDOf("ConfigMap default/after") != "" {
		r.breach(changesSurvive, "Kubernetes' data is not that of %s", backup)
	}
	if alive := slices.DeleteFunc(r.Sim().Datastores(), func(d k3smodel.Datastore) bool { return !d.Quorum }); len(alive) > 1 {
		r.breach(foundedOnce, "%d etcd clusters have a quorum", len(alive))
	}
	r.Overrides["HKCTL_CREDENTIAL"] = leaver
	defer delete(r.Overrides, "HKCTL_CREDENTIAL")
	if result := r.Hkctl(r.t.Context(), "access", "list"); result.Status == 0 {
		r.breach(revokedForGood, "the leaver's credential works again")
	}
}

func (r *run) restoreInPlace(s *story) { r.restoreAfter(s, func() {}) }

func (r *run) loseControlPlanes(s *story) {
	r.restoreAfter(s, func() {
		for _, server := range r.ourServers() {
			if isControlPlane(server.Name) {
				r.inject("delete-server", server.Name)
			}
		}
		r.locked(func() { r.newest, r.shared = nil, false })
	})
}

func (r *run) destroyAndRestore(s *story) {
	r.restoreAfter(s, func() {
		r.destroy(nil)
		r.locked(func() { r.newest, r.shared, r.destroying = nil, false, false })
	})
}

func (r *run) isRestoring() (restoring bool) {
	r.locked(func() { restoring = r.restoring })
	return restoring
}

// sinceLastRestore leaves out the datastores that a restore has replaced.
func (r *run) sinceLastRestore(all []k3smodel.Datastore) []k3smodel.Datastore {
	for i, d := range slices.Backward(all) {
		if d.Origin == k3smodel.Reset && r.isRestoring() {
			return all[i:]
		}
	}
	return all
}

func (r *run) upgrade(s *story) {
	s.file.k3s = "v1.34"
	r.WriteFile("cluster.yaml", s.file.yaml(clusterName))
	r.insist(s, "apply", "--yes")
	for _, node := range r.hkctl("status").Nodes {
		if !strings.HasPrefix(node.K3sVersion, s.file.k3s) {
			r.breach(converges, "%s runs %s", node.Name, node.K3sVersion)
		}
	}
	if listed := r.hkctl("backup", "list"); !strings.Contains(listed.stdout, `"kind": "upgrade"`) {
		r.breach(changesSurvive, "the upgrade began with no backup: %s", listed.stdout)
	}
}

func (r *run) autoscale(s *story) {
	scale := func(size int) {
		// The autoscaler tries again at its next scan.
		for range 20 {
			_, err := r.Autoscale(r.t.Context(), "burst", size)
			if r.note("the autoscaler asks for %d servers (error: %v)", size, err); err == nil {
				return
			}
			time.Sleep(10 * time.Second)
		}
	}
	settle := func(size int) {
		want := s.file.controlPlanes + s.file.workers + size
		for deadline := time.Now().Add(20 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Second) {
			scale(size)
			if status := r.hkctl("status"); status.Ready && len(status.Nodes) == want && len(r.ourServers()) == want {
				return
			}
		}
		r.breach(converges, "the pool did not settle at %d servers", size)
	}
	r.unleash(s.faults)
	scale(3)
	time.Sleep(s.patience)
	scale(1)
	r.heal()
	settle(2)
	settle(0)
}
