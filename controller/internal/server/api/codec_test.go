package api

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestLargeFilesAreSentWholeAndNotCopied(t *testing.T) {
	large := bytes.Repeat([]byte("x"), 1<<20)
	sent := &hkctlv1.WatchDesiredResponse{State: &hkctlv1.DesiredState{
		NodeName: "web-1", Generation: 7, Units: []*hkctlv1.Unit{{Name: "k3s"}},
		Files: []*hkctlv1.File{{Path: "/small", Content: []byte("a"), Mode: 0o600}, {Path: "/large", Content: large, Mode: 0o644}, {Path: "/empty"}},
	}}
	want := proto.CloneOf(sent)
	pieces, err := newSharingCodec().Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	var got hkctlv1.WatchDesiredResponse
	if err := proto.Unmarshal(pieces.Materialize(), &got); err != nil || !proto.Equal(&got, want) || !proto.Equal(sent, want) {
		t.Errorf("the state changed on its way (error: %v)", err)
	}
	if !slices.ContainsFunc(pieces, func(b mem.Buffer) bool { return b.Len() == len(large) && &b.ReadOnlyData()[0] == &large[0] }) {
		t.Error("the large file was copied")
	}
}
