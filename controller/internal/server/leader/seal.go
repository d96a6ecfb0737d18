package leader

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// keyOf returns the key that seals a record and its specs. It is nil until a cluster of the first release has been updated.
func keyOf(r *hkctlv1.Record) pki.SealKey { return r.GetSecrets().GetRecordKey() }

// seal returns the Secret's entry for a record.
func (s *secret) seal(r *hkctlv1.Record) (entry string, data []byte, err error) {
	packed, key := record.Packed(r), keyOf(r)
	if len(key) == 0 {
		if len(r.GetSecrets().GetNextRecordKey()) > 0 {
			// The first key travels through the agents alone. Another controller that takes over makes its own.
			packed.Secrets = proto.CloneOf(r.GetSecrets())
			packed.Secrets.NextRecordKey = nil
		}
		data, err = s.encode(packed)
		return plainKey, data, err
	}
	data, err = s.encode(packed)
	return sealedKey, key.Seal(secretName, data), err
}

// open reads the Secret's record with the keys of the one that this controller has, which may be nil, or with those from its agent.
func (s *secret) open(stored kube.Secret, known *hkctlv1.Record) (*hkctlv1.Record, error) {
	sealed, isSealed := stored.Data[sealedKey]
	switch {
	case !isSealed && len(keyOf(known)) > 0:
		return nil, errors.New("it is not sealed, so no controller of this cluster wrote it")
	case !isSealed:
		return decode(stored.Data[plainKey])
	}
	for _, key := range record.RecordKeys(known) {
		if data, err := pki.SealKey(key).Open(secretName, sealed); err == nil {
			return decode(data)
		}
	}
	text, err := s.files.Read(layout.RecordKeysPath)
	if err != nil {
		return nil, fmt.Errorf("the agent has not supplied its key: %w", err)
	}
	for line := range strings.FieldsSeq(string(text)) {
		key, _ := hex.DecodeString(line) // A damaged key opens nothing, and the agent writes the file again.
		if data, err := pki.SealKey(key).Open(secretName, sealed); err == nil {
			return decode(data)
		}
	}
	return nil, fmt.Errorf("no key in %s opens it", layout.RecordKeysPath)
}
