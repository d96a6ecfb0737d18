package store

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const clusterJSON = `{"version":1,"name":"prod","control_planes":[{"name":"cp","type":"cx23","location":"fsn1","count":1}]}`

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(InFolder(dir))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func first() *hkctlv1.Record {
	return &hkctlv1.Record{Format: record.Format, Sequence: 1, Writer: "prod-cp-1", Revisions: []*hkctlv1.Revision{{Number: 1, Spec: []byte(clusterJSON)}}}
}

func writable(t *testing.T, dir string) *Store {
	t.Helper()
	s := open(t, dir)
	if err := s.Adopt(t.Context(), first()); err != nil {
		t.Fatal(err)
	}
	s.SetCommit(func(_, _ *hkctlv1.Record) error { return nil })
	return s
}

func nextAttempt(r *hkctlv1.Record) error {
	r.Attempt++
	return nil
}

func TestConcurrentChangesAllCountAndFailedOnesLeaveNoTrace(t *testing.T) {
	dir := t.TempDir()
	s, refused := writable(t, dir), errors.New("refused")
	var writers sync.WaitGroup
	for i := range 200 {
		writers.Go(func() {
			var want error
			if i%4 == 0 {
				want = refused
			}
			if got := s.Update(t.Context(), func(r *hkctlv1.Record) error { r.Attempt++; return want }); !errors.Is(got, want) {
				t.Errorf("change %d: got %v, want %v", i, got, want)
			}
		})
	}
	writers.Wait()
	s.Close()
	if got := open(t, dir).View().GetAttempt(); got != 150 {
		t.Errorf("%d changes were kept, want 150", got)
	}
}

func TestChangeCountsOnlyOnceCommitted(t *testing.T) {
	s, down := writable(t, t.TempDir()), errors.New("etcd is down")
	s.SetCommit(func(_, _ *hkctlv1.Record) error { return down })
	if err := s.Update(t.Context(), nextAttempt); !errors.Is(err, down) {
		t.Errorf("got %v, want the commit's error", err)
	}
	s.SetCommit(nil)
	if err := s.Update(t.Context(), nextAttempt); !errors.Is(err, ErrReadOnly) {
		t.Errorf("got %v, want ErrReadOnly", err)
	}
	if s.View().GetAttempt() != 0 {
		t.Error("a refused change shows")
	}
}

func TestOlderAndUnknownRecordsAreNotAdopted(t *testing.T) {
	s := writable(t, t.TempDir())
	if err := errors.Join(s.Update(t.Context(), nextAttempt), s.Adopt(t.Context(), first())); err != nil || s.View().GetAttempt() != 1 {
		t.Errorf("an older record replaced a newer one: %v", err)
	}
	future := first()
	future.Format, future.Sequence = record.Format+1, s.View().GetSequence()+1
	if err := s.Adopt(t.Context(), future); !strings.Contains(fmt.Sprint(err), "use a newer hkctl") {
		t.Errorf("a record of a later format: %v", err)
	}
}

// The sample is the database of a lab cluster's controller. Never rewrite it; add another for a new format.
func TestOpensFormat1(t *testing.T) {
	packed, err := os.Open("testdata/format-1.db.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer packed.Close()
	reader, err := gzip.NewReader(packed)
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(reader)
	dir := t.TempDir()
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, fileName), data, 0o600)); err != nil {
		t.Fatal(err)
	}
	view := open(t, dir).View()
	worker := view.Node("prod-general-1")
	if _, err := pki.ClusterCA(view.Record); err != nil || !view.Founded() || len(view.Members()) != 3 || len(view.GetCredentials()) != 1 ||
		view.Spec.Workers[0].Labels["tier"] != "web" || worker.GetEnrolment() == nil || view.ClusterAddress(worker) == "" || view.K3sToken(worker) == "" {
		t.Errorf("the sample is not whole (%v): %v", err, view.Record)
	}
}
