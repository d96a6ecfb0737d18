package scenarios

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/proto/layout"
)

// These scenarios use only what k3s and its stand-in both have, so that HKLAB_K3S can run them on the real one.

const ownDropIn = layout.K3sConfig + ".d/90-own.yaml"

func (w *World) shellOn(node, script string) string {
	w.T.Helper()
	return w.Hkctl("exec", node, "--", "sh", "-ec", script).Expect(0).Stdout
}

// doctorsError returns doctor's first error, if it has one.
func (w *World) doctorsError() (Finding, bool) {
	w.T.Helper()
	found := Decode[Report](w.Hkctl("doctor", "-o", "json")).Findings
	if i := slices.IndexFunc(found, func(f Finding) bool { return f.Severity == "error" }); i >= 0 {
		return found[i], true
	}
	return Finding{}, false
}

func (f Finding) says(text string) bool {
	return strings.Contains(f.Message+"\n"+strings.Join(f.Evidence, "\n"), text)
}

// loggedAt returns when k3s on a node first logged a text.
func (w *World) loggedAt(node, text string) time.Time {
	w.T.Helper()
	var seconds float64
	line := w.shellOn(node, "journalctl -u k3s -o short-unix | grep -m1 -F '"+text+"'")
	if _, err := fmt.Sscan(line, &seconds); err != nil {
		w.T.Fatalf("%v in %q", err, line)
	}
	return time.UnixMilli(int64(seconds * 1000))
}

func TestWhatK3sRefusesIsNamedWithItsCause(t *testing.T) {
	w := kubernetes(t)
	file := clusterFile("prod", 1, 0) + lean
	// The first apply stops with the cause, and a mended file then succeeds.
	w.Write("cluster.yaml", file+"k3s: {kubelet_args: [feature-gates=Nope=true]}\n")
	if stopped := w.Hkctl("apply", "--yes").Expect(1, "k3s-bad-argument", "Nope"); strings.Contains(stopped.String(), "hkctl recover") {
		t.Errorf("the user is sent to hkctl recover:\n%s", stopped)
	}
	w.Apply(file)

	w.Write("cluster.yaml", file+"k3s: {kubelet_args: [feature-gates=Nope=true]}\n")
	began := time.Now()
	w.Hkctl("apply", "--yes").Expect(1, "Nope", "was put back")
	t.Logf("a refused value was put back in %s", time.Since(began).Round(time.Second))
	w.Apply(file)

	for _, c := range []struct{ setting, code, cause string }{
		{"kubelet-arg+: [cpu-manager-policy=nope]", "k3s-restarting", "unknown policy"}, // No signature knows this one.
		{"kube-proxy-arg: [nope=1]", "k3s-bad-argument", "unknown flag: --nope"},
		{"etcd-arg: [quota-backend-bytes=8GB]", "k3s-bad-argument", "error unmarshaling JSON"},
		{"debug: maybe", "k3s-bad-key", "invalid boolean value"},
	} {
		w.shellOn("prod-cp-1", "echo '"+c.setting+"' >"+ownDropIn+"; systemctl restart --no-block k3s")
		named := func() bool { f, _ := w.doctorsError(); return f.Code == c.code && f.says(c.cause) }
		w.Eventually(c.code+" for "+c.setting, named)
		namedAt := time.Now()
		took := namedAt.Sub(w.loggedAt("prod-cp-1", c.cause))
		if t.Logf("%s was named %s after k3s logged it", c.setting, took.Round(100*time.Millisecond)); took > 20*time.Second {
			t.Errorf("%s took too long", c.setting)
		}
		// It stays named through a whole try, the time that the unit is active included.
		for time.Since(namedAt) < 25*time.Second {
			if !named() {
				t.Fatalf("%s is no longer named:\n%s", c.setting, w.Hkctl("doctor"))
			}
			time.Sleep(time.Second)
		}
		w.shellOn("prod-cp-1", "rm "+ownDropIn)
		w.AwaitReady()
	}
}

func TestJoiningServerWithTheWrongTokenIsNamed(t *testing.T) {
	w := kubernetes(t)
	w.Write("cluster.yaml", `version: 1
name: prod
control_planes:
  - {name: a, type: cx23, location: fsn1, count: 1}
  - {name: b, type: cx23, location: fsn1, count: 2, node: {files: [{path: `+ownDropIn+`, content: "token: wrong"}]}}
`+lean)
	w.Hkctl("apply", "--yes").Expect(1, "k3s-bad-token", "not authorized")
}

