package chaos

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hkctl/hkctl/lab/sim"
	"github.com/hkctl/hkctl/lab/sim/k3smodel"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// invariant is numbered as in docs/testing.md.
type invariant int

const (
	foundedOnce invariant = iota + 1
	oneWriter
	changesSurvive
	converges
	oneCommitPerRevision
	deletionNeedsLeave
	listingsProveNothing
	onlyItsOwn
	quorumHolds
	oneKey
	nodesReturn
	seeingInTheDark
	noSecretShows
	destroyLeavesNothing
	everyWaitEnds
	drainsFirst
	revokedForGood invariant = 19
)

// noticedWithin is how long a controller may take to learn of a control plane's fault.
const noticedWithin = 30 * time.Second

// memory is what the checks have seen. The run's lock guards it.
type memory struct {
	// newest is the record with the highest sequence on any controller's disk.
	newest *hkctlv1.Record
	// shared is set while more than one disk has the record, and it names no sole writer.
	shared bool
	// specs are by revision.
	specs      map[uint64][]byte
	secrets    []string
	destroying bool
	// restoring is set from the first restore on, which stops etcd and makes another.
	restoring bool
	// troubledAt is when a fault on a control plane last began or ended.
	troubledAt time.Time
	// foreign is what the project held before the cluster.
	foreign                   []string
	lastForeignID, squatterID int64
}

func newMemory(secrets ...string) memory { return memory{specs: map[uint64][]byte{}, secrets: secrets} }

func (r *run) breach(which invariant, format string, args ...any) {
	r.note("BREACH of invariant %d", which)
	r.t.Errorf("invariant %d: %s", which, fmt.Sprintf(format, args...))
}

func (r *run) record() (record *hkctlv1.Record) {
	r.locked(func() { record = r.newest })
	return record
}

func current(record *hkctlv1.Record) *hkctlv1.Revision {
	if revisions := record.GetRevisions(); len(revisions) > 0 {
		return revisions[len(revisions)-1]
	}
	return nil
}

// disturb notes a fault on a server until the function that it returns is called.
func (r *run) disturb(name string) (calm func()) {
	mark := func() {
		if isControlPlane(name) {
			r.locked(func() { r.troubledAt = time.Now() })
		}
	}
	mark()
	return mark
}

// tap sees every write of every controller.
func (r *run) tap(w sim.Write, do func() error) error {
	switch {
	case !isControlPlane(w.Server):
		return do() // The neighbour's.
	case w.Record != nil:
		return r.cross(controllerToDisk, "the record on "+w.Server, w.Kill, func() error {
			err := do()
			if err == nil {
				r.seeRecord(w.Server, w.Record)
			}
			return err
		})
	case w.Request != nil:
		return r.cross(controllerToHetzner, w.Request.Method+" "+w.Request.URL.Path, w.Kill, func() error {
			r.seeRequest(w.Server, w.Request)
			err := do()
			if err == nil {
				r.seeWriter(w.Server, "Hetzner")
			}
			return err
		})
	default:
		return r.cross(controllerToKubernetes, w.Kubernetes+" on "+w.Server, w.Kill, func() error {
			err := do()
			// A takeover begins with a write of the record's Secret.
			if err == nil && !strings.HasPrefix(w.Kubernetes, "put secret hkctl-record") {
				r.note("%s: %s", w.Server, w.Kubernetes)
				r.seeWriter(w.Server, "Kubernetes")
			}
			return err
		})
	}
}

// seeWriter checks that no other controller has taken over from one that wrote.
func (r *run) seeWriter(server, where string) {
	if active := r.record().GetActive(); active != server && !r.isNewerThanEveryDisk(server) {
		r.breach(oneWriter, "%s wrote to %s after %s had taken over", server, where, active)
	}
}

// isNewerThanEveryDisk excuses a controller whose takeover is in Kubernetes only, since its disk is full.
func (r *run) isNewerThanEveryDisk(name string) bool {
	server, _ := r.API.Server(name)
	host := r.Sim().Host(server.ID)
	return host != nil && host.DiskFull()
}

func (r *run) seeRecord(server string, next *hkctlv1.Record) {
	var previous *hkctlv1.Record
	var spec []byte
	revision := current(next)
	r.locked(func() {
		if previous = r.newest; next.GetSequence() > previous.GetSequence() {
			r.newest = next
		}
		r.shared = r.newest.GetWriter() == "" && (r.shared || server != next.GetActive() && next.GetWriter() == "")
		if spec = r.specs[revision.GetNumber()]; spec == nil {
			spec, r.specs[revision.GetNumber()] = revision.GetSpec(), revision.GetSpec()
		}
		if own := next.GetSecrets(); previous == nil {
			keyLine := strings.Split(string(own.GetCaKey()), "\n")[1]
			r.secrets = append(r.secrets, own.GetK3SServerPassword(), own.GetK3SAgentPassword(), keyLine)
		}
	})
	if !bytes.Equal(spec, revision.GetSpec()) {
		r.breach(oneCommitPerRevision, "%s has a second revision %d", server, revision.GetNumber())
	}
	if next.GetSequence() <= previous.GetSequence() {
		return
	}
	if summary := summarise(next); summary != summarise(previous) {
		r.note("%s saved: %s", server, summary)
	}
	if revision.GetNumber() < current(previous).GetNumber() || next.GetAttempt() < previous.GetAttempt() {
		r.breach(changesSurvive, "the record on %s went back to revision %d, attempt %d", server, revision.GetNumber(), next.GetAttempt())
	}
	for name, was := range previous.GetNodes() {
		node := next.GetNodes()[name]
		if was.GetExternal() != nil {
			r.seeExternal(was, node)
		} else if was.GetServer() != nil && (node == nil || node.GetGone()) {
			if _, exists := r.API.Server(fmt.Sprint(was.GetServer().GetId())); exists {
				r.breach(listingsProveNothing, "%s is taken for gone, and its server exists", name)
			}
		}
		if node != nil && was.GetEnrolment() != nil && !bytes.Equal(was.GetEnrolment().GetKeyHash(), node.GetEnrolment().GetKeyHash()) {
			r.breach(oneKey, "the key of %s changed with no approval", name)
		}
		if id := node.GetServer().GetId(); id != 0 && r.isForeign(id) {
			r.breach(onlyItsOwn, "a stranger's server is recorded as %s", name)
		}
	}
}

