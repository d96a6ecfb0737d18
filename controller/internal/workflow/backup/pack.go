package backup

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (m *Manager) pack(view *record.View, key *age.X25519Identity, name string, at time.Time, path string) (*hkctlv1.Backup, error) {
	recipients := []age.Recipient{key.Recipient()}
	for _, text := range view.Spec.Backup.Recipients {
		recipient, err := age.ParseX25519Recipient(text)
		if err != nil {
			return nil, fmt.Errorf("backup.recipients: %w", err)
		}
		recipients = append(recipients, recipient)
	}
	snapshot, err := m.Files.Open(path)
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	info, err := snapshot.Stat()
	if err != nil {
		return nil, err
	}
	own := view.Node(m.Self())
	running, _ := view.Revision(own.GetRevision())
	head := archive.Head{Record: record.Bundle(view.Record, m.Store.Contents().Source()), Token: view.K3sToken(own), Manifest: archive.Manifest{
		Name: name, ClusterID: view.GetClusterId(), Time: at.UTC(), K3sVersion: running.GetK3S().GetVersion(),
	}}
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := archive.Write(writer, recipients, head, snapshot, info.Size())
		writer.CloseWithError(err)
		written <- err
	}()
	counted := &counter{Reader: reader}
	sum, err := m.Blobs.Add(counted)
	reader.Close()
	if err = cmp.Or(err, <-written); err != nil {
		return nil, err
	}
	return &hkctlv1.Backup{Name: head.Name, Size: counted.bytes, Sha256: sum, Revision: view.Current().GetNumber(), K3SVersion: head.K3sVersion}, nil
}

type counter struct {
	io.Reader
	bytes int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += int64(n)
	return n, err
}
