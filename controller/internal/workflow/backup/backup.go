// Package backup makes, keeps and finds a cluster's backups. Each is a blob on
// every control plane, listed in the record, and an object in the bucket if there is one.
package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"filippo.io/age"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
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
)

// Keeper is one controller's access to the backups.
type Keeper struct {
	env *core.Env
	// making and copying are semaphores: one snapshot at a time, and one upload.
	making, copying chan struct{}
}

// New returns a keeper that does nothing until it is called or run.
func New(env *core.Env) *Keeper {
	return &Keeper{env: env, making: make(chan struct{}, 1), copying: make(chan struct{}, 1)}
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
func (k *Keeper) Key(ctx context.Context) (*age.X25519Identity, error) {
	if k.env.Store.View().GetSecrets().GetBackupKey() == "" {
		fresh, err := age.GenerateX25519Identity()
		if err != nil {
			return nil, err
		}
		err = k.env.Store.Update(ctx, func(r *hkctlv1.Record) error {
			r.Secrets.BackupKey = cmp.Or(r.GetSecrets().GetBackupKey(), fresh.String())
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return age.ParseX25519Identity(k.env.Store.View().GetSecrets().GetBackupKey())
}

// BeforeUpgrade makes the backup that a k3s upgrade begins with.
func (k *Keeper) BeforeUpgrade(ctx context.Context) error {
	_, err := k.Create(ctx, "", archive.Upgrade)
	return err
}

// Create makes a backup on this controller's disk. The actor is empty if no operator asked for it.
func (k *Keeper) Create(ctx context.Context, actor string, kind archive.Kind) (*hkctlv1.Backup, error) {
	release, err := take(ctx, k.making)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := obstacle(k.env.World(), k.env.Self()); err != nil {
		return nil, err
	}
	key, err := k.Key(ctx)
	if err != nil {
		return nil, err
	}
	// Names go by the second.
	for find(k.env.Store.View().Record, archive.Name(k.env.Store.View().GetName(), time.Now(), kind)) != nil && sleep.For(ctx, time.Second) {
	}
	view, began := k.env.Store.View(), time.Now()
	defer k.cleanUp(ctx)
	save := &hkctlv1.Operation_SaveSnapshot{SaveSnapshot: &hkctlv1.SaveSnapshot{Name: snapshotName}}
	result, err := k.env.Operate(ctx, k.env.Self(), &hkctlv1.Operation{Id: newOperationID(), Action: save}, "saving a snapshot of etcd", snapshotLimit)
	if err != nil {
		return nil, err
	}
	if now := k.env.Store.View(); rotating(now) || now.GetSecrets().GetK3SServerPassword() != view.GetSecrets().GetK3SServerPassword() {
		return nil, finding.BackupFailed.Errorf("the k3s token is being rotated, so it is not known which one opens the snapshot")
	}
	made, err := k.pack(view, key, kind, began, result.GetPath())
	if err != nil {
		return nil, finding.BackupFailed.Errorf("pack the snapshot %s: %v", result.GetPath(), err)
	}
	err = k.env.Store.Update(ctx, func(r *hkctlv1.Record) error {
		stateOf(r).Local = append(stateOf(r).Local, made)
		return nil
	})
	if err == nil {
		k.env.Events.Auditf(actor, "backup-created", "", "made the backup %s", made.GetName())
	}
	return made, err
}

// obstacle says why no backup can be made now, if none can.
func obstacle(w core.World, self string) error {
	switch {
	case w.Recovering():
		return finding.BackupFailed.Errorf("a restore or a recovery has not finished")
	case !w.Founded() || !w.Kubernetes.Up:
		return finding.BackupFailed.Errorf("a backup needs Kubernetes, and its API does not answer on %s", self)
	case !w.Agents[self].Connected && w.Now.Sub(w.Standing.Changed) > time.Minute:
		return finding.BackupFailed.Errorf("the agent on %s, which takes the snapshot, is not connected", self)
	}
	return nil
}

func rotating(view *record.View) bool {
	return view.GetSecrets().GetK3SRotation().GetNextServerPassword() != ""
}

func newOperationID() string { return operationPrefix + strings.ToLower(rand.Text()[:12]) }

// cleanUp deletes k3s's unencrypted snapshots, those of a backup that was cut short included.
func (k *Keeper) cleanUp(ctx context.Context) {
	remove := &hkctlv1.Operation_DeleteSnapshots{DeleteSnapshots: &hkctlv1.DeleteSnapshots{Name: snapshotName}}
	_, err := k.env.Operate(ctx, k.env.Self(), &hkctlv1.Operation{Id: newOperationID(), Action: remove}, "deleting k3s's snapshot", deleteLimit)
	err = errors.Join(err, k.env.Store.Update(ctx, func(r *hkctlv1.Record) error {
		for _, node := range r.GetNodes() {
			core.DropOperations(node, operationPrefix)
		}
		return nil
	}))
	if err != nil {
		k.env.Log.Warn("k3s's snapshot stays until the next backup", "err", err)
	}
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
