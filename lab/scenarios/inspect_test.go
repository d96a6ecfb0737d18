package scenarios

import (
	"archive/tar"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLogsWorkWhileK3sIsStopped(t *testing.T) {
	w := sim(t)
	w.Apply(clusterFile("prod", 1, 0))
	w.Fault("k3s-failure", "prod-cp-1", "crash")
	w.Eventually("the cluster to be down", func() bool { return !w.Status().Ready })
	if logs := w.Hkctl("logs", "prod-cp-1", "-u", "k3s").Expect(0, "k3s"); logs.Stderr != "" {
		t.Errorf("the lines do not come from the node: %s", logs)
	}
	w.Hkctl("logs", "prod-cp-7").Expect(2, "prod-cp-7")
}

func TestStatusWorksWithARevokedOrMissingToken(t *testing.T) {
	w := sim(t)
	w.Apply(clusterFile("prod", 1, 0))
	w.Fault("revoke-token")
	for _, shell := range []*World{w, w.With("HCLOUD_TOKEN="), w.With("HCLOUD_TOKEN=" + strings.Repeat("x", 64))} {
		shell.Hkctl("status").Expect(0, "prod-cp-1")
	}
}

func TestUnreachableControllerIsExplainedFromHetznersView(t *testing.T) {
	w := sim(t)
	w.Apply(clusterFile("prod", 1, 1))
	watch := w.Spawn(nil, "hkctl", "status", "--watch", "-o", "json")
	w.Eventually("the first status", func() bool { return strings.Contains(watch.Output(), `"ready":true`) })
	w.Fault("power-off", "prod-cp-1")
	down := w.Hkctl("status", "-o", "json").Expect(1)
	if found := down.Finding("controller-unreachable"); !strings.Contains(found.Message, "prod-cp-1 is off") || len(Decode[Status](down).Nodes) != 2 {
		t.Errorf("got %s", down)
	}

	w.Fault("power-on", "prod-cp-1")
	w.AwaitReady()
	w.Apply(clusterFile("prod", 1, 2))
	w.Eventually("the watch to go on", func() bool { return strings.Contains(watch.Output(), "prod-general-2") })
	if err := watch.Cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	watch.Wait().Expect(0, "Lost the controller")
}

func TestExecPassesOnTheExitStatusAndIsRecorded(t *testing.T) {
	w := sim(t).With("USER=Ada")
	w.Apply(clusterFile("prod", 1, 0))
	w.Hkctl("exec", "prod-cp-1", "--", "echo", "hello").Expect(0, "hello")
	w.Hkctl("exec", "prod-cp-1", "--", "no-such-program").Expect(127)
	w.Hkctl("exec", "prod-cp-1").Expect(2, "needs a terminal")
	if events := w.Events(); !slices.ContainsFunc(events, func(e Event) bool { return e.Actor == "ada" && strings.Contains(e.Message, `ran "echo" on`) }) {
		t.Errorf("no event records the command: %+v", events)
	}
}

const withSecrets = `node:
  registries: {registry.example: {username: bob, password: {env: REGISTRY_PASSWORD}}}
  hooks: {after_k3s: ["echo done"]}
`

func TestExportedFileAppliesWithNoChange(t *testing.T) {
	w := sim(t).With("REGISTRY_PASSWORD=open-sesame")
	w.Apply(clusterFile("prod", 1, 1) + withSecrets)
	exported := w.Hkctl("config", "export").Expect(0, "REGISTRY_PASSWORD").Stdout
	if strings.Contains(exported, "open-sesame") {
		t.Errorf("the export holds a secret:\n%s", exported)
	}
	w.Write("live.yaml", exported)
	w.Hkctl("plan", "-f", "live.yaml", "--exit-code").Expect(0, "No changes")
}

func TestSupportBundleHasLogsAndNoSecret(t *testing.T) {
	w := sim(t).With("REGISTRY_PASSWORD=open-sesame")
	w.Apply(clusterFile("prod", 1, 1) + withSecrets)
	w.Hkctl("exec", "prod-cp-1", "--", "echo", "open-sesame", w.API.Token()).Expect(0)
	w.Hkctl("support-bundle", "bug.tar.gz").Expect(0)
	w.Hkctl("support-bundle", "bug.tar.gz").Expect(2, "exists already")

	file, err := os.Open(filepath.Join(w.Dir, "bug.tar.gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		content, _ := io.ReadAll(archive)
		text := string(content)
		files[filepath.Base(header.Name)] = text
		if strings.Contains(text, "open-sesame") || strings.Contains(text, w.API.Token()) {
			t.Errorf("%s holds a secret", header.Name)
		}
	}
	for name, want := range map[string]string{"status.json": `"ready": true`, "events.txt": "echo", "cluster.yaml": "name: prod", "prod-general-1.log": "k3s"} {
		if !strings.Contains(files[name], want) {
			t.Errorf("%s lacks %q:\n%s", name, want, files[name])
		}
	}
}
