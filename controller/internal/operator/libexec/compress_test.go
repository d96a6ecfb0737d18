package libexec

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/ulikunitz/xz"
)

func TestCompressKeepsThePartsInOrder(t *testing.T) {
	path, want := filepath.Join(t.TempDir(), "program"), append(make([]byte, partSize), "the second part"...)
	if err := os.WriteFile(path, want, 0o600); err != nil {
		t.Fatal(err)
	}
	compressed, err := Compress(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := xz.NewReader(bytes.NewReader(compressed))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(reader); err != nil || !bytes.Equal(got, want) || len(compressed) > len(want)/3 {
		t.Errorf("%d bytes became %d, and came back as %d with error %v", len(want), len(compressed), len(got), err)
	}
}
