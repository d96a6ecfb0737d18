package virtual

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/proto/layout"
)

type listedBackup struct {
	Name, Kind, File string
	Workers          []string
	Verified         bool
	Revision         int
	K3sVersion       string `json:"k3s_version"`
}

func (w world) backUp(flags ...string) string {
	w.t.Helper()
	return decode[listedBackup](w, w.Must(append([]string{"backup", "create", "--yes", "-o", "json"}, flags...)...)).Name
}

func (w world) backups() []listedBackup {
	w.t.Helper()
	return decode[struct{ Backups []listedBackup }](w, w.Must("backup", "list", "-o", "json")).Backups
}

func (w world) backupKinds() (kinds []string) {
	w.t.Helper()
	for _, b := range w.backups() {
		kinds = append(kinds, b.Kind)
	}
	return kinds
}

func TestScheduledBackupsAreKeptToTheRetention(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0, `backup: {schedule: "* * * * *", retention: 2}`))
		w.backUp()
		time.Sleep(4 * time.Minute)
		w.expect("backups", w.backupKinds(), "apply", "manual", "scheduled", "scheduled")
		if made := len(w.nodesWith("backup-created")); made != 6 {
			w.t.Errorf("%d backups were made in four minutes, want the apply's, the manual one and four", made)
		}
		if files := w.Must("exec", "prod-cp-1", "--", layout.K3sBinary, "etcd-snapshot", "ls"); strings.Contains(files, "hkctl") {
			w.t.Errorf("k3s's unencrypted snapshots are left:\n%s", files)
		}
		w.Must("backup", "delete", w.backups()[1].Name, "--yes")
		w.expect("backups", w.backupKinds(), "apply", "scheduled", "scheduled")
	})
}

func TestBackupsThatAreOnlyLocalOrBehindAreWarnings(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0, `backup: {schedule: "* * * * *"}`))
		if f := w.fails(0, "backup-local-only", "doctor"); f.Severity != "warning" || !w.status().Ready {
			w.t.Errorf("%+v", f)
		}
		w.Fault("full-disk", "prod-cp-1")
		w.Eventually("the failure is named", func() bool { _, named := w.status().Find("backup-overdue"); return named })
		w.Fault("heal", "prod-cp-1")
		time.Sleep(6 * time.Minute)
		if f, still := w.status().Find("backup-overdue"); still || len(w.backups()) < 2 {
			w.t.Errorf("after the disk was freed: %+v, with the backups %v", f, w.backups())
		}
	})
}

func TestUpgradeBeginsWithABackup(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "k3s: {version: v1.33}"))
		w.Apply(cluster(1, 1, "k3s: {version: v1.34}"))
		backups := w.backups()
		if len(backups) != 3 || backups[1].Kind != "upgrade" || !strings.HasPrefix(backups[1].K3sVersion, "v1.33") {
			w.t.Fatalf("got %+v", backups)
		}
		w.Must("restore", backups[1].Name, "--yes")
		if status := w.status(); !status.Ready || !strings.HasPrefix(status.Node("prod-cp-1").K3sVersion, "v1.34") {
			w.t.Errorf("after the restore: %+v", status)
		}
	})
}

func TestUnusableBackupChangesNothing(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(strings.Replace(cluster(1, 0), "prod", "other", 1))
		w.Must("backup", "download", w.backUp(), "foreign")
		w.Apply(cluster(1, 0))
		name := w.backUp()
		w.Must("backup", "download", name, "whole")
		w.fails(2, "file-exists", "backup", "download", name, "whole")
		if said := w.Must("backup", "download", name, "."); !strings.Contains(said, name) {
			w.t.Errorf("into a folder: %s", said)
		}
		whole, err := os.ReadFile(filepath.Join(w.Dir, "whole"))
		if err != nil {
			w.t.Fatal(err)
		}
		w.WriteFile("cut", string(whole[:len(whole)-1]))
		for _, file := range []string{"foreign", "cut", "cluster.yaml"} {
			w.fails(2, "backup-unusable", "restore", file, "--yes")
		}
		for _, unknown := range []string{"prod-20000101-000000-scheduled", "latest", "."} {
			w.fails(2, "backup-unknown", "restore", unknown, "--yes")
		}
		w.fails(2, "not-confirmed", "restore", name)
		w.fails(2, "recovery-refused", "recover", "--yes")
		w.fails(2, "recovery-refused", "recover", "--node", "prod-cp-9", "--yes")
		if len(w.Sim().Datastores()) != 2 || !w.status().Ready || slices.Contains(w.nodesWith("restore-begun"), "prod-cp-1") {
			w.t.Errorf("a refused restore left its mark: %+v", w.status())
		}
	})
}

func TestFailedUpgradeIsTakenBackByItsBackup(t *testing.T) {
	for _, controlPlanes := range []int{1, 3} {
		t.Run(strings.Repeat("cp", controlPlanes), func(t *testing.T) {
			inWorld(t, func(w world) {
				before := cluster(controlPlanes, 1, "k3s: {version: v1.33}")
				w.Apply(before)
				w.store("then")
				w.WriteFile("cluster.yaml", cluster(controlPlanes, 1, "k3s: {version: v1.34, kubelet_args: [no-such-flag=1]}"))
				w.fails(1, "rollout-failed", "apply", "--yes")
				w.store("now")
				w.fails(0, "rollout-failed", "restore", w.backups()[1].Name, "--yes")
				w.Apply(before)
				w.expectRecovered("then", firstThree()[:controlPlanes]...)
				for _, node := range w.status().Nodes {
					if !strings.HasPrefix(node.K3sVersion, "v1.33") {
						w.t.Errorf("%+v", node)
					}
				}
			})
		})
	}
}

func TestBackupIsMadeAcrossATakeover(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		time.Sleep(5 * time.Second)
		w.Fault("private-partition", "prod-cp-1")
		if name := w.backUp(); w.backups()[1].Name != name || w.status().Controller == "prod-cp-1" {
			w.t.Errorf("made %s; the list has %+v", name, w.backups())
		}
	})
}

func TestRestoreKeepsARevocationAndNamesTheTokenThatReturns(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1))
		dana := w.elsewhere(w.grant("dana", "--role", "admin"))
		bearer, name := dana.bearer(), w.backUpAndMoveOn()
		w.Must("access", "revoke", "dana", "--yes")
		w.Must("rotate", "k3s-tokens", "--yes")
		if result := w.Hkctl(w.t.Context(), "restore", name, "--yes"); result.Status != 0 || !strings.Contains(result.Stderr, "restore-undid") {
			w.t.Fatalf("%+v", result)
		}
		w.expectRecovered("then", firstThree()...)
		dana.fails(2, "credential-refused", "backup", "list")
		if w.kubernetesAccepts(bearer) {
			w.t.Error("Kubernetes accepts her again")
		}
	})
}
