package record

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/record/recordtest"
)

func TestReadsEveryFormatUpToItsOwn(t *testing.T) {
	r := recordtest.Sample(t)
	for r.Format = 1; r.GetFormat() <= Format; r.Format++ {
		view, err := NewView(r, nil)
		if err != nil {
			t.Fatalf("format %d: %v", r.GetFormat(), err)
		}
		if _, err := tls.X509KeyPair(r.GetSecrets().GetCaCertificate(), r.GetSecrets().GetCaKey()); err != nil || view.Spec.Workers[0].Labels["tier"] != "web" || len(view.ControlPlanes()) != 1 {
			t.Errorf("format %d is misread: %v", r.GetFormat(), err)
		}
	}
	for format, want := range map[uint32]string{0: "names no format", Format + 1: "use a newer hkctl"} {
		r.Format = format
		if _, err := NewView(r, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("format %d: got %v, want %q", format, err, want)
		}
	}
}
