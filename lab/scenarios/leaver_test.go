package scenarios

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/hkctl/hkctl/proto/layout"
)

// opensWith reports whether the keys in a key.txt open a backup.
func (w *World) opensWith(keyFile, backup string) bool {
	w.T.Helper()
	path := filepath.Join(w.T.TempDir(), "backup")
	w.Hkctl("backup", "download", backup, path).Expect(0)
	keys, keysErr := os.ReadFile(keyFile)
	archive, archiveErr := os.ReadFile(path)
	identities, err := age.ParseIdentities(bytes.NewReader(keys))
	if err := errors.Join(keysErr, archiveErr, err); err != nil {
		w.T.Fatal(err)
	}
	_, err = age.Decrypt(bytes.NewReader(archive), identities...)
	return err == nil
}

// TestLeaverKeepsNoWayIn needs nothing of the stand-in's, so it also runs on a real k3s.
func TestLeaverKeepsNoWayIn(t *testing.T) {
	for name, controlPlanes := range map[string]int{"one control plane": 1, "three": 3} {
		t.Run(name, func(t *testing.T) { testLeaver(t, controlPlanes) })
	}
}

func testLeaver(t *testing.T, controlPlanes int) {
	w := kubernetes(t)
	w.Patience = 30 * time.Minute // Four rounds of restarts are one command.
	founderHome, danaHome := t.TempDir(), t.TempDir()
	founder, dana := w.With("HKCTL_HOME="+founderHome), w.With("HKCTL_HOME="+danaHome)
	keyFile := func(home string) string {
		paths, _ := filepath.Glob(filepath.Join(home, "backups", "*", "key.txt"))
		return strings.Join(paths, " ")
	}
	kubectl := func(kubeconfig, command string) Result {
		t.Helper()
		return w.Spawn(nil, "kubectl", append([]string{"--kubeconfig", kubeconfig}, strings.Fields(command)...)...).Wait()
	}
	founder.Apply(clusterFile("keys", controlPlanes, 1) + lean)
	w.Write("credential", founder.Hkctl("access", "grant", "dana", "--role", "admin", "--yes").Expect(0).Stdout)
	dana.Hkctl("access", "import", "credential").Expect(0)

	// The founder keeps today's kubeconfig, one like the first release's, and a token of an account of their own.
	own := founder.Hkctl("kubeconfig").Expect(0).Stdout
	w.Write("token", own)
	address := founder.Status().Node("keys-cp-1").PublicIP
	w.Write("certificate", strings.Replace(w.on("keys-cp-1", "cat", layout.K3sKubeconfig), "127.0.0.1", address, 1))
	kubectl("token", "create configmap kept").Expect(0)
	kubectl("token", "create serviceaccount spare").Expect(0)
	kubectl("token", "create clusterrolebinding spare --clusterrole=cluster-admin --serviceaccount=default:spare").Expect(0)
	spare := strings.TrimSpace(kubectl("token", "create token spare --duration=24h").Expect(0).Stdout)
	w.Write("spare", regexp.MustCompile(`token: \S+`).ReplaceAllString(own, "token: "+spare))
	kept := []string{"token", "certificate", "spare"}
	for _, kubeconfig := range kept {
		kubectl(kubeconfig, "get configmap kept").Expect(0)
	}
	before := Decode[backupDocument](founder.Hkctl("backup", "create", "-o", "json").Expect(0)).Name
	name := Decode[struct{ Credentials []struct{ Name string } }](dana.Hkctl("access", "list", "-o", "json")).Credentials[0].Name

	dana.Hkctl("access", "revoke", name, "--yes").Expect(0, "dana", "hkctl rotate all")
	kubectl("token", "get configmap kept").Expect(1)
	w.Fault("power-off", "keys-general-1")
	t.Logf("%s", dana.Hkctl("rotate", "all", "--yes").Expect(0))
	expectLockedOut := func() {
		t.Helper()
		founder.Hkctl("status").Expect(2, "revoked")
		for _, kubeconfig := range kept {
			kubectl(kubeconfig, "get configmap kept").Expect(1, "logged in")
		}
		w.Write("fresh", dana.Hkctl("kubeconfig").Expect(0).Stdout)
		kubectl("fresh", "get configmap kept").Expect(0)
	}
	expectLockedOut()
	after := Decode[backupDocument](dana.Hkctl("backup", "create", "-o", "json").Expect(0)).Name
	if dana.opensWith(keyFile(founderHome), after) || !dana.opensWith(keyFile(danaHome), after) || !dana.opensWith(keyFile(danaHome), before) {
		t.Error("the leaver's key must not open the new backup, and dana's must open both")
	}

	w.Fault("power-on", "keys-general-1")
	dana.AwaitReady()
	w.expectPodTraffic("keys-cp-1", "keys-general-1")

	// The backup has the old CAs and tokens.
	t.Logf("%s", dana.Hkctl("restore", before, "--yes", "--timeout", "30m").Expect(0))
	expectLockedOut()
}
