package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func specWith(manifest string) []byte {
	return fmt.Appendf(nil, `%s,"manifests":[{"name":"app","content":%q}]}`, strings.TrimSuffix(clusterJSON, "}"), manifest)
}

func revise(t *testing.T, s *Store, spec []byte) {
	t.Helper()
	err := s.Update(t.Context(), func(r *hkctlv1.Record) error {
		r.Revisions = append(r.Revisions, &hkctlv1.Revision{Number: record.Current(r).GetNumber() + 1, Spec: spec})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestLargeSpecOutlivesTheLossOfEitherCopy(t *testing.T) {
	large := specWith(strings.Repeat("x", 2<<20))
	for _, lost := range []string{fileName, contentsName} {
		dir := t.TempDir()
		s := writable(t, dir)
		revise(t, s, large)
		if err := errors.Join(s.Close(), os.RemoveAll(filepath.Join(dir, lost))); err != nil {
			t.Fatal(err)
		}
		if view := open(t, dir).View(); view == nil || !bytes.Equal(view.Current().GetSpec(), large) {
			t.Errorf("without %s, the spec is lost", lost)
		}
	}
}

func TestAWriteDoesNotCopyTheSpec(t *testing.T) {
	s := writable(t, t.TempDir())
	revise(t, s, specWith(strings.Repeat("x", 8<<20)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := s.Update(t.Context(), nextAttempt)
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err != nil || took > 1<<20 {
		t.Errorf("the write took %d KiB: %v", took>>10, err)
	}
}

func TestSpecsThatLeaveTheHistoryAreDeleted(t *testing.T) {
	dir := t.TempDir()
	s := writable(t, dir)
	for n := range record.HistoryLength + 2 {
		revise(t, s, specWith(fmt.Sprint(n)))
	}
	if files, err := os.ReadDir(filepath.Join(dir, contentsName)); err != nil || len(files) != record.HistoryLength {
		t.Errorf("%d parts are kept: %v", len(files), err)
	}
}

func TestFormatOneStaysAsItIsUntilItIsRaised(t *testing.T) {
	s, old := open(t, t.TempDir()), first()
	old.Format = 1
	if err := s.Adopt(t.Context(), old); err != nil {
		t.Fatal(err)
	}
	s.SetCommit(func(_, _ *hkctlv1.Record) error { return nil })
	revise(t, s, specWith("before"))
	if stored := record.Packed(s.View().Record); len(stored.GetHistory()) > 0 || len(record.Current(stored).GetSpec()) == 0 {
		t.Fatalf("an older controller would misread %v", stored)
	}
	err := s.Update(t.Context(), func(r *hkctlv1.Record) error {
		r.Format, r.Revisions = record.Format, append(r.Revisions, &hkctlv1.Revision{Number: 3, Spec: specWith("after")})
		return nil
	})
	got, specErr := record.Spec(s.View().Record, 2, s.Contents().Source())
	if err := errors.Join(err, specErr); err != nil || !bytes.Equal(got, specWith("before")) {
		t.Errorf("the last revision of format 1 is %q: %v", got, err)
	}
}
