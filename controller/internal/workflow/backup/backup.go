// Package backup makes, keeps and finds a cluster's backups. Each is a blob on
// every control plane, listed in the record, and an object in the bucket. With no bucket, two workers keep a copy.
package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"time"

	"filippo.io/age"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/adapter/peers"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// snapshotName starts the names of the files that k3s saves for us.
	snapshotName    = "hkctl-backup"
	operationPrefix = "backup-"
	// k3s gives a snapshot two minutes, and its own upload, if one is configured, five more.
	snapshotLimit = 8 * time.Minute
	deleteLimit   = time.Minute
	settleLimit   = 5 * time.Second
)

// Manager is one controller's access to the backups.
type Manager struct {
	*clusterstate.Shared
	Options
	// making and copying are semaphores: one snapshot at a time, and one upload.
	making, copying chan struct{}
	workers         workerCopies
}

// Options say where backups come from and go to.
type Options struct {
	// Files has the snapshots that k3s saves.
	Files hostfs.Files
	Blobs blobs.Store
	Peers *peers.Peers
	// Transport reaches the bucket.
	Transport http.RoundTripper
}

// New returns a manager that does nothing until it is called or run.
func New(shared *clusterstate.Shared, options Options) *Manager {
	return &Manager{Shared: shared, Options: options, making: make(chan struct{}, 1), copying: make(chan struct{}, 1), workers: workerCopies{turn: make(chan struct{}, 1)}}
}

