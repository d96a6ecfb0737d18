package archive

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"slices"
	"testing"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
)

func TestVerifyMakesEtcdsOwnCheck(t *testing.T) {
	sample, err := os.ReadFile("testdata/dadc4d0/backup-v1.tar.gz.age")
	keyFile, keyErr := os.ReadFile("testdata/dadc4d0/key.txt")
	keys, parseErr := age.ParseIdentities(bytes.NewReader(keyFile))
	key, newErr := age.GenerateX25519Identity()
	if err := errors.Join(err, keyErr, parseErr, newErr); err != nil {
		t.Fatal(err)
	}
	released, err := Open(bytes.NewReader(sample), keys...)
	if err != nil {
		t.Fatal(err)
	}
	released.Record = record.Packed(released.Record)

	database := bytes.Repeat([]byte("page"), 4096)
	sum := sha256.Sum256(database)
	whole := slices.Concat(database, sum[:])
	for name, snapshot := range map[string][]byte{
		"whole": whole, "empty": nil, "with no checksum": database, "cut": whole[:len(whole)-1],
		"a block short": whole[etcdBlock:], "with a changed byte": slices.Concat([]byte("P"), whole[1:]),
	} {
		var packed bytes.Buffer
		if err := Write(&packed, []age.Recipient{key.Recipient()}, released.Head, bytes.NewReader(snapshot), int64(len(snapshot))); err != nil {
			t.Fatal(err)
		}
		opened, err := Open(&packed, key)
		if err != nil {
			t.Fatal(err)
		}
		if err := opened.Verify(); (err == nil) != (name == "whole") || err != nil && !finding.In(err).Has(finding.BackupUnusable) {
			t.Errorf("a snapshot that is %s: %v", name, err)
		}
	}
}
