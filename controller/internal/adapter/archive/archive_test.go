package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// sample returns an archive that format 1 wrote, and its key. Every later release must open it.
func sample(t *testing.T) ([]byte, *age.X25519Identity) {
	t.Helper()
	content, err := os.ReadFile("testdata/format-1" + Extension)
	text, keyErr := os.ReadFile("testdata/sample-key.txt")
	key, parseErr := age.ParseX25519Identity(strings.TrimSpace(string(text)))
	if err := errors.Join(err, keyErr, parseErr); err != nil {
		t.Fatal(err)
	}
	return content, key
}

func readAll(content []byte, key age.Identity) (Head, string, error) {
	opened, err := Open(bytes.NewReader(content), key)
	if err != nil {
		return Head{}, "", err
	}
	snapshot, err := io.ReadAll(opened)
	return opened.Head, string(snapshot), err
}

func TestFormatOneStillOpens(t *testing.T) {
	head, snapshot, err := readAll(sample(t))
	want := Manifest{Format: 1, Name: "prod-20260301-120000-manual", ClusterID: "0123abcd", Time: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), K3sVersion: "v1.34.3+k3s1"}
	if err != nil || head.Manifest != want || head.Token != "K10cafe::server:sample" || head.Record.GetFounding().GetKubeSystemUid() != "sample-uid" || snapshot != "etcd's data" {
		t.Errorf("got %+v with %q, %v", head, snapshot, err)
	}
}

func TestEachRecipientOpensItAndNoOtherKey(t *testing.T) {
	content, key := sample(t)
	head, _, err := readAll(content, key)
	second, keyErr := age.GenerateX25519Identity()
	var written bytes.Buffer
	large := strings.Repeat("0123456789", 100_000)
	if err := errors.Join(err, keyErr, Write(&written, []age.Recipient{key.Recipient(), second.Recipient()}, head, strings.NewReader(large), int64(len(large)))); err != nil {
		t.Fatal(err)
	}
	for _, k := range []age.Identity{key, second} {
		if got, snapshot, err := readAll(written.Bytes(), k); err != nil || got.Manifest != head.Manifest || snapshot != large {
			t.Errorf("got %+v with %d bytes, %v", got.Manifest, len(snapshot), err)
		}
	}
	if _, _, err := readAll(content, second); !errors.Is(err, ErrWrongKey) {
		t.Errorf("with another key: %v", err)
	}
	if err := Write(io.Discard, []age.Recipient{key.Recipient()}, head, strings.NewReader("short"), 6); err == nil {
		t.Error("a snapshot that ends early was packed")
	}
}

func TestEveryCutAndFlippedByteIsNoticed(t *testing.T) {
	content, key := sample(t)
	for i := range content {
		flipped := slices.Clone(content)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{content[:i], flipped} {
			if _, _, err := readAll(damaged, key); !finding.In(err).Has(finding.BackupUnusable) {
				t.Fatalf("damage at byte %d: %v", i, err)
			}
		}
	}
}

func TestRefusesANewerFormatOrNone(t *testing.T) {
	checkRefused(t, fmt.Sprintf(`{"format": %d, "name": ["another shape"]}`, Format+1), "use a newer hkctl")
	checkRefused(t, `{"name": "prod-20260301-120000-manual"}`, "names no format")
}

func checkRefused(t *testing.T, manifest, want string) {
	t.Helper()
	_, key := sample(t)
	var content bytes.Buffer
	encrypted, err := age.Encrypt(&content, key.Recipient())
	if err != nil {
		t.Fatal(err)
	}
	packed := gzip.NewWriter(encrypted)
	files := tar.NewWriter(packed)
	headerErr := files.WriteHeader(&tar.Header{Name: manifestFile, Size: int64(len(manifest))})
	_, err = io.WriteString(files, manifest)
	if err := errors.Join(headerErr, err, files.Close(), packed.Close(), encrypted.Close()); err != nil {
		t.Fatal(err)
	}
	if _, _, err := readAll(content.Bytes(), key); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", manifest, err, want)
	}
}

func TestRetentionCountsEachKindAndSparesTheRest(t *testing.T) {
	var names []string
	for day, kind := range []Kind{Manual, Upgrade, Scheduled, Manual, Scheduled, Manual, Scheduled, "future", "future", "future"} {
		names = append(names, Name("prod-2", time.Date(2026, 3, 1+day, 0, 0, 0, 0, time.UTC), kind))
	}
	if got := Expired(names, 2); !slices.Equal(got, []string{"prod-2-20260303-000000-scheduled"}) {
		t.Errorf("got %v", got)
	}
	for _, name := range []string{"", "../prod-20260301-120000-manual", "prod-20261301-120000-manual", "prod-20260301-120000-manual\n"} {
		if _, _, ok := ParseName(name); ok {
			t.Errorf("%q passes as a name", name)
		}
	}
}
