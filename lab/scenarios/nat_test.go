package scenarios

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/proto/relay"
)

func closedCluster(nat string) string {
	return `version: 1
name: closed
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 1, public_ipv4: false, public_ipv6: false}
api: {load_balancer: {enabled: true}}
network: {nat: ` + nat + "}\n" + lean
}

func TestReleasedNATServerKeepsWorkingThroughAnUpdate(t *testing.T) {
	Long(t)
	released := buildRelease(t)
	w := Start(t, lab.Options{Machines: lab.Systemd, Libexec: released.libexec(), SnapshotVersion: releasedVersion})
	w.Write("cluster.yaml", closedCluster("{type: cx23}"))
	released.hkctl(w, "apply", "--yes").Expect(0)
	before, _ := w.API.Server("closed-nat-1")

	_, libexec := Installation(t, lab.Systemd)
	w = w.With("HKCTL_LIBEXEC=" + libexec)
	// The released controller knows no count of NAT servers, and must still plan the pools' own.
	status := Decode[Status](w.Apply(closedCluster("{type: cx23, count: 2}"), "-o", "json"))
	w.ExpectServers("closed-cp-1", "closed-nat-1", "closed-nat-2")
	if nat := status.Node("closed-nat-1"); status.ActiveNAT != nat.Name || nat.ServerID != before.ID || nat.AgentVersion == releasedVersion {
		t.Errorf("the active NAT server is %q, and the released one is now %+v", status.ActiveNAT, nat)
	}
	for _, event := range w.Events() {
		if event.Kind == "nat-switched" {
			t.Errorf("the update moved the route: %s", event.Message)
		}
	}
	w.Hkctl("node", "replace", "closed-nat-1", "--yes").Expect(0)
	if got := w.Status().Node("closed-nat-3").PublicIP; got != before.PublicIPv4.String() {
		t.Errorf("the replacement has the address %q, want %s", got, before.PublicIPv4)
	}
}

func TestPodsRegainTheInternetWhenTheActiveNATLosesPower(t *testing.T) {
	w := kubernetes(t)
	w.Apply(closedCluster("{type: cx23, count: 2}"))
	const node = "closed-cp-1"
	active := w.Status().ActiveNAT
	// It prints the time at which each connection that succeeded began.
	script := "while :; do t=$(date +%s); timeout 2 nc " + strings.Replace(relay.AddressOf(w.Endpoint()), ":", " ", 1) + " -e true && echo $t; sleep 1; done"
	w.kubectlOn(node, "run", "caller", "--image=localhost/busybox:lab", `--overrides={"spec":{"nodeName":"`+node+`"}}`, "--", "sh", "-c", script)
	firstAfter := func(moment time.Time) (first time.Time) {
		w.Eventually("the pod to reach the internet", func() bool {
			out, _ := w.Kubectl(t.Context(), node, "logs", "caller")
			for line := range strings.FieldsSeq(out) {
				if seconds, err := strconv.ParseInt(line, 10, 64); err == nil && seconds > moment.Unix() {
					first = time.Unix(seconds, 0)
					return true
				}
			}
			return false
		})
		return first
	}
	firstAfter(time.Now())

	// No hkctl runs from here on, so the controller has only the other NAT server.
	cut := time.Now()
	w.Fault("power-off", active)
	w.Eventually("the server to be off", func() bool { return w.Spawn(nil, "hk-lab", "exec", active, "--", "true").Wait().Exit != 0 })
	took := firstAfter(time.Now()).Sub(cut)
	if t.Logf("the pod's connections resumed after %s", took.Round(time.Second)); took > 30*time.Second {
		t.Error("want at most 30s")
	}
	if now := w.Status().ActiveNAT; now == active || now == "" {
		t.Errorf("the active NAT server is %q, and was %s", now, active)
	}
	w.Hkctl("apply", "--yes").Expect(0)
	w.Hkctl("doctor").Expect(0)
}
