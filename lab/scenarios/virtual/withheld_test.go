package virtual

import (
	"archive/tar"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/hkctl/hkctl/proto/layout"
)

// oddValues has secrets under keys that give no hint of them.
const oddValues = `k3s: {kubelet_args: [volume-plugin-dir=/odd/argument]}
addons:
  traefik:
    values: {banner: odd-banner-text, pin: 48151623, upstreams: [{url: "db.internal/odd-path"}], debug: true}
`

var oddTexts = []string{"/odd/argument", "odd-banner-text", "48151623", "odd-path", "hunter22"}

func (w world) bundle() string {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "bundle.tar.gz")
	w.Must("support-bundle", path)
	file, err := os.Open(path)
	if err != nil {
		w.t.Fatal(err)
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		w.t.Fatal(err)
	}
	var all strings.Builder
	for archive := tar.NewReader(unzipped); err == nil; _, err = archive.Next() {
		if _, err := io.Copy(&all, archive); err != nil {
			w.t.Fatal(err)
		}
	}
	return all.String()
}

func TestViewersAndBundlesGetNoneOfTheFilesText(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + oddValues)
		w.Must("exec", "prod-general-1", "--", "echo", "--with", "hunter22")
		w.Hkctl(w.t.Context(), "exec", "prod-general-1", "--", "mysql -p hunter22")
		w.machineOf("prod-general-1").Log(layout.K3sAgentUnit, "k3s", "cannot use odd-banner-text")
		time.Sleep(5 * time.Second)
		viewer := w.elsewhere(w.grant("dashboard"))

		w.expectText(w.Must("config", "export"), oddTexts[:4], nil)
		w.expectText(w.Must("events")+w.Must("logs", "prod-cp-1"), []string{`ran "echo"`, `ran "mysql"`}, []string{"hunter22"})
		w.expectText(w.Must("logs", "prod-general-1"), []string{"cannot use odd-banner-text"}, []string{"hunter22"})
		w.expectText(viewer.Must("config", "export"), []string{"banner", "debug: true"}, oddTexts)
		w.expectText(viewer.Must("logs", "prod-general-1"), []string{"cannot use [redacted]"}, oddTexts)
		for _, who := range []world{w, viewer} {
			w.expectText(who.bundle(), []string{"banner", "cannot use [redacted]"}, oddTexts)
		}

		// A viewer's plan shows the viewer's own text, and not the text that it would replace.
		viewer.WriteFile("cluster.yaml", cluster(1, 1))
		w.expectText(viewer.Must("plan"), []string{"banner", "kubelet_args"}, oddTexts)
		viewer.WriteFile("cluster.yaml", cluster(1, 1)+strings.Replace(oddValues, "odd-banner-text", "my-own-text", 1))
		w.expectText(viewer.Must("plan"), []string{"my-own-text"}, []string{"odd-banner-text", "kubelet_args"})
		viewer.WriteFile("cluster.yaml", cluster(1, 1)+oddValues)
		viewer.expectNoChanges()
	})
}

func TestFileThatGetsASecretIsMadePrivate(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		for _, args := range [][]string{{"kubeconfig"}, {"kubeconfig", "-o", "json"}, {"access", "grant", "dana", "--yes"}} {
			file, err := os.Create(filepath.Join(w.t.TempDir(), "out"))
			if err != nil || file.Chmod(0o664) != nil {
				w.t.Fatal(err)
			}
			status := w.hkctlInto(w.t.Context(), file, args...)
			info, err := file.Stat()
			if _ = file.Close(); err != nil || status != 0 || info.Size() == 0 || info.Mode().Perm() != 0o600 {
				w.t.Errorf("%v: status %d, file %+v, %v", args, status, info, err)
			}
		}
	})
}

func TestApprovalNeverDisplacesAConnectedAgent(t *testing.T) {
	inWorld(t, func(w world) {
		const name = "prod-general-1"
		w.Apply(cluster(1, 1))
		w.fails(1, "node-connected", "node", "approve", name)

		w.Fault("power-off", name)
		w.Eventually("it is approved", func() bool { return w.Hkctl(w.t.Context(), "node", "approve", name).Status == 0 })
		w.Fault("power-on", name)
		w.awaitReady()
		_, err := w.dial(name, "prod-cp-1", w.newKey(), nil).enrol(w.join(name).Token)
		w.refused("once the agent is back", err, codes.PermissionDenied, "already enrolled")
	})
}
