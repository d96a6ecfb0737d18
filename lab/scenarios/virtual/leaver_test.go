package virtual

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/scenarios"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	"github.com/hkctl/hkctl/proto/layout"
)

func (w world) home() string { return cmp.Or(w.Overrides["HKCTL_HOME"], w.Getenv("HKCTL_HOME")) }

// laptop returns the world as seen by a new admin, who has saved the credential.
func (w world) laptop(name string) world {
	w.t.Helper()
	other := w.elsewhere("")
	other.WriteFile("credential", w.grant(name, "--role", "admin"))
	other.Must("access", "import", "credential")
	return other
}

// savedKeys returns the text of this machine's key.txt, or "".
func (w world) savedKeys() string {
	paths, _ := filepath.Glob(filepath.Join(w.home(), "backups", "*", "key.txt"))
	if len(paths) == 0 {
		return ""
	}
	text, _ := os.ReadFile(paths[0])
	return string(text)
}

// opens reports whether age opens a backup with the keys of a key.txt.
func (w world) opens(keys, backup string) bool {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "backup")
	w.Must("backup", "download", backup, path)
	data, readErr := os.ReadFile(path)
	identities, err := age.ParseIdentities(strings.NewReader(keys))
	if err != nil || readErr != nil {
		w.t.Fatal(err, readErr)
	}
	_, err = age.Decrypt(bytes.NewReader(data), identities...)
	return err == nil
}

func (w world) founder() string {
	return decode[struct{ Credentials []struct{ Name string } }](w, w.Must("access", "list", "-o", "json")).Credentials[0].Name
}

// acceptsCertificate tries a kubeconfig like those that the first release gave a founder.
func (w world) acceptsCertificate(server, kubeconfig string) bool {
	found, _ := w.API.Server(server)
	w.Sim().Host(found.ID).WriteFile("/root/kubeconfig", []byte(kubeconfig), 0o600)
	_, err := w.Output(w.t.Context(), server, "kubectl", "--kubeconfig=/root/kubeconfig", "get", "nodes")
	return err == nil
}

// recordInKubernetes returns what a reader of Secrets gets of the record and its specs, unpacked where it can be.
func (w world) recordInKubernetes() string {
	w.t.Helper()
	client := &kubemodel.Client{Reach: func(context.Context) (*kubemodel.Cluster, error) { return w.newestEtcd().Kubernetes, nil }}
	names, err := client.SecretNames(w.t.Context(), kube.SystemNamespace, "hkctl/content")
	if err != nil || len(names) == 0 {
		w.t.Fatalf("the specs' Secrets are %v: %v", names, err)
	}
	var all bytes.Buffer
	for _, name := range append(names, "hkctl-record") {
		secret, err := client.GetSecret(w.t.Context(), kube.SystemNamespace, name)
		if err != nil {
			w.t.Fatal(err)
		}
		for _, data := range secret.Data {
			all.Write(data)
			if unpacked, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
				_, _ = io.Copy(&all, unpacked)
			}
		}
	}
	return all.String()
}

func TestFoundersKubeconfigEndsWithTheCredential(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		token, dana := w.bearer(), w.laptop("dana")
		if account, _ := w.etcd().Kubernetes.Authenticate(token); !account.Admin {
			w.t.Fatalf("the founder's kubeconfig stands for %+v", account)
		}
		if said := dana.Must("access", "revoke", w.founder(), "--yes", "-o", "json"); strings.Contains(said, "irrevocable") || w.kubernetesAccepts(token) {
			w.t.Errorf("the founder's kubeconfig outlives the credential: %s", said)
		}
	})
}

