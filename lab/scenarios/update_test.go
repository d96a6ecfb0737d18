package scenarios

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

const (
	// releasedCommit is the last release, which users' clusters run.
	releasedCommit = "dadc4d0"
	// releasedVersion sorts before every version that a test's own build can have.
	releasedVersion = "v0.0.0-0.g" + releasedCommit
)

// build is a folder with bin/ and libexec/.
type build string

func (b build) libexec() string { return filepath.Join(string(b), "libexec", "hkctl") }

func (b build) hkctl(w *World, args ...string) Result {
	w.T.Helper()
	p := w.With("HKCTL_LIBEXEC="+b.libexec()).Spawn(nil, filepath.Join(string(b), "bin", "hkctl"), args...)
	p.Watched.OfFirstRelease()
	return p.Wait()
}

// buildRelease builds the last release from the repository's history, with today's stand-ins for k3s and the CCM.
func buildRelease(t *testing.T) build {
	t.Helper()
	if err := inRepository("git", "cat-file", "-e", releasedCommit+"^{commit}"); err != nil {
		t.Skipf("this clone lacks the released commit %s; `git fetch --unshallow` gets it", releasedCommit)
	}
	source, out := t.TempDir(), build(t.TempDir())
	_, libexec := Installation(t, lab.Systemd)
	const script = `git archive "$1" | tar -x -C "$2"; VERSION=$3 "$2/scripts/build.sh" --quick "$4"; cp "$5"/lab/* "$4/libexec/hkctl/lab/"`
	if err := inRepository("sh", "-ec", script, "sh", releasedCommit, source, releasedVersion, string(out), libexec); err != nil {
		t.Fatal(err)
	}
	return out
}

// buildCrashing builds today's hkctl with a controller that dies at its start. Its version is between the release's and today's.
func buildCrashing(t *testing.T) build {
	t.Helper()
	out := build(t.TempDir())
	if err := inRepository("env", "VERSION=v0.0.0-1.crashes", "scripts/build.sh", "--quick", string(out)); err != nil {
		t.Fatal(err)
	}
	controller := filepath.Join(out.libexec(), "linux-"+runtime.GOARCH, layout.ControllerProgram)
	if err := os.WriteFile(controller, []byte("#!/bin/sh\necho 'panic: this build cannot start' >&2\nexit 2\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return out
}

// whileServed fails the test if Kubernetes, or the cluster's status, fails to answer while work runs.
func (w *World) whileServed(controlPlane string, work func()) {
	w.T.Helper()
	done, looks := make(chan struct{}), 0
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ; ; looks++ {
			_, err := w.Kubectl(w.T.Context(), controlPlane, "get", "--raw", "/readyz")
			if status := w.Hkctl("status", "-o", "json"); err != nil || !strings.Contains(status.Stdout, `"controller_active": true`) {
				w.T.Errorf("the cluster was not served: %v\n%s", err, status)
			}
			select {
			case <-done:
				return
			case <-time.After(time.Second):
			}
		}
	})
	defer func() { w.T.Logf("the cluster was asked %d times", looks) }()
	defer watcher.Wait()
	defer close(done)
	work()
}

