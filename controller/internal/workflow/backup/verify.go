package backup

import (
	"context"
	"io"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Verify reads this controller's copy of a backup, and the bucket's.
func (m *Manager) Verify(ctx context.Context, name string) (copies []*hkctlv1.CheckedCopy, err error) {
	if _, _, ok := archive.ParseName(name); !ok {
		return nil, unknown(name)
	}
	note := func(place string, fault error) {
		copies = append(copies, &hkctlv1.CheckedCopy{Place: place})
		if fault != nil {
			copies[len(copies)-1].Fault = fault.Error()
		}
	}
	if local := find(m.Store.View().Record, name); local != nil {
		m.fetch(ctx, local.GetSha256())
		note(m.Self(), m.verifyBlob(ctx, local.GetSha256()))
	}
	remote, err := m.bucket()
	var content io.ReadCloser
	if remote != nil && err == nil {
		content, err = remote.Open(ctx, name)
	}
	if err != nil {
		note("the bucket", err)
	} else if content != nil {
		note("the bucket", m.verify(ctx, content))
	}
	if len(copies) == 0 {
		return nil, unknown(name)
	}
	return copies, nil
}

func (m *Manager) verifyBlob(ctx context.Context, sum string) error {
	file, err := m.Blobs.Open(sum)
	if err != nil {
		return err
	}
	return m.verify(ctx, file)
}

func (m *Manager) verify(ctx context.Context, content io.ReadCloser) error {
	defer content.Close()
	keys, err := m.Keys(ctx)
	if err != nil {
		return err
	}
	opened, err := archive.Open(content, keys...)
	if err == nil {
		err = opened.Of(m.Store.View().GetClusterId())
	}
	if err == nil {
		err = opened.Verify()
	}
	return err
}