func TestRevokingAnAdminChangesTheBackupKeyAndNamesTheirGrants(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		dana, erin := w.laptop("dana"), w.laptop("erin")
		dana.elsewhere(dana.grant("deploy", "--role", "admin")).grant("dashboard")
		w.grant("bystander")
		before := dana.backUp()
		erin.backUp()
		theirs := dana.savedKeys()

		type outcome struct {
			scenarios.Report
			Granted []struct{ Name string }
			Changed bool `json:"backup_key_changed"`
		}
		if got := decode[outcome](w, w.Must("access", "revoke", "bystander", "--yes", "-o", "json")); got.Changed || len(got.Findings) > 0 || w.savedKeys() != theirs {
			w.t.Errorf("revoking a viewer: %+v", got)
		}
		got := decode[outcome](w, w.Must("access", "revoke", "dana", "--yes", "-o", "json"))
		grants, _ := got.Find("grants-remain")
		advice, _ := got.Find("rotation-advised")
		if !got.Changed || len(got.Granted) != 2 || !strings.HasSuffix(grants.Message, ": deploy, dashboard") || !strings.Contains(advice.Fix, "hkctl rotate all") {
			w.t.Errorf("revoking an admin: %+v", got)
		}
		ours := w.savedKeys()
		erin.Must("status")
		erins, after := erin.savedKeys(), w.backUp()
		if w.opens(theirs, after) || !w.opens(theirs, before) {
			w.t.Error("the leaver's key must open the earlier backup, and not the later one")
		}
		for _, keys := range []string{ours, erins} {
			if !w.opens(keys, before) || !w.opens(keys, after) {
				w.t.Error("an admin who stays cannot open both backups")
			}
		}
	})
}

func TestApplyLeavesNoBackupKeyOnARunner(t *testing.T) {
	inWorld(t, func(w world) {
		w.Overrides["CI"] = "true"
		if w.Apply(cluster(1, 0)); w.savedKeys() == "" {
			w.t.Fatal("the first apply saved no key")
		}
		imported := w.laptop("imported")
		delete(w.Overrides, "CI")
		for name, runner := range map[string]world{"a variable": w.elsewhere(w.grant("ci", "--role", "admin")), "an import": imported} {
			runner.Apply(cluster(1, 0))
			runner.Must("status")
			_ = filepath.WalkDir(runner.home(), func(path string, _ fs.DirEntry, _ error) error {
				if text, _ := os.ReadFile(path); bytes.Contains(text, []byte("AGE-SECRET-KEY")) {
					w.t.Errorf("with a credential from %s, %s holds the key", name, path)
				}
				return nil
			})
		}
		dana := w.laptop("dana")
		if dana.Apply(cluster(1, 0)); dana.savedKeys() != w.savedKeys() {
			w.t.Error("an admin's own machine got no key")
		}
	})
}

func TestKubernetesHoldsTheRecordSealed(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0, "node: {registries: {registry.example.test: {username: me, password: a-registry-password}}}"))
		expectSealed := func(controlPlane string) (key string) {
			w.t.Helper()
			key = strings.TrimSpace(w.fileOn(controlPlane, layout.RecordKeysPath))
			raw, _ := hex.DecodeString(key)
			held := w.recordInKubernetes()
			for _, secret := range []string{"PRIVATE KEY", "AGE-SECRET-KEY", "a-registry-password", w.API.Token(), w.passwords(controlPlane)[0][1:], key, string(raw)} {
				if strings.Contains(held, secret) {
					w.t.Errorf("Kubernetes holds %q", secret)
				}
			}
			return key
		}
		first := expectSealed("prod-cp-1")

		// One that misses the change of key, and one that has never had the record, both lead later.
		w.Fault("power-off", "prod-cp-3")
		w.Must("rotate", "ca", "--yes")
		w.Fault("power-on", "prod-cp-3")
		w.awaitReady()
		if expectSealed("prod-cp-3") == first {
			w.t.Error("the key is the same after a rotation")
		}
		w.Must("node", "replace", "prod-cp-2", "--yes")
		for _, name := range []string{"prod-cp-3", "prod-cp-4"} {
			others := slices.DeleteFunc([]string{"prod-cp-1", "prod-cp-3", "prod-cp-4"}, func(other string) bool { return other == name })
			for _, other := range others {
				w.Fault("stop-controller", other)
			}
			time.Sleep(time.Minute)
			w.grant("by-" + name)
			for _, other := range others {
				w.Fault("heal", other)
			}
			w.awaitReady()
		}
		w.Must("config", "export", "--revision", "1")
	})
}