func TestReleasedClusterIsUpdatedByThisHkctl(t *testing.T) {
	Long(t)
	released := buildRelease(t)
	w := Start(t, lab.Options{Machines: lab.Systemd, Libexec: released.libexec(), SnapshotVersion: releasedVersion})
	file := func(workers, more string) string {
		return `version: 1
name: prod
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
workers:
  - {name: general, type: cx23, location: fsn1, count: ` + workers + `, volumes: [{name: data, size: 10GB, mount: /var/data}]}
manifests: [settings.yaml]
` + lean + more
	}
	const newSetting = "rollout: {soak: 3s}\n"
	servers := []string{"prod-cp-1", "prod-cp-2", "prod-cp-3", "prod-general-1"}
	k3sRuns := func() (runs []string) {
		for _, server := range servers {
			runs = append(runs, w.on(server, "sh", "-c", "hostname; systemctl show --value --property=InvocationID k3s k3s-agent"))
		}
		return runs
	}
	serverIDs := func() (ids []int64) {
		for _, server := range w.API.Servers() {
			ids = append(ids, server.ID)
		}
		return ids
	}
	controllers := func() (versions []string) {
		for _, server := range servers[:3] {
			versions = append(versions, strings.Fields(w.on(server, layout.ControllerBinary, "version"))[1])
		}
		return versions
	}

	w.Write("settings.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: default}, data: {colour: green}}\n")
	w.Write("cluster.yaml", file("1", ""))
	released.hkctl(w, "apply", "--yes").Expect(0)
	w.on("prod-general-1", "sh", "-c", "echo kept >/var/data/file")
	w.kubectlOn("prod-cp-1", "create", "configmap", "precious", "--from-literal=answer=42")
	credential := released.hkctl(w, "access", "grant", "dana", "--role", "admin", "--yes").Expect(0).Stdout
	backup := Decode[backupDocument](released.hkctl(w, "backup", "create", "-o", "json").Expect(0)).Name
	w.Write("founder.yaml", released.hkctl(w, "kubeconfig").Expect(0, "client-key-data").Stdout)
	runs, ids := k3sRuns(), serverIDs()

	w.step(t, "a controller that crashes is put back", func(w *World, t *testing.T) {
		crashing := buildCrashing(t)
		w.whileServed("prod-cp-2", func() {
			t.Logf("%s", crashing.hkctl(w, "apply", "--yes").Expect(1, "controller-put-back", "panic: this build cannot start"))
			w.Eventually("the old controller to be back", func() bool {
				out, _ := w.Output(t.Context(), "prod-cp-2", "sh", "-c", layout.ControllerBinary+" version && systemctl is-active hk-controller")
				return strings.Contains(out, releasedVersion+"\nactive")
			})
		})
		if got := controllers(); !slices.Equal(got, slices.Repeat([]string{releasedVersion}, 3)) {
			t.Errorf("the controllers are %v", got)
		}
	})

	w.step(t, "a file with a new setting updates the cluster", func(w *World, t *testing.T) {
		// The old controller still classes and refuses what it knows.
		w.Write("cluster.yaml", strings.Replace(file("1", newSetting), "general, type: cx23", "general, type: cx33", 1))
		w.Hkctl("apply", "--yes").Expect(2, "delete-not-allowed", "prod-general-1")
		w.Write("cluster.yaml", file("1", newSetting))
		t.Logf("%s", w.Hkctl("plan", "--exit-code").Expect(3, "hk-controller", releasedVersion+" to "+version.Current(), "hcloud-ccm", "rollout.soak"))
		w.Hkctl("apply").Expect(2)
		t.Logf("%s", w.Apply(file("1", newSetting)))
		w.Hkctl("plan", "--exit-code").Expect(0)
		if got := controllers(); !slices.Equal(got, slices.Repeat([]string{version.Current()}, 3)) {
			t.Errorf("the controllers are %v", got)
		}
		if !slices.Equal(serverIDs(), ids) || !slices.Equal(k3sRuns(), runs) {
			t.Errorf("the servers were %v with the runs of k3s %q, and are %v with %q", ids, runs, serverIDs(), k3sRuns())
		}
		w.With("HKCTL_HOME="+t.TempDir(), "HKCTL_CREDENTIAL="+credential).Hkctl("exec", "prod-general-1", "--", "cat", "/var/data/file").Expect(0, "kept")
	})

	w.step(t, "the update has sealed the record", func(w *World, t *testing.T) {
		data := w.kubectlOn("prod-cp-1", "-n", "kube-system", "get", "secret", "hkctl-record", "-o", "jsonpath={.data}")
		if !strings.Contains(data, `"record.sealed"`) || strings.Contains(data, `"record.pb.gz"`) {
			t.Errorf("the Secret holds %.100s", data)
		}
	})

	w.step(t, "the released hkctl only looks", func(w *World, _ *testing.T) {
		w.Write("cluster.yaml", file("1", ""))
		released.hkctl(w, "status").Expect(0, "prod-general-1")
		released.hkctl(w, "apply", "--yes").Expect(2, "get "+version.Current())
		released.hkctl(w, "node", "reboot", "prod-general-1", "--yes").Expect(2, "get "+version.Current())
	})

	w.step(t, "the old backup restores", func(w *World, t *testing.T) {
		w.kubectlOn("prod-cp-1", "delete", "configmap", "precious")
		w.Hkctl("restore", backup, "--yes").Expect(0, "is back and ready")
		if got := w.kubectlOn("prod-cp-1", "get", "configmap", "precious", "settings", "-o", "jsonpath={.items[*].data.*}"); got != "42 green" {
			t.Errorf("the ConfigMaps say %q", got)
		}
	})

	w.step(t, "a server from the old snapshot joins", func(w *World, t *testing.T) {
		w.Apply(file("2", newSetting))
		if first := w.on("prod-general-2", "sh", "-c", "journalctl -u hk-agent | grep -m1 msg=starting"); !strings.Contains(first, releasedVersion) {
			t.Errorf("its first agent was not the release's: %s", first)
		}
		if node := w.Status().Node("prod-general-2"); !node.Ready || node.AgentVersion != version.Current() {
			t.Errorf("got %+v", node)
		}
	})

	w.step(t, "a replacement takes over the release's volume", func(w *World, t *testing.T) {
		w.Hkctl("node", "replace", "prod-general-1", "--yes").Expect(0)
		if got := w.on("prod-general-3", "cat", "/var/data/file"); strings.TrimSpace(got) != "kept" {
			t.Errorf("the file holds %q", got)
		}
	})

	w.step(t, "rotating the CAs ends the founder's kubeconfig, and the old snapshot still joins", func(w *World, t *testing.T) {
		w.Patience = 30 * time.Minute // Three rounds of restarts are one command.
		kubectl := func() Result { return w.Spawn(nil, "kubectl", "--kubeconfig", "founder.yaml", "get", "nodes").Wait() }
		kubectl().Expect(0)
		w.Hkctl("rotate", "k3s-ca", "--yes").Expect(0)
		kubectl().Expect(1, "logged in")
		w.Hkctl("rotate", "ca", "--yes").Expect(0)
		w.Apply(file("3", newSetting))
		w.With("HKCTL_HOME="+t.TempDir(), "HKCTL_CREDENTIAL="+credential).Hkctl("status").Expect(0, "prod-general-4")
	})
}

func TestNewSettingWorksOnTheReleasedSnapshot(t *testing.T) {
	Long(t)
	w := Start(t, lab.Options{Machines: lab.Systemd, Libexec: buildRelease(t).libexec(), SnapshotVersion: releasedVersion})
	w.Apply(clusterFile("prod", 1, 0) + lean + "rollout: {soak: 3s}\n")
	if status := w.Status(); status.ControllerVersion != version.Current() {
		t.Errorf("got %+v", status)
	}
}
