package virtual

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRestoreFromAnOldBackupAloneBringsNoRotatedSecretBack(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.keepConfigMap("precious")
		old, ca, passwords, backup := w.takeAccess(), w.savedCA(), w.passwords("prod-cp-1"), w.backUpToFile()
		w.Must("rotate", "all", "--yes")
		other := w.withOnly(backup)
		w.Must("destroy", "--yes")

		said := other.restored("backup", "--identity", "key")
		w.expectSaid(said, "all are rotated again")
		if strings.Contains(said, "backup-local-only") {
			w.t.Errorf("a cluster with a worker on its way is told to add one:\n%s", said)
		}
		w.expectConfigMap("precious", true)
		if other.kubernetesAccepts(old.token) || w.acceptsCertificate("prod-cp-2", old.certificate) {
			w.t.Error("a kubeconfig that the rotation ended works again")
		}
		if !other.kubernetesAccepts(other.bearer()) || other.savedCA() == ca {
			w.t.Error("the operator has no way in, or still trusts the backup's CA")
		}
		other.expectRotated(passwords, "prod-cp-2")
	})
}

func TestRestoreSaysFirstThatSurvivorsTrustANewerCA(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		dana, ca := w.laptop("dana"), w.savedCA()
		dana.Must("rotate", "ca", "--yes")
		w.Must("status")
		w.Fault("delete-server", "prod-cp-1")
		const warning = "CA was rotated after this backup, so the surviving nodes will refuse"
		old := w.copiesHere()[0]
		w.expectSaid(w.Hkctl(w.t.Context(), "restore", old).Stderr, warning, "all are rotated again")

		// As the fix says.
		hers, _ := filepath.Glob(filepath.Join(dana.home(), "backups", "*", "*.age")) // The pattern is sound.
		newer := hers[len(hers)-1]
		if err := os.WriteFile(filepath.Join(filepath.Dir(old), filepath.Base(newer)), []byte(dana.readFile(newer)), 0o600); err != nil {
			w.t.Fatal(err)
		}
		if said := w.restored(old); strings.Contains(said, warning) || w.savedCA() == ca {
			w.t.Errorf("the newer backup's CA is not used:\n%s", said)
		}
		w.awaitReady()
		w.expectServers("prod-cp-2", "prod-general-1")
	})
}

func TestRestorePlansToReuseOnlyWhatIsLeft(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(dbCluster(1, dataVolume+", floating_ip: true"))
		w.Must("destroy", "--yes")
		said := w.restored("--newest")
		w.expectSaid(said, "reuses the kept volume data", "that address does not come back")
		if strings.Contains(said, "reuses the floating IP") {
			w.t.Errorf("the plan reuses a deleted address:\n%s", said)
		}

		w.expectSaid(w.Must("destroy", "--yes", "--volumes"), "but not what its volumes held")
		said = w.restored("--newest")
		w.expectSaid(said, "volume data of 10G", "no backup has its files")
		if strings.Contains(said, "reuses") {
			w.t.Errorf("the plan reuses a deleted volume:\n%s", said)
		}
	})
}

func TestDamagedNewestBackupIsNamed(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		w.Must("destroy", "--yes")
		newest := w.copiesHere()[1]
		if err := os.WriteFile(newest, []byte("junk"), 0o600); err != nil {
			w.t.Fatal(err)
		}
		w.expectSaid(w.Hkctl(w.t.Context(), "restore", "--newest", "--yes").Stderr, "backup-unusable", newest)
	})
}
