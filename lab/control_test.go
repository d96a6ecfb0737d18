package lab_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

func TestRequestsCarryStreamsAndStatus(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("sim machines need Linux's loopback range")
	}
	l := labtest.Start(t, lab.Options{Machines: lab.Sim})
	const userData = "#cloud-config\n"
	_, _, err := l.API.Client().Server.Create(t.Context(), hcloud.ServerCreateOpts{
		Name: "a", ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-12"}, UserData: userData,
	})
	if err != nil {
		t.Fatal(err)
	}
	l.Eventually("the machine runs", func() bool { _, err := l.Output(t.Context(), "a", "true"); return err == nil })

	input := strings.Repeat("\x00\xff", 100_000)
	for _, c := range []struct {
		request        lab.Request
		status         int
		stdout, stderr string
	}{
		{lab.Request{Verb: lab.VerbExec, Name: "a", Args: []string{"cat"}}, 0, input, ""},
		{lab.Request{Verb: lab.VerbExec, Name: "a", Args: []string{"cat", "/none"}}, 1, "", "cat: /none: No such file or directory\n"},
		{lab.Request{Verb: lab.VerbUserData, Name: "a"}, 0, userData, ""},
	} {
		var stdout, stderr strings.Builder
		status, err := lab.Ask(l.Getenv(lab.ControlVariable), c.request, strings.NewReader(input), &stdout, &stderr)
		if err != nil || status != c.status || stdout.String() != c.stdout || stderr.String() != c.stderr {
			t.Errorf("%+v: got status %d, %v, %d bytes and %q", c.request, status, err, stdout.Len(), stderr.String())
		}
	}
}
