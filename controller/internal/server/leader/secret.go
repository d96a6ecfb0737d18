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
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	secretName = "hkctl-record"
	// The record is gzipped protobuf, and names its own format. It is under plainKey only until it has a key.
	sealedKey   = "record.sealed"
	plainKey    = "record.pb.gz"
	sequenceKey = "sequence"
)

// secret is the shared copy of the record, as last read or written.
type secret struct {
	*clusterstate.Shared
	files    hostfs.Files
	version  string
	sequence uint64
	// pushed is the record that this controller last wrote, or nil while that is in doubt.
	pushed *hkctlv1.Record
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
	var known *hkctlv1.Record
	if view := s.Store.View(); view != nil {
		known = view.Record
	}
	if s.sequence <= known.GetSequence() {
		return nil
	}
	newer, err := s.open(stored, known)
	if err == nil {
		err = record.Unpack(newer, known, s.Store.Contents().Source().Or(sharedParts(ctx, s.Shared, keyOf(newer))))
	}
	if err != nil {
		return fmt.Errorf("read the Secret %s: %w", secretName, err)
	}
	return s.Store.Adopt(ctx, newer)
}

// push replaces the version that was last seen, or returns kube.ErrConflict.
func (s *secret) push(ctx context.Context, next *hkctlv1.Record) error {
	entry, data, err := s.seal(next)
	if err != nil {
		return err
	}
	before := s.pushed
	resealed := before != nil && !bytes.Equal(keyOf(before), keyOf(next))
	var unused map[string]bool
	// The specs come first, so that whoever reads the record finds them.
	if s.pushed = nil; len(record.Contents(next)) > 0 && (resealed || !record.SameContents(before, next)) {
		if unused, err = s.putParts(ctx, next); err != nil {
			return err
		}
	}
	err = withCluster(ctx, s.Shared, func(ctx context.Context, cluster kube.Cluster) error {
		stored, err := cluster.PutSecret(ctx, kube.Secret{
			Namespace: kube.SystemNamespace, Name: secretName, Version: s.version,
			// Kubernetes keeps the version of a write that changes nothing, and a takeover must change it.
			Annotations: map[string]string{"hkctl/written-by": s.Self()},
			Data:        map[string][]byte{entry: data, sequenceKey: strconv.AppendUint(nil, next.GetSequence(), 10)},
		})
		if err == nil {
			s.version, s.sequence, s.pushed = stored.Version, next.GetSequence(), next
		}
		return err
	})
	if err == nil && resealed {
		_ = s.deleteParts(ctx, unused) // The next sweep takes what is left.
	}
	return err
}

// landed reports whether a push whose answer was lost had its effect.
func (s *secret) landed(ctx context.Context, next *hkctlv1.Record) bool {
	stored, err := s.get(ctx)
	if err != nil || sequenceOf(stored) != next.GetSequence() || stored.Annotations["hkctl/written-by"] != s.Self() {
		return false
	}
	s.version, s.sequence, s.pushed = stored.Version, next.GetSequence(), next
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
	if packed.Len() > record.MaxSharedBytes {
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