func summarise(record *hkctlv1.Record) string {
	var nodes []string
	for name, node := range record.GetNodes() {
		state := strings.TrimPrefix(name, clusterName+"-")
		if node.GetServer() == nil {
			state += "(ordered)"
		} else if node.GetJoinedAt() == nil {
			state += "(new)"
		}
		if node.GetRetiring() {
			state += "(retiring)"
		}
		if node.GetGone() {
			state += "(gone)"
		}
		nodes = append(nodes, state)
	}
	slices.Sort(nodes)
	for _, task := range record.GetRollout().GetTasks() {
		nodes = append(nodes, fmt.Sprint(task.GetKind(), "/", task.GetNode(), "/", task.GetStep()))
	}
	return fmt.Sprintf("revision %d, attempt %d, active %q, writer %q, %s %s", current(record).GetNumber(), record.GetAttempt(),
		record.GetActive(), record.GetWriter(), strings.Join(nodes, " "), record.GetRollout().GetHalt().GetMessage())
}

// seeRequest checks a write on its way to Hetzner.
func (r *run) seeRequest(from string, request *http.Request) {
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body) // It is in memory.
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	path := strings.Split(strings.TrimPrefix(request.URL.Path, "/v1/"), "/")
	r.note("%s: %s %s", from, request.Method, request.URL.Path)
	r.seeText("a request to Hetzner", string(body))
	if len(path) < 2 {
		return
	}
	if id, err := strconv.ParseInt(path[1], 10, 64); err == nil && r.isForeign(id) {
		r.breach(onlyItsOwn, "%s sent %s %s", from, request.Method, request.URL.Path)
	}
	var destroying bool
	r.locked(func() { destroying = r.destroying })
	if request.Method != http.MethodDelete || destroying {
		return
	}
	server, exists := r.API.Server(path[1])
	if etcd := r.datastores(); exists && len(etcd) > 0 && slices.Contains(etcd[0].Members, server.Name) {
		r.breach(quorumHolds, "%s deleted %s, which is still a member of etcd", from, server.Name)
	}
}

func (r *run) seeText(where, text string) {
	var secrets []string
	r.locked(func() { secrets = r.secrets })
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			r.breach(noSecretShows, "%s has the secret %q", where, secret)
		}
	}
}

func (r *run) seeOutcome(command string, o outcome) {
	if o.exit != 0 && command != "plan" && len(o.Findings) == 0 && len(o.Nodes) == 0 {
		r.breach(everyWaitEnds, "hkctl %s ended with status %d and no reason", command, o.exit)
	}
	if late, timedOut := o.Find("apply-timed-out"); timedOut && strings.Join(late.Evidence, "") == "" {
		r.breach(everyWaitEnds, "hkctl %s did not say what it waited for", command)
	}
	if command != "apply" || !o.ok() {
		return
	}
	if current(r.record()).GetNumber() < uint64(o.Revision) && !r.isNewerThanEveryDisk(o.Controller) {
		r.breach(changesSurvive, "revision %d was reported, and is on no disk", o.Revision)
	}
}

func (r *run) checkLosses() {
	for _, loss := range r.TakeLosses() {
		r.breach(deletionNeedsLeave, "%s", loss)
	}
}

func (r *run) checkDisruptions() {
	for _, disruption := range r.Undrained() {
		r.breach(drainsFirst, "%s", disruption)
	}
}

// datastores leaves out the neighbour's, which is older.
func (r *run) datastores() []k3smodel.Datastore {
	return slices.DeleteFunc(r.sinceLastRestore(r.Sim().Datastores()), func(d k3smodel.Datastore) bool { return len(d.Members) == 1 && !isControlPlane(d.Members[0]) })
}

// watchEtcd checks the datastores until the function that it returns is called.
func (r *run) watchEtcd() (stop func()) {
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		tick := time.NewTicker(250 * time.Millisecond)
		defer tick.Stop()
		for had := false; ; {
			all := r.datastores()
			if len(all) > 1 {
				r.breach(foundedOnce, "there is a second datastore, of %v", all[1].Members)
				return
			}
			if len(all) == 1 && all[0].Quorum != had {
				had = all[0].Quorum
				r.seeQuorum(all[0])
			}
			select {
			case <-done:
				return
			case <-tick.C:
			}
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

// seeQuorum blames the controller for a loss that no fresh fault explains. With fewer than three members, any restart is one.
func (r *run) seeQuorum(etcd k3smodel.Datastore) {
	r.note("etcd %v has its quorum: %t", etcd.Members, etcd.Quorum)
	excused := false
	r.locked(func() { excused = r.destroying || r.restoring || time.Since(r.troubledAt) < noticedWithin })
	if !etcd.Quorum && len(etcd.Members) >= 3 && !excused {
		r.breach(quorumHolds, "etcd %v lost its quorum", etcd.Members)
	}
}
