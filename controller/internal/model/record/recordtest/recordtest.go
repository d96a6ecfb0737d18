// Package recordtest knows the record that the frozen samples of the database,
// the spare copy, the Secret and the backup all hold.
package recordtest

import (
	_ "embed"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// sample has every field set. It goes by names and the stored forms by numbers, so a field that moves is noticed.
//
//go:embed testdata/dadc4d0/record-v1.json
var sample []byte

// Sample returns the record.
func Sample(t testing.TB) *hkctlv1.Record {
	t.Helper()
	r := new(hkctlv1.Record)
	if err := protojson.Unmarshal(sample, r); err != nil {
		t.Fatalf("read the sample record: %v", err)
	}
	return r
}

// CheckWhole fails the test unless got is the sample.
func CheckWhole(t testing.TB, got *hkctlv1.Record) {
	t.Helper()
	if diff := cmp.Diff(Sample(t), got, protocmp.Transform()); diff != "" {
		t.Errorf("the record did not arrive whole (-written +read):\n%s", diff)
	}
}
