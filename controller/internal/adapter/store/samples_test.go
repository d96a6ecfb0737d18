package store

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/record/recordtest"
)

func TestReleasedDatabaseAndSpareEachOpenAlone(t *testing.T) {
	for sample, name := range map[string]string{"record-v1.db.gz": "record.db", "record-v1.spare": "record-v1.spare"} {
		t.Run(name, func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join("testdata/dadc4d0", sample))
			if err == nil && filepath.Ext(sample) == ".gz" {
				data, err = gunzip(data)
			}
			if err != nil {
				t.Fatal(err)
			}
			dir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
				t.Fatal(err)
			}
			s := open(t, dir)
			if s.View() == nil {
				t.Fatalf("no record was found; damage: %v", s.Damage)
			}
			recordtest.CheckWhole(t, s.View().Record)
		})
	}
}

func gunzip(packed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}
