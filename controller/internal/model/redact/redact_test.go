package redact

import (
	"encoding/base64"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestHidesEverySecretThatItHasSeen(t *testing.T) {
	var view *record.View
	r := New(func() *record.View { return view })
	if got := r.Text("old-token"); got != "old-token" {
		t.Errorf("with no record: %q", got)
	}
	for _, token := range []string{"old-token", "old-token-and-more"} {
		view = &record.View{Record: &hkctlv1.Record{Secrets: &hkctlv1.Secrets{HetznerToken: token, K3SAgentPassword: "a"}}, Spec: &spec.Cluster{}}
		r.Text("")
	}
	f := &hkctlv1.Finding{Message: "a old-token-and-more old-token", Evidence: []string{base64.StdEncoding.EncodeToString([]byte("old-token"))}}
	if got := r.Finding(f); got.GetMessage() != "a "+spec.Hidden+" "+spec.Hidden || got.GetEvidence()[0] != spec.Hidden || f.GetEvidence()[0] == spec.Hidden {
		t.Errorf("%v became %v", f, got)
	}
}
