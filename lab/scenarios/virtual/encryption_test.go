package virtual

import (
	"fmt"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/scenarios"
)

const (
	encrypted        = "storage: {encryption_passphrase: {env: PASSPHRASE}}"
	firstPassphrase  = "the first of two passphrases"
	secondPassphrase = "the second, which is longer"
)

func (w world) applyPassphrase(passphrase string) {
	w.t.Helper()
	w.Overrides["PASSPHRASE"] = passphrase
	w.Apply(cluster(1, 1, withoutIngress, encrypted))
	w.expectPassphrase(passphrase)
}

func (w world) expectPassphrase(want string) {
	w.t.Helper()
	if got := w.newestEtcd().Kubernetes.SecretValue("kube-system", "hkctl-volume-encryption", "encryption-passphrase"); got != want {
		w.t.Fatalf("the Secret holds %q, want %q", got, want)
	}
}

// provisionEncrypted does what the CSI driver does for a claim of the encrypted class.
func (w world) provisionEncrypted() *hcloud.Volume {
	w.t.Helper()
	created, _, err := w.API.Client().Volume.Create(w.t.Context(), hcloud.VolumeCreateOpts{
		Name: "pvc-1", Size: 10, Location: &hcloud.Location{Name: "fsn1"},
		Labels: map[string]string{"hkctl/cluster": w.status().ClusterID, "hkctl/encrypted": "true"},
	})
	if err == nil {
		err = w.newestEtcd().Kubernetes.Create(fmt.Sprintf("{apiVersion: v1, kind: PersistentVolume, metadata: {name: pvc-1}, spec: {claimRef: {namespace: shop, name: orders}, "+
			"csi: {volumeHandle: '%d', nodePublishSecretRef: {namespace: kube-system, name: hkctl-volume-encryption}}}}", created.Volume.ID))
	}
	if err != nil {
		w.t.Fatal(err)
	}
	return created.Volume
}

func (w world) deleteEncrypted(volume *hcloud.Volume) {
	w.t.Helper()
	w.newestEtcd().Kubernetes.Delete("PersistentVolume pvc-1")
	time.Sleep(10 * time.Second) // Hetzner locks a new volume for a moment.
	if _, err := w.API.Client().Volume.Delete(w.t.Context(), volume); err != nil {
		w.t.Fatal(err)
	}
}

// expectPassphraseKept tries to change it, and to remove it.
func (w world) expectPassphraseKept(because string) {
	w.t.Helper()
	w.Overrides["PASSPHRASE"] = secondPassphrase
	for _, storage := range []string{encrypted, ""} {
		w.WriteFile("cluster.yaml", cluster(1, 1, withoutIngress, storage))
		refusal := w.fails(2, "passphrase-in-use", "apply", "--yes", "--allow-delete")
		w.expectText(fmt.Sprint(refusal), []string{because}, []string{firstPassphrase, secondPassphrase})
	}
	w.expectPassphrase(firstPassphrase)
}

func TestPassphraseCannotChangeUnderAVolume(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, withoutIngress))
		w.applyPassphrase(firstPassphrase)
		volume := w.provisionEncrypted()
		w.expectPassphraseKept("PersistentVolume pvc-1 of the claim shop/orders")

		w.WriteFile("cluster.yaml", w.Must("config", "export", "--revision", "1"))
		w.fails(2, "passphrase-in-use", "apply", "--yes", "--allow-delete")

		w.etcd().Kubernetes.Delete("PersistentVolume pvc-1")
		w.expectPassphraseKept(fmt.Sprintf("the volume pvc-1 (%d) at Hetzner", volume.ID))

		w.deleteEncrypted(volume)
		w.Fault("k3s-failure", "prod-cp-1", "hangs")
		w.Fault("kill-unit", "prod-cp-1")
		time.Sleep(10 * time.Second)
		w.expectPassphraseKept("Kubernetes cannot say")
		w.Fault("heal", "prod-cp-1")
		w.Fault("kill-unit", "prod-cp-1")
		w.awaitReady()

		w.applyPassphrase(secondPassphrase)
		w.Apply(cluster(1, 1, withoutIngress))
		w.expectPassphrase("")
	})
}

func TestNobodySeesThePassphrase(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, withoutIngress))
		w.WriteFile("cluster.yaml", cluster(1, 1, withoutIngress, encrypted))
		w.Overrides["PASSPHRASE"] = "one line\nand another"
		w.fails(2, "value-invalid", "apply", "--yes")
		w.Overrides["PASSPHRASE"] = firstPassphrase
		said := w.Must("plan") + w.Must("plan", "-o", "json") + w.Must("render") + w.Must("apply", "--yes")
		w.provisionEncrypted()
		said += w.Must("events") + w.Must("history") + w.Must("config", "export") + w.Must("logs", "prod-cp-1") + w.bundle()
		w.expectText(said, []string{"hcloud-volumes-encrypted"}, []string{firstPassphrase})

		viewer := w.elsewhere(w.grant("dashboard"))
		viewer.WriteFile("cluster.yaml", cluster(1, 1, withoutIngress, encrypted))
		right := viewer.Must("plan", "-o", "json")
		viewer.Overrides["PASSPHRASE"] = secondPassphrase
		if wrong := viewer.Must("plan", "-o", "json"); wrong != right {
			w.t.Errorf("a viewer can confirm a guess:\n%s\n%s", right, wrong)
		}
	})
}

func TestRestoredVolumesKeepTheirPassphrase(t *testing.T) {
	inWorld(t, func(w world) {
		w.applyPassphrase(firstPassphrase)
		volume := w.provisionEncrypted()
		backup := w.backUp()
		w.deleteEncrypted(volume)
		w.applyPassphrase(secondPassphrase)

		w.Hkctl(w.t.Context(), "restore", backup, "--yes")
		w.Eventually("doctor names the conflict", func() bool {
			_, named := decode[scenarios.Report](w, w.Hkctl(w.t.Context(), "doctor", "-o", "json").Stdout).Find("passphrase-in-use")
			return named
		})
		w.expectPassphrase(firstPassphrase)
		w.applyPassphrase(firstPassphrase)
	})
}

func TestRestoreOntoNewServersKeepsThePassphraseOfSurvivingVolumes(t *testing.T) {
	for name, test := range map[string]struct {
		changed bool
		said    string
		want    string
	}{
		"the backup's":  {false, "back and ready", firstPassphrase},
		"a newer one's": {true, "storage.encryption_passphrase", secondPassphrase},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.applyPassphrase(firstPassphrase)
				if !test.changed {
					w.provisionEncrypted()
					time.Sleep(time.Minute)
				}
				other := w.withOnly(w.backUpToFile())
				if test.changed {
					w.applyPassphrase(secondPassphrase)
					time.Sleep(time.Minute)
					w.provisionEncrypted()
				}
				w.faultOn("delete-server", "prod-cp-1", "prod-general-1")
				other.Overrides["PASSPHRASE"] = secondPassphrase
				other.WriteFile("cluster.yaml", cluster(1, 1, withoutIngress, encrypted))
				w.expectText(other.restored("backup", "--identity", "key"), []string{test.said}, []string{firstPassphrase, secondPassphrase})
				w.expectPassphrase(test.want)
			})
		})
	}
}