func take(ctx context.Context, turn chan struct{}) (release func(), err error) {
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Key returns the cluster's key, making it the first time.
func (m *Manager) Key(ctx context.Context) (*age.X25519Identity, error) {
	if m.Store.View().GetSecrets().GetBackupKey() == "" {
		fresh, err := age.GenerateX25519Identity()
		if err != nil {
			return nil, err
		}
		err = m.Store.Update(ctx, func(r *hkctlv1.Record) error {
			r.Secrets.BackupKey = cmp.Or(r.GetSecrets().GetBackupKey(), fresh.String())
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return age.ParseX25519Identity(m.Store.View().GetSecrets().GetBackupKey())
}

// Keys returns all that open the cluster's backups.
func (m *Manager) Keys(ctx context.Context) ([]age.Identity, error) {
	key, err := m.Key(ctx)
	if err != nil {
		return nil, err
	}
	return age.ParseIdentities(strings.NewReader(key.String() + "\n" + strings.Join(m.Store.View().GetSecrets().GetEarlierBackupKeys(), "\n")))
}

// AfterRotation makes the backup that a rotation ends with.
func (m *Manager) AfterRotation(ctx context.Context) error {
	_, err := m.Create(ctx, "", archive.Rotation)
	return err
}

// BeforeUpgrade makes the backup that a k3s upgrade begins with.
func (m *Manager) BeforeUpgrade(ctx context.Context) error {
	_, err := m.Create(ctx, "", archive.Upgrade)
	return err
}

// Create makes a backup on this controller's disk. The actor is empty if no operator asked for it.
func (m *Manager) Create(ctx context.Context, actor string, kind archive.Kind) (*hkctlv1.Backup, error) {
	release, err := take(ctx, m.making)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := obstacle(m.World()); err != nil {
		return nil, err
	}
	key, err := m.Key(ctx)
	if err != nil {
		return nil, err
	}
	view, began := m.Store.View(), time.Now()
	defer m.cleanUp(ctx)
	save := &hkctlv1.Operation_SaveSnapshot{SaveSnapshot: &hkctlv1.SaveSnapshot{Name: snapshotName}}
	result, err := m.Operate(ctx, m.Self(), &hkctlv1.Operation{Id: newOperationID(), Action: save}, "saving a snapshot of etcd", snapshotLimit)
	if err != nil {
		return nil, err
	}
	if now := m.Store.View(); rotating(now) || now.GetSecrets().GetK3SServerPassword() != view.GetSecrets().GetK3SServerPassword() {
		return nil, finding.BackupFailed.Errorf("the k3s token is being rotated, so it is not known which one opens the snapshot")
	}
	made, err := m.pack(view, key, nextName(view, began, kind), began, result.GetPath())
	if err != nil {
		return nil, finding.BackupFailed.Errorf("pack the snapshot %s: %v", result.GetPath(), err)
	}
	if err := m.verifyBlob(ctx, made.GetSha256()); err != nil {
		return nil, finding.BackupFailed.Errorf("check %s: %v", made.GetName(), err)
	}
	made.Verified = true
	err = m.Store.Update(ctx, func(r *hkctlv1.Record) error {
		stateOf(r).Local = append(stateOf(r).Local, made)
		return nil
	})
	if err == nil {
		m.Events.Auditf(actor, "backup-created", "", "made the backup %s", made.GetName())
	}
	return made, err
}

// nextName gives each backup a second of its own, since names say which has the newest record.
func nextName(view *record.View, at time.Time, kind archive.Kind) string {
	for _, b := range view.GetBackups().GetLocal() {
		if taken, _, _ := archive.ParseName(b.GetName()); at.Before(taken.Add(time.Second)) {
			at = taken.Add(time.Second)
		}
	}
	return archive.Name(view.GetName(), at, kind)
}

// obstacle says why no backup can be made now, if none can.
func obstacle(w clusterstate.World) error {
	switch {
	case w.Recovering():
		return finding.BackupFailed.Errorf("a restore or a recovery has not finished")
	case !w.Founded() || !w.Kubernetes.Up:
		return finding.BackupFailed.Errorf("a backup needs Kubernetes, and its API does not answer on %s", w.Self)
	case !w.Agents[w.Self].Connected && w.Now.Sub(w.Standing.Changed) > time.Minute:
		return finding.BackupFailed.Errorf("the agent on %s, which takes the snapshot, is not connected", w.Self)
	}
	return nil
}

func rotating(view *record.View) bool {
	return view.GetSecrets().GetK3SRotation().GetNextServerPassword() != ""
}

func newOperationID() string { return operationPrefix + strings.ToLower(rand.Text()[:12]) }

// cleanUp deletes k3s's unencrypted snapshots, those of a backup that was cut short included.
func (m *Manager) cleanUp(ctx context.Context) {
	remove := &hkctlv1.Operation_DeleteSnapshots{DeleteSnapshots: &hkctlv1.DeleteSnapshots{Name: snapshotName}}
	_, err := m.Operate(ctx, m.Self(), &hkctlv1.Operation{Id: newOperationID(), Action: remove}, "deleting k3s's snapshot", deleteLimit)
	err = errors.Join(err, m.Store.Update(ctx, func(r *hkctlv1.Record) error {
		for _, n := range r.GetNodes() {
			node.DropOperations(n, operationPrefix)
		}
		return nil
	}))
	if err != nil {
		m.Log.Warn("k3s's snapshot stays until the next backup", "err", err)
		return
	}
	// Until its agent has dropped the operations too, the node does not count as ready.
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	_ = m.Until(ctx, func(w clusterstate.World) (bool, error) { // The status says why, if it takes longer.
		return w.Agents[w.Self].Health.GetHeldDigest() == w.Desired(w.Self).GetDigest() && w.HasApplied(w.Self), nil
	})
}

func stateOf(r *hkctlv1.Record) *hkctlv1.Backups {
	if r.Backups == nil {
		r.Backups = new(hkctlv1.Backups)
	}
	return r.Backups
}

// find returns a copy of the record's entry for a backup, or nil.
func find(r *hkctlv1.Record, name string) *hkctlv1.Backup {
	for _, b := range r.GetBackups().GetLocal() {
		if b.GetName() == name {
			return proto.CloneOf(b)
		}
	}
	return nil
}
