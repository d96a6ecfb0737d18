package backup

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	concurrentListings = 32
	// An agent that has just connected opens its stream for calls a moment later.
	listTries = 5
)

// FromWorkers copies the backups that connected workers keep to this controller, and returns them oldest first.
// They are not yet known to be this cluster's. Sound says which are, and is given each one's blob.
func (m *Manager) FromWorkers(ctx context.Context, sound func(name, sum string) bool) (backups []*hkctlv1.Backup) {
	for worker, kept := range m.listWorkers(ctx) {
		for _, b := range kept {
			if i := slices.Index(namesOf(backups), b.GetName()); i >= 0 {
				backups[i].Workers = append(backups[i].Workers, worker)
				continue
			}
			if _, _, ok := archive.ParseName(b.GetName()); !ok {
				continue
			}
			if sum, err := m.copyFrom(ctx, worker, b); err != nil {
				m.Log.Warn("copy a backup", "from", worker, "err", err)
			} else if sound(b.GetName(), sum) {
				backups = append(backups, &hkctlv1.Backup{Name: b.GetName(), Size: b.GetSize(), Sha256: sum, Workers: []string{worker}})
			}
		}
	}
	slices.SortFunc(backups, func(a, b *hkctlv1.Backup) int { return strings.Compare(a.GetName(), b.GetName()) })
	return backups
}

// listWorkers returns what each connected worker keeps.
func (m *Manager) listWorkers(ctx context.Context) map[string][]*hkctlv1.Backup {
	w, all := m.World(), map[string][]*hkctlv1.Backup{}
	var mu sync.Mutex
	var listings errgroup.Group
	listings.SetLimit(concurrentListings)
	for _, n := range w.SortedNodes() {
		if name := n.GetName(); isWorker(n) && w.Agents[name].Connected {
			listings.Go(func() error {
				kept := m.listWorker(ctx, name)
				mu.Lock()
				defer mu.Unlock()
				all[name] = kept
				return nil
			})
		}
	}
	_ = listings.Wait() // None fails.
	return all
}

func (m *Manager) listWorker(ctx context.Context, name string) []*hkctlv1.Backup {
	for try := 1; ; try++ {
		call := &hkctlv1.WatchCallsResponse_ListKeptBackups{ListKeptBackups: &hkctlv1.ListKeptBackups{}}
		kept, err := m.ask(ctx, name, &hkctlv1.WatchCallsResponse{Call: call})
		if !finding.In(err).Has(finding.NodeUnreachable) || try == listTries || !sleep.For(ctx, time.Second) {
			return kept
		}
	}
}

func (m *Manager) copyFrom(ctx context.Context, worker string, b *hkctlv1.Backup) (sum string, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	call := &hkctlv1.WatchCallsResponse_ReadKeptBackup{ReadKeptBackup: &hkctlv1.ReadKeptBackup{Name: b.GetName()}}
	next, err := m.callAgent(ctx, worker, &hkctlv1.WatchCallsResponse{Call: call})
	if err != nil {
		return "", err
	}
	return m.Blobs.Add(io.LimitReader(blobs.Chunks(nil, func() ([]byte, error) {
		answer, err := next()
		return answer.GetChunk(), err
	}), b.GetSize()))
}
