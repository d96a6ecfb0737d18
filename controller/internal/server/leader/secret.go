package leader

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	secretName = "hkctl-record"
	// The record is gzipped protobuf, and names its own format.
	recordKey   = "record.pb.gz"
	sequenceKey = "sequence"
	// maxRecordBytes is a Secret's limit, less room for the rest.
	maxRecordBytes = 1<<20 - 4<<10
)

// secret is the shared copy of the record, as last read or written.
type secret struct {
	*clusterstate.Shared
	version  string
	sequence uint64
	// packer is kept, since a new one takes a megabyte.
	packer *gzip.Writer
}

func (s *secret) get(ctx context.Context) (stored kube.Secret, err error) {
	err = withCluster(ctx, s.Shared, func(ctx context.Context, cluster kube.Cluster) error {
		stored, err = cluster.GetSecret(ctx, kube.SystemNamespace, secretName)
		return err
	})
	if errors.Is(err, kube.ErrNotFound) {
		return kube.Secret{}, nil
	}
	return stored, err
}

func sequenceOf(stored kube.Secret) uint64 {
	sequence, _ := strconv.ParseUint(string(stored.Data[sequenceKey]), 10, 64) // 0 if there is no Secret.
	return sequence
}

// RecordIsShared reports whether the Secret holds this controller's own record, as of a sequence or later.
func (election Election) RecordIsShared(ctx context.Context, sequence uint64) bool {
	stored, err := (&secret{Shared: election.Shared}).get(ctx)
	return err == nil && sequenceOf(stored) >= sequence && stored.Annotations["hkctl/written-by"] == election.Self()
}

// pull reads the Secret, and adopts its record if that is newer than ours.
func (s *secret) pull(ctx context.Context) error {
	stored, err := s.get(ctx)
	if err != nil {
		return err
	}
	s.version, s.sequence = stored.Version, sequenceOf(stored)
	if view := s.Store.View(); s.sequence == 0 || view != nil && s.sequence <= view.GetSequence() {
		return nil
	}
	newer, err := decode(stored.Data[recordKey])
	if err != nil {
		return fmt.Errorf("read the Secret %s: %w", secretName, err)
	}
	return s.Store.Adopt(ctx, newer)
}

// push replaces the version that was last seen, or returns kube.ErrConflict.
func (s *secret) push(ctx context.Context, next *hkctlv1.Record) error {
	data, err := s.encode(next)
	if err != nil {
		return err
	}
	return withCluster(ctx, s.Shared, func(ctx context.Context, cluster kube.Cluster) error {
		stored, err := cluster.PutSecret(ctx, kube.Secret{
			Namespace: kube.SystemNamespace, Name: secretName, Version: s.version,
			// Kubernetes keeps the version of a write that changes nothing, and a takeover must change it.
			Annotations: map[string]string{"hkctl/written-by": s.Self()},
			Data:        map[string][]byte{recordKey: data, sequenceKey: strconv.AppendUint(nil, next.GetSequence(), 10)},
		})
		if err == nil {
			s.version, s.sequence = stored.Version, next.GetSequence()
		}
		return err
	})
}

// landed reports whether a push whose answer was lost had its effect.
func (s *secret) landed(ctx context.Context, next *hkctlv1.Record) bool {
	stored, err := s.get(ctx)
	if err != nil || sequenceOf(stored) != next.GetSequence() || stored.Annotations["hkctl/written-by"] != s.Self() {
		return false
	}
	s.version, s.sequence = stored.Version, next.GetSequence()
	return true
}

func (s *secret) encode(r *hkctlv1.Record) ([]byte, error) {
	data, err := proto.Marshal(r)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	if s.packer == nil {
		s.packer = gzip.NewWriter(&packed)
	}
	writer := s.packer
	writer.Reset(&packed)
	if _, err := writer.Write(data); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	if packed.Len() > maxRecordBytes {
		return nil, finding.RecordUnsaved.Errorf("the cluster record would take %d KiB compressed, and a Secret holds 1 MiB", packed.Len()>>10)
	}
	return packed.Bytes(), nil
}

func decode(packed []byte) (*hkctlv1.Record, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	r := new(hkctlv1.Record)
	return r, proto.Unmarshal(data, r)
}
