package recovery

import (
	"bytes"
	"context"
	"slices"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Collect gives a record that waits for its restore the backups that the surviving workers keep, and
// replaces it with the newest one's. It does nothing to any other.
func (m *Manager) Collect(ctx context.Context) (*hkctlv1.CollectBackupsResponse, error) {
	if !m.beginning.CompareAndSwap(false, true) {
		return nil, errBeginning
	}
	defer m.beginning.Store(false)
	reply, state := &hkctlv1.CollectBackupsResponse{}, m.Store.View().GetRecovery()
	if !state.GetAwaitsBackup() || state.GetMoved() {
		return reply, nil
	}
	keys, err := m.Backups.Keys(ctx)
	if err != nil {
		return nil, err
	}
	r := &run{Manager: m, id: state.GetId(), self: m.Self()}
	if err := r.awaitSurvivors(ctx); err != nil {
		return nil, err
	}
	newest := archive.Head{Manifest: archive.Manifest{Name: state.GetRecordBackup()}}
	kept := m.Backups.FromWorkers(ctx, func(name, sum string) bool {
		head, err := m.readWhole(sum, keys)
		if err != nil || head.Name != name {
			reply.Findings = append(reply.Findings, finding.RestoreLeft.Newf("a worker's copy of %s is left out: it is damaged, or no key at hand opens it", name))
			return false
		}
		if name > newest.Name {
			newest = head
		}
		return true
	})
	if newest.Record != nil {
		if err := m.takeRecord(ctx, newest); err != nil {
			reply.Findings = append(reply.Findings, finding.RestoreLeft.Newf("the record of the newer %s is left out: %v", newest.Name, err))
		} else {
			reply.RecordBackup = newest.Name
		}
	}
	return reply, m.Store.Update(ctx, func(next *hkctlv1.Record) error {
		if len(kept) > 0 {
			next.Backups = &hkctlv1.Backups{Local: kept}
		}
		return nil
	})
}

// awaitSurvivors gives the agents on running servers their time to find this controller.
func (r *run) awaitSurvivors(ctx context.Context) error {
	if err := r.observeMachines(ctx); err != nil {
		return err
	}
	_, err := r.await(ctx, reconnectLimit, func(w clusterstate.World) bool {
		return !slices.ContainsFunc(w.SortedNodes(), func(n *hkctlv1.NodeRecord) bool {
			return node.HasMachine(n) && node.ReturnsUnasked(n) && !w.IsOff(n) && !w.Agents[n.GetName()].Connected
		})
	})
	return err
}

func (m *Manager) readWhole(sum string, keys []age.Identity) (archive.Head, error) {
	file, err := m.Blobs.Open(sum)
	if err != nil {
		return archive.Head{}, err
	}
	defer file.Close()
	opened, err := archive.Open(file, keys...)
	if err == nil {
		err = opened.Of(m.Store.View().GetClusterId())
	}
	if err != nil {
		return archive.Head{}, err
	}
	return opened.Head, opened.Verify()
}

// takeRecord replaces a record that waits for its restore with a newer backup's.
func (m *Manager) takeRecord(ctx context.Context, backup archive.Head) error {
	present := record.Clone(m.Store.View().Record)
	own, next := present.GetNodes()[m.Self()], backup.Record
	view, err := record.NewView(next, nil)
	if err != nil {
		return err
	}
	if _, known := view.Spec.Pool(own.GetPool()); !known || !bytes.Equal(next.GetSecrets().GetCaCertificate(), present.GetSecrets().GetCaCertificate()) {
		return finding.RecoveryRefused.Errorf("it has another CA, or no pool %s", own.GetPool())
	}
	// hkctl has looked these up again, since a snapshot may have been pruned.
	for _, image := range view.Current().GetImages() {
		if now := hetznerdata.Image(record.Current(present).GetImages(), image.GetName(), image.GetArch()); now != nil {
			image.Id, image.Version = now.GetId(), now.GetVersion()
		}
	}
	if later := present.GetSecrets(); slices.Contains(later.GetEarlierBackupKeys(), next.GetSecrets().GetBackupKey()) {
		next.Secrets.BackupKey, next.Secrets.EarlierBackupKeys = later.GetBackupKey(), later.GetEarlierBackupKeys()
		// hkctl has found secrets newer than its backup's, and its plan says that all are replaced.
		record.QueueEveryRotation(next, present.GetRotation().GetRequestedBy())
	}
	present.Recovery.RecordBackup = backup.Name
	standIn(next, own, present)
	next.Attempt = max(next.GetAttempt(), present.GetAttempt())
	return m.adopt(ctx, next)
}