func TestWorkerThatStaysActivatingHoldsNothingUp(t *testing.T) {
	w := kubernetes(t)
	// With no way to tell systemd, the unit is activating for good.
	w.Apply(clusterFile("prod", 1, 1) + lean +
		`node: {files: [{path: /etc/systemd/system/k3s-agent.service.d/silent.conf, content: "[Service]\nUnsetEnvironment=NOTIFY_SOCKET\n"}]}` + "\n")
	if state := w.shellOn("prod-general-1", "systemctl show k3s-agent -P ActiveState"); strings.TrimSpace(state) != "activating" {
		t.Fatalf("the unit is %s", state)
	}
	// What would end the real wait is a new report from the kubelet, which by itself is five minutes away.
	ready := func() string {
		return w.kubectlOn("prod-cp-1", "get", "node", "prod-general-1", "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].lastHeartbeatTime}`)
	}
	for range 2 {
		before, began := ready(), time.Now()
		if w.Eventually("the kubelet to report again", func() bool { return ready() != before }); time.Since(began) > time.Minute {
			t.Errorf("the kubelet reported after %s", time.Since(began))
		}
	}
}

func TestFirstStartThatIsCutShortIsMended(t *testing.T) {
	w := kubernetes(t)
	// The window can be half a second, so the process is looked up before it opens.
	const hook = `cat >/run/cut <<'END'
until pid=$(systemctl show -P MainPID k3s); [ "$pid" != 0 ]; do sleep 0.05; done
until [ -d ` + layout.K3sEtcdData + ` ]; do sleep 0.005; done
kill -KILL "$pid"
END
systemd-run --unit=cut sh /run/cut`
	w.Apply(clusterFile("prod", 1, 0) + lean + fmt.Sprintf("node: {hooks: {before_k3s: [%q]}}\n", hook))
	i := slices.IndexFunc(w.Events(), func(e Event) bool { return strings.Contains(e.Message, "founded again") })
	if i < 0 {
		t.Fatalf("the cut did no harm:\n%s", w.shellOn("prod-cp-1", "journalctl -u cut -u k3s | grep -E 'systemd|level=fatal'"))
	}
	t.Logf("%+v", w.Events()[i])
}

func TestClusterWhoseDNSCannotStartIsNotReady(t *testing.T) {
	w := kubernetes(t)
	w.Apply(clusterFile("prod", 1, 0) + lean)
	w.kubectlOn("prod-cp-1", "-n", "kube-system", "set", "image", "deployment/coredns", "coredns=localhost/none:1")
	w.Eventually("doctor to name CoreDNS", func() bool { f, _ := w.doctorsError(); return f.Addon == "coredns" && f.says("localhost/none:1") })
	if w.Status().Ready {
		t.Error("the cluster is ready")
	}
}

func TestRestoreWithALogFileEndsWithItsPodsOnLivingServers(t *testing.T) {
	w := kubernetes(t)
	w.Apply(clusterFile("prod", 1, 0) + lean + "k3s: {server_config: {log: /var/log/k3s.log}}\n")
	// A drop-in of the user's can still silence k3s.
	w.shellOn("prod-cp-1", "test -s /var/log/k3s.log; echo 'alsologtostderr: false' >"+ownDropIn)
	name := w.backUp().Name
	w.Hkctl("restore", name, "--yes").Expect(0, "is back and ready")

	w.Fault("delete-server", "prod-cp-1")
	if restored := w.Hkctl("restore", name, "--yes").Expect(0, "is back and ready"); strings.Contains(restored.String(), "node-uninitialized") {
		t.Errorf("the new node was blamed for the CCM's start:\n%s", restored)
	}
	var pods struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     struct{ NodeName string }
			Status   struct{ Phase string }
		}
	}
	if err := json.Unmarshal([]byte(w.kubectlOn("prod-cp-2", "get", "pods", "-A", "-o", "json")), &pods); err != nil || len(pods.Items) < 2 {
		t.Fatalf("the pods are %+v: %v", pods, err)
	}
	for _, pod := range pods.Items {
		if pod.Spec.NodeName != "prod-cp-2" || pod.Status.Phase != "Running" {
			t.Errorf("the cluster is ready with %+v", pod)
		}
	}
}
