package backup

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/bucket"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// transferLimit allows for etcd's largest database on a slow line.
const transferLimit = 30 * time.Minute

// bucket returns nil if the cluster has none.
func (m *Manager) bucket() (*bucket.Bucket, error) {
	view := m.Store.View()
	return bucket.Of(view.Spec, view.GetClusterId(), m.Transport)
}

// List returns the backups on the control planes and in the bucket, oldest first. With an error, it still returns the former.
func (m *Manager) List(ctx context.Context) ([]*hkctlv1.Backup, error) {
	var all []*hkctlv1.Backup
	view := m.Store.View()
	for _, b := range view.GetBackups().GetLocal() {
		b = proto.CloneOf(b)
		b.Workers = slices.DeleteFunc(b.Workers, func(name string) bool { return !isWorker(view.Node(name)) })
		all = append(all, b)
	}
	remote, err := m.bucket()
	if remote == nil || err != nil {
		return all, err
	}
	stored, err := remote.List(ctx)
	if err != nil {
		return all, err
	}
	for _, b := range all {
		b.Bucket = "" // The listing knows better.
	}
	for _, b := range stored {
		if i := slices.IndexFunc(all, func(local *hkctlv1.Backup) bool { return local.GetName() == b.GetName() }); i >= 0 {
			all[i].Bucket = b.GetBucket()
		} else {
			all = append(all, b)
		}
	}
	slices.SortFunc(all, func(a, b *hkctlv1.Backup) int { return strings.Compare(a.GetName(), b.GetName()) })
	return all, nil
}

func unknown(name string) error {
	return &finding.Error{Code: codes.NotFound, Findings: finding.List{finding.BackupUnknown.Newf("the cluster has no backup named %q", name)}}
}

// Open returns a backup's archive: from this disk, from another control plane's, or from the bucket.
func (m *Manager) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	if _, _, ok := archive.ParseName(name); !ok {
		return nil, unknown(name)
	}
	if local := find(m.Store.View().Record, name); local != nil && m.fetch(ctx, local.GetSha256()) {
		return m.Blobs.Open(local.GetSha256())
	}
	remote, err := m.bucket()
	var content io.ReadCloser
	if remote != nil && err == nil {
		content, err = remote.Open(ctx, name)
	}
	if content == nil && err == nil {
		err = unknown(name)
	}
	return content, err
}

// Upload copies a backup to the bucket, unless it is there or there is none. It returns the backup as it then stands.
func (m *Manager) Upload(ctx context.Context, name string) (*hkctlv1.Backup, error) {
	release, err := take(ctx, m.copying)
	if err != nil {
		return nil, err
	}
	defer release()
	view := m.Store.View()
	local, address := find(view.Record, name), bucket.Address(view.Spec, view.GetClusterId())
	if local == nil || address == "" || local.GetBucket() == address {
		return local, nil
	}
	remote, err := bucket.Of(view.Spec, view.GetClusterId(), m.Transport)
	if err != nil {
		return local, err
	}
	file, err := m.Blobs.Open(local.GetSha256())
	if err != nil {
		return local, err
	}
	defer file.Close()
	limited, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	if err := remote.Put(limited, name, file, local.GetSize()); err != nil {
		return local, err
	}
	local.Bucket = address
	return local, m.Store.Update(ctx, func(r *hkctlv1.Record) error {
		for _, b := range r.GetBackups().GetLocal() {
			if b.GetName() == name {
				b.Bucket = address
			}
		}
		return nil
	})
}

// Delete removes a backup from the bucket and from the record. Each controller then drops its blob.
func (m *Manager) Delete(ctx context.Context, actor, name string) error {
	all, err := m.List(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(all, func(b *hkctlv1.Backup) bool { return b.GetName() == name }) {
		return unknown(name)
	}
	remote, err := m.bucket()
	if remote != nil && err == nil {
		err = remote.Delete(ctx, name)
	}
	if err == nil {
		err = m.forget(ctx, []string{name})
	}
	if err == nil {
		m.Events.Auditf(actor, "backup-deleted", "", "%s deleted the backup %s", actor, name)
	}
	return err
}

func (m *Manager) forget(ctx context.Context, names []string) error {
	return m.Store.Update(ctx, func(r *hkctlv1.Record) error {
		stateOf(r).Local = slices.DeleteFunc(stateOf(r).Local, func(b *hkctlv1.Backup) bool { return slices.Contains(names, b.GetName()) })
		return nil
	})
}

func namesOf(backups []*hkctlv1.Backup) []string {
	names := make([]string, len(backups))
	for i, b := range backups {
		names[i] = b.GetName()
	}
	return names
}

// Needs reports whether a record needs a blob: as a backup, or as the snapshot of a restore under way.
func Needs(r *hkctlv1.Record, sum string) bool {
	return r.GetRecovery().GetSnapshotSha256() == sum ||
		slices.ContainsFunc(r.GetBackups().GetLocal(), func(b *hkctlv1.Backup) bool { return b.GetSha256() == sum })
}
