package archive

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/model/record/recordtest"
)

func TestReleasedBackupOpensWhole(t *testing.T) {
	content, err := os.ReadFile("testdata/dadc4d0/backup-v1.tar.gz.age")
	keyFile, keyErr := os.ReadFile("testdata/dadc4d0/key.txt")
	keys, parseErr := age.ParseIdentities(bytes.NewReader(keyFile))
	if err := errors.Join(err, keyErr, parseErr); err != nil {
		t.Fatal(err)
	}
	head, snapshot, err := readAll(content, keys[0])
	if err != nil {
		t.Fatal(err)
	}
	want := Manifest{Format: 1, Name: "prod-20260301-120000-manual", ClusterID: "0123456789abcdef", Time: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), K3sVersion: "v1.34.3+k3s1"}
	if head.Manifest != want || head.Token != "K10cafe::server:sample" || snapshot != strings.Repeat("etcd's data\n", 10_000) {
		t.Errorf("got %+v, the token %q and a snapshot of %d bytes", head.Manifest, head.Token, len(snapshot))
	}
	recordtest.CheckWhole(t, head.Record)
}
