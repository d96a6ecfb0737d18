package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	keeperCount = 2
	// keptBytes bounds what backups take of a worker's disk. It keeps the newest in any case.
	keptBytes = 2 << 30
)

// CallAgent places a call on a node's agent. Next returns each answer, and then io.EOF. The call lasts until the context ends.
type CallAgent func(ctx context.Context, node string, call *hkctlv1.WatchCallsResponse) (next func() (*hkctlv1.AnswerRequest, error), err error)

// workerCopies is what this controller has asked of the workers that keep backups.
type workerCopies struct {
	call atomic.Pointer[CallAgent]
	// turn is a semaphore, and guards told: by worker, the names of the backups that it has confirmed.
	turn chan struct{}
	told map[string][]string
	// loan is the call under way, if any.
	loan atomic.Pointer[loan]
}

type loan struct {
	worker  string
	backups []*hkctlv1.Backup
}

// ReachAgentsBy gives the manager its way to the workers.
func (m *Manager) ReachAgentsBy(call CallAgent) { m.workers.call.Store(&call) }

func (m *Manager) callAgent(ctx context.Context, name string, call *hkctlv1.WatchCallsResponse) (func() (*hkctlv1.AnswerRequest, error), error) {
	place := m.workers.call.Load()
	if place == nil {
		return nil, errors.New("the controller is still starting")
	}
	return (*place)(ctx, name, call)
}

// ask returns the backups that an agent's answers list.
func (m *Manager) ask(ctx context.Context, name string, call *hkctlv1.WatchCallsResponse) (kept []*hkctlv1.Backup, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	next, err := m.callAgent(ctx, name, call)
	for err == nil {
		var answer *hkctlv1.AnswerRequest
		answer, err = next()
		kept = append(kept, answer.GetKeptBackups()...)
		if errors.Is(err, io.EOF) {
			return kept, nil
		}
	}
	return nil, err
}

// Lends reports whether a worker has just been asked to download a blob.
func (m *Manager) Lends(worker, sum string) bool {
	current := m.workers.loan.Load()
	return current != nil && current.worker == worker && slices.ContainsFunc(current.backups, func(b *hkctlv1.Backup) bool { return b.GetSha256() == sum })
}

// isWorker tells the nodes that a restore onto a new server could fetch a backup from.
func isWorker(n *hkctlv1.NodeRecord) bool {
	return n.GetRole() == hkctlv1.Role_ROLE_WORKER && node.HasMachine(n) && node.ReturnsUnasked(n)
}

// answering returns the workers that can be asked now. An agent that awaits its update may not know the call.
func answering(w clusterstate.World) []*hkctlv1.NodeRecord {
	return slices.DeleteFunc(slices.Clone(w.SortedNodes()), func(n *hkctlv1.NodeRecord) bool {
		agent, release := w.Agents[n.GetName()], w.Desired(n.GetName()).GetAgent().GetVersion()
		return !isWorker(n) || !node.HasJoined(n) || node.IsLeaving(n) || !agent.Connected || !w.Describes(n) || release != "" && release != agent.Health.GetAgentVersion()
	})
}

func holds(w clusterstate.World, worker string) bool {
	return slices.ContainsFunc(w.GetBackups().GetLocal(), func(b *hkctlv1.Backup) bool { return slices.Contains(b.GetWorkers(), worker) })
}

// keepers names the workers that should have the backups: static ones before others, and then those that have some.
func keepers(w clusterstate.World) (names []string) {
	if w.Spec.Backup.S3 != nil || len(w.GetBackups().GetLocal()) == 0 {
		return nil
	}
	rank := func(n *hkctlv1.NodeRecord) int {
		static, has := !node.IsAutoscaled(n), holds(w, n.GetName())
		return slices.Index([]bool{static && has, static, has, true}, true)
	}
	workers := answering(w)
	ranks := map[*hkctlv1.NodeRecord]int{}
	for _, n := range workers {
		ranks[n] = rank(n)
	}
	slices.SortStableFunc(workers, func(a, b *hkctlv1.NodeRecord) int { return cmp.Compare(ranks[a], ranks[b]) })
	for _, n := range workers[:min(len(workers), keeperCount)] {
		names = append(names, n.GetName())
	}
	return names
}

// toKeep returns the newest backups that fit a worker, newest first.
func (m *Manager) toKeep(ctx context.Context, w clusterstate.World) (backups []*hkctlv1.Backup) {
	var total int64
	for _, b := range slices.Backward(w.GetBackups().GetLocal()) {
		if total += b.GetSize(); total > keptBytes && len(backups) > 0 {
			break
		}
		if m.fetch(ctx, b.GetSha256()) {
			backups = append(backups, &hkctlv1.Backup{Name: b.GetName(), Size: b.GetSize(), Sha256: b.GetSha256()})
		}
	}
	return backups
}

// CopyToWorkers gives the backups to the workers that should have them, and then takes them from the others.
func (m *Manager) CopyToWorkers(ctx context.Context) error {
	release, err := take(ctx, m.workers.turn)
	if err != nil {
		return err
	}
	defer release()
	w := m.World()
	chosen, backups := keepers(w), m.toKeep(ctx, w)
	for _, name := range chosen {
		err = errors.Join(err, m.tell(ctx, name, backups))
	}
	if err != nil {
		return finding.BackupFailed.Errorf("%v", err)
	}
	inBucket := !slices.ContainsFunc(w.GetBackups().GetLocal(), func(b *hkctlv1.Backup) bool { return b.GetBucket() == "" })
	for _, n := range answering(w) {
		name := n.GetName()
		if (len(chosen) > 0 || inBucket) && !slices.Contains(chosen, name) && (holds(w, name) || len(m.workers.told[name]) > 0) {
			err = errors.Join(err, m.tell(ctx, name, nil))
		}
	}
	return finding.Explain(err, finding.BackupFailed).Err()
}

// tell has a worker keep exactly these backups, and records that.
func (m *Manager) tell(ctx context.Context, worker string, backups []*hkctlv1.Backup) error {
	names := namesOf(backups)
	if told, ever := m.workers.told[worker]; ever && slices.Equal(told, names) && holds(m.World(), worker) {
		return nil
	}
	m.workers.loan.Store(&loan{worker, backups})
	defer m.workers.loan.Store(nil)
	call := &hkctlv1.WatchCallsResponse_KeepBackups{KeepBackups: &hkctlv1.KeepBackups{Backups: backups}}
	if _, err := m.ask(ctx, worker, &hkctlv1.WatchCallsResponse{Call: call}); err != nil {
		return fmt.Errorf("copy the backups to %s: %w", worker, err)
	}
	err := m.Store.Update(ctx, func(r *hkctlv1.Record) error {
		for _, b := range r.GetBackups().GetLocal() {
			b.Workers = slices.DeleteFunc(b.Workers, func(name string) bool { return name == worker || !isWorker(r.GetNodes()[name]) })
			if slices.Contains(names, b.GetName()) {
				b.Workers = append(b.Workers, worker)
			}
			slices.Sort(b.Workers)
		}
		return nil
	})
	if m.workers.told == nil {
		m.workers.told = map[string][]string{}
	}
	if err == nil {
		m.workers.told[worker] = names
	}
	return err
}
