package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/hkctl/hkctl/lab/scenarios"
)

const doctorIsRight invariant = 18

const (
	// seenWithin is how long a controller may take to learn of a fault that closes no connection.
	seenWithin = 25 * time.Second
	// workLasts is beyond every deadline of work on one node, under the file's boot_timeout of a minute.
	workLasts   = 10 * time.Minute
	doctorEvery = 15 * time.Second
)

// ills returns what is wrong by the stand-ins' own state. It reads nothing of a controller's.
func (r *run) ills() (ills []string) {
	for _, server := range r.ourServers() {
		if host := r.Sim().Host(server.ID); host == nil || !host.Running() {
			ills = append(ills, server.Name+" does not run")
		} else if node, exists := r.kubeNode(server.Name); exists && !node.Ready {
			ills = append(ills, server.Name+" is not Ready")
		}
	}
	if node, exists := r.kubeNode(ownMachine); exists && !node.Ready {
		ills = append(ills, ownMachine+" is not Ready")
	}
	if etcd := r.datastores(); len(etcd) == 0 || !etcd[0].Quorum {
		ills = append(ills, "etcd has no quorum")
	}
	return ills
}

// doctor runs beside the operator's commands, and meets none of the crashes that are meant for those.
func (r *run) doctor(ctx context.Context) (document scenarios.Status, passed bool) {
	result := r.Hkctl(ctx, "doctor", "--name", clusterName, "-o", "json")
	_ = json.Unmarshal([]byte(result.Stdout), &document) // One that was interrupted has not passed.
	r.seeText("the output of hkctl doctor", result.Stdout+result.Stderr)
	r.note("doctor: exit status %d, %s; waiting for %v", result.Status, document.Verdict, document.WaitingFor)
	return document, result.Status == 0
}

// watchDoctor holds doctor's answers against the truth, until the function that it returns is called.
func (r *run) watchDoctor() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var watchers sync.WaitGroup
	every := func(pause time.Duration, look func()) {
		watchers.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-time.After(pause):
					look()
				}
			}
		})
	}
	var illSince map[string]time.Time
	every(time.Second, func() {
		ills, since := r.ills(), map[string]time.Time{}
		r.locked(func() {
			for _, ill := range ills {
				since[ill] = cmp.Or(illSince[ill], time.Now())
			}
			illSince = since
		})
	})
	every(doctorEvery, func() {
		document, passed := r.doctor(ctx)
		var since map[string]time.Time
		r.locked(func() { since = illSince })
		for _, ill := range r.ills() {
			lasted := time.Since(cmp.Or(since[ill], time.Now()))
			if passed && (lasted > workLasts || lasted > seenWithin && (document.Ready || len(document.WaitingFor) == 0)) {
				r.breach(doctorIsRight, "doctor says %s, and for %s: %s", document.Verdict, lasted, ill)
			}
		}
	})
	return sync.OnceFunc(func() {
		cancel()
		watchers.Wait()
	})
}
